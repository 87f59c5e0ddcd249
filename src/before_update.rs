//! Running on the schema of 0.1.0, as a server does from its restart until `ALTER EXTENSION angarium UPDATE`.
//!
//! Postgres passes arguments unchecked, so a function that needs others gets a new name, and its old
//! one stays here. Postgres also looks for every declared symbol, when that schema is restored.

use angarium_core::error::{Error, Result};
use angarium_core::inbound::{Received, Request, Signed, body};
use angarium_core::json;
use angarium_core::metrics::Gauges;
use angarium_engine::database::{Query, Stopped, row_literal};
use angarium_engine::host::Host;
use angarium_engine::receiving;
use pgrx::prelude::*;

use crate::database::Session;
use crate::host::Extension;
use crate::pg::call::{Call, Returned, sql_functions};
use crate::pg::datum::from_sql;
use crate::pg::error::OrRaise;
use crate::pg::table;

pub static HAS_OTHER_OWNER: Query = Query::named(include_str!("before_update.sql"), "HAS_OTHER_OWNER");

pub fn is_updated() -> bool {
    table::exists("unrouted")
}

/// The old `retry_later` and `decline` say what they mean only in their message.
pub fn with_typed_signal(mut stopped: Stopped) -> Stopped {
    if let Stopped::Error(Error { message, detail, .. }) = &mut stopped {
        let argument = |call| message.strip_prefix(call)?.strip_suffix(')');
        let seconds =
            argument("angarium.retry_later(").map(|seconds| json::print(&seconds.parse::<u32>().ok()));
        let retry = seconds.map(|seconds| format!(r#"{{"retry_later": {seconds}}}"#));
        *detail = retry
            .or_else(|| Some(format!(r#"{{"decline": {}}}"#, json::print(argument("angarium.decline(")?))));
    }
    stopped
}

fn needs_update(_: &Call<'_>) -> Result<Returned> {
    Err(Error::not_ready(
        "angarium's schema is older than its library",
        "Run ALTER EXTENSION angarium UPDATE.",
    ))
}

sql_functions!(
    needs_update as add_key,
    check_address,
    check_certificate,
    check_filter,
    check_filter_text,
    check_headers,
    check_selectors,
    check_verifier,
    count_run,
    flaw_in_headers,
    handler_backoff,
    parse_again,
    parse_oauth,
    parse_patterns,
    parse_retry_schedule,
    parse_secret,
    parse_url,
    public_key,
    run_as,
    seal,
    signed_headers,
    wrap
);

/// Returns the response as text.
#[pg_extern(sql = false)]
fn admit(
    source: Option<&str>,
    body: Option<&[u8]>,
    headers: Option<&str>,
    url: Option<&str>,
    method: Option<&str>,
    is_alone: bool,
) -> Option<String> {
    let (source, headers, body) =
        (source.unwrap_or_default(), headers.unwrap_or_default(), body.unwrap_or_default());
    let request = receiving::Request {
        source,
        method: method.unwrap_or("POST"),
        url,
        headers,
        headers_size: headers.len(),
        body,
    };
    let response = receiving::admit(&Session::DEFINER, &request, is_alone).or_raise()?;
    Some(row_literal(&[
        Some(&response.status.to_string()),
        Some(&json::print(&response.headers)),
        Some(&response.body),
    ]))
}

#[pg_extern(sql = false)]
fn render_metrics(queue_rows: i64) -> String {
    let gauges = Gauges { queue_rows: queue_rows.max(0) as u64, requests_in_flight: 0, history_bytes: 0 };
    Extension.metrics().families(gauges).iter().map(ToString::to_string).collect()
}

#[pg_extern(sql = false)]
fn unseal(row: pgrx::Uuid, purpose: &str, sealed: &[u8]) -> String {
    let purpose = purpose.parse().expect("that schema names only known purposes");
    Extension.keys().and_then(|keys| keys.open(from_sql(row), purpose, sealed)).or_raise()
}

#[pg_extern(sql = false)]
fn sign_request(
    scheme: &str,
    options: &str,
    secret: &str,
    url: Option<&str>,
    headers: &str,
    body: &[u8],
) -> TableIterator<'static, (name!(url, Option<String>), name!(name, String), name!(value, String))> {
    let verifier =
        receiving::verifier(scheme, options).or_raise().expect("that schema asks only for built-in ones");
    let request = Request { url, headers: &Received::parse(headers), body };
    let Signed { url, headers } = verifier.sign(secret, &request, jiff::Timestamp::now()).or_raise();
    TableIterator::new(headers.into_iter().map(move |(name, value)| (url.clone(), name, value)))
}

#[pg_extern(sql = false)]
fn normalize_headers(headers: Option<&str>) -> String {
    Received::parse(headers.unwrap_or_default()).to_json()
}

#[pg_extern(sql = false)]
fn parse_params(body: &[u8], content_type: Option<&str>, url: Option<&str>) -> String {
    body::params(body, content_type.unwrap_or_default(), url.unwrap_or_default())
}
