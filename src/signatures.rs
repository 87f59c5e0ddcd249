//! `sign` and `verify`. A body is text or bytea, which are laid out alike.

use std::time::Duration;

use angarium_core::headers::Received;
use angarium_core::signature::standard::{self, Claim, Secret};
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::datum::Time;
use crate::pg::error::{self, OrRaise};
use crate::pg::value;

#[pg_extern(sql = false)]
fn sign(secret: Option<&str>, id: Option<&str>, signed_at: Option<i64>, body: Option<&[u8]>) -> String {
    let hint = "Pass a secret, the webhook's id, its time in Unix seconds and its body.";
    let secret = Secret::parse(error::required(secret, "secret", hint)).or_raise();
    let signed_at = error::required(signed_at, "signed_at", hint).to_string();
    secret.sign(error::required(id, "id", hint), &signed_at, error::required(body, "body", hint))
}

#[pg_extern(sql = false)]
fn verify_fields(
    secret: Option<&str>,
    id: Option<&str>,
    signed_at: Option<&str>,
    signature: Option<&str>,
    body: Option<&[u8]>,
    tolerance: Option<Interval>,
    at: Option<TimestampWithTimeZone>,
) -> bool {
    let [id, timestamp, signature] = [id, signed_at, signature].map(Option::unwrap_or_default);
    verify(secret, Claim { id, timestamp, signature }, body, tolerance, at).is_some()
}

#[pg_extern(sql = false)]
fn verify_headers(
    secret: Option<&str>,
    headers: Option<AnyElement>,
    body: Option<&[u8]>,
    tolerance: Option<Interval>,
    at: Option<TimestampWithTimeZone>,
) -> bool {
    let headers = Received::parse(headers.as_ref().map_or("", value::to_text));
    verify(secret, Claim::from_headers(|name| headers.get(name)), body, tolerance, at).is_some()
}

fn verify(
    secret: Option<&str>,
    claim: Claim<'_>,
    body: Option<&[u8]>,
    tolerance: Option<Interval>,
    at: Option<TimestampWithTimeZone>,
) -> Option<()> {
    // An unusable secret is the caller's mistake, and must not pass for a forged request.
    let secret =
        Secret::parse(secret.unwrap_or_default()).map_err(|why| error::log(PgLogLevel::WARNING, why)).ok()?;
    let tolerance = Duration::from_micros(tolerance?.as_micros().try_into().ok()?);
    secret.verify(claim, body?, tolerance, Time(at?.into()).into()).ok()
}

#[pg_extern(sql = false)]
fn generate_secret() -> String {
    standard::generate_secret().or_raise()
}
