//! Inbound webhooks. `receive.rs` is a request's way; the functions here serve `sql/sources.sql`.

mod ledger;
mod message;
mod receive;
mod source;

use angarium_core::inbound::{Received, Request, Signed, Verifier, body};
use angarium_core::retry::Schedule;
use jiff::Timestamp;
use pgrx::prelude::*;

pub use self::ledger::Ledger;
use crate::pg::error::OrRaise;
use crate::settings;

#[pg_extern(sql = false)]
fn check_verifier(scheme: &str, options: &str, secret: Option<&str>) {
    let verifier = Verifier::new(scheme, options).or_raise();
    secret.inspect(|secret| verifier.check_secret(secret).or_raise());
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
fn parse_params(body: &[u8], content_type: Option<&str>, url: Option<&str>) -> String {
    body::params(body, content_type.unwrap_or_default(), url.unwrap_or_default())
}

/// Seconds until a handler that has failed runs again. NULL when its schedule has run out.
#[pg_extern(sql = false)]
fn handler_backoff(schedule: Option<&str>, earlier: i32) -> Option<f64> {
    let schedule: Schedule =
        schedule.map_or_else(settings::handler_retry_schedule, str::to_owned).parse().or_raise();
    schedule.wait_after(earlier as usize).map(|wait| wait.as_secs_f64())
}
