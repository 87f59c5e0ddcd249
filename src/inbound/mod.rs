//! The Rust behind `sql/sources.sql` and `sql/receive.sql`: verifying, signing and parsing.

mod ledger;

use angarium_core::headers::Received;
use angarium_core::inbound::{Request, Signed, Verifier, body};
use angarium_core::retry::Schedule;
use jiff::Timestamp;
use pgrx::prelude::*;

pub use self::ledger::Ledger;
use crate::pg::error::OrRaise;
use crate::{settings, signatures};

#[pg_extern(sql = false)]
fn check_verifier(scheme: &str, options: &str, secret: Option<&str>) {
    let verifier = Verifier::new(scheme, options).or_raise();
    secret.inspect(|secret| verifier.check_secret(secret).or_raise());
}

/// The reason is NULL for a request that verifies.
#[allow(clippy::type_complexity)]
#[pg_extern(sql = false)]
fn verify_request(
    scheme: &str,
    options: &str,
    secret: &str,
    url: Option<&str>,
    headers: &str,
    body: &[u8],
) -> TableIterator<
    'static,
    (name!(reason, Option<&'static str>), name!(skew, Option<i64>), name!(suggested_unit, Option<String>)),
> {
    let request = Request { url, headers: &Received::parse(headers), body };
    let verdict = Verifier::new(scheme, options).or_raise().verify(secret, &request, Timestamp::now());
    TableIterator::once(signatures::explain(verdict))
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
    let request = Request { url, headers: &Received::parse(headers), body };
    let Signed { url, headers } = Verifier::new(scheme, options)
        .and_then(|verifier| verifier.sign(secret, &request, Timestamp::now()))
        .or_raise();
    TableIterator::new(headers.into_iter().map(move |(name, value)| (url.clone(), name, value)))
}

#[pg_extern(sql = false)]
fn normalize_headers(headers: Option<&str>) -> String {
    Received::parse(headers.unwrap_or_default()).to_json()
}

#[pg_extern(sql = false)]
fn parse_body(
    body: &[u8],
    content_type: Option<&str>,
    format: Option<&str>,
    json_field: Option<&str>,
) -> TableIterator<'static, (name!(json, Option<String>), name!(error, Option<String>))> {
    let format = format.and_then(|format| format.parse().ok()).unwrap_or_default();
    TableIterator::once(match body::parse(body, content_type.unwrap_or_default(), format, json_field) {
        Ok(json) => (Some(json.into_owned()), None),
        Err(why) => (None, Some(angarium_core::text::storable(why.as_bytes(), 1000))),
    })
}

#[pg_extern(sql = false)]
fn parse_params(body: &[u8], content_type: Option<&str>, url: Option<&str>) -> String {
    body::params(body, content_type.unwrap_or_default(), url.unwrap_or_default())
}

#[pg_extern(sql = false)]
fn max_inbound_bytes() -> i32 {
    settings::max_inbound_bytes() as i32
}

/// Seconds until a handler that has failed runs again. NULL when its schedule has run out.
#[pg_extern(sql = false)]
fn handler_backoff(schedule: Option<&str>, earlier: i32) -> Option<f64> {
    let schedule: Schedule =
        schedule.map_or_else(settings::handler_retry_schedule, str::to_owned).parse().or_raise();
    schedule.wait_after(earlier as usize).map(|wait| wait.as_secs_f64())
}
