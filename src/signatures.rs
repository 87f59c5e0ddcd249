//! `sign`, `verify` and `hmac_check`. A body is text or bytea, which are laid out alike.

use std::time::Duration;

use angarium_core::inbound::{MAX_HEAD_BYTES, Received};
use angarium_core::refusal::Refusal;
use angarium_core::signature::hmac::{self, Digest, Encoding};
use angarium_core::signature::standard::{self, Claim, Secret};
use angarium_core::signature::window::{Rejection, Unit, Window};
use angarium_core::text;
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::datum::Time;
use crate::pg::error::{self, OrRaise};
use crate::pg::memory;
use crate::pg::value::{self, Value};

#[pg_extern(sql = false)]
fn sign(secret: Option<&str>, id: Option<&str>, signed_at: Option<i64>, body: Option<&[u8]>) -> String {
    let hint = "Pass a secret, the webhook's id, its time in Unix seconds and its body.";
    let sign = || {
        let secret = Secret::parse(error::present(secret, "secret", hint)?)?;
        let signed_at = error::present(signed_at, "signed_at", hint)?.to_string();
        Ok(secret.sign(error::present(id, "id", hint)?, &signed_at, error::present(body, "body", hint)?))
    };
    sign().unwrap_or_else(|why| error::raise_privately(why))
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
    let headers = headers.as_ref().map(Value::of);
    if headers.is_some_and(|headers| headers.least_text_size() > MAX_HEAD_BYTES) {
        let message = format!("headers are larger than the limit of {MAX_HEAD_BYTES} bytes");
        error::raise_privately(Refusal::over_limit(message, "Pass only the request's headers."));
    }
    let headers = memory::current(|memory| Received::parse(headers.map_or("", |json| json.to_text(memory))));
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
    let secret = Secret::parse_for_verifying(secret.unwrap_or_default())
        .map_err(|why| error::log(PgLogLevel::WARNING, why))
        .ok()?;
    secret.verify(claim, body?, window(tolerance?, at?)?).ok()
}

/// None for a negative tolerance.
fn window(tolerance: Interval, at: TimestampWithTimeZone) -> Option<Window> {
    Some(Window {
        now: Time(at.into()).into(),
        tolerance: Duration::from_micros(tolerance.as_micros().try_into().ok()?),
    })
}

/// A verdict as SQL shows it: the reason, the skew and the suggested unit.
pub fn explain(verdict: Result<(), Rejection>) -> (Option<&'static str>, Option<i64>, Option<String>) {
    match verdict.err() {
        Some(why @ Rejection::ReplayWindow { skew, suggested_unit }) => {
            (Some(why.into()), Some(skew), suggested_unit.map(|unit| unit.to_string()))
        }
        why => (why.map(Into::into), None, None),
    }
}

#[allow(clippy::too_many_arguments)]
#[pg_extern(sql = false)]
fn hmac_check(
    secret: Option<&str>,
    payload: Option<&[u8]>,
    signature: Option<&str>,
    digest: Option<&str>,
    encoding: Option<&str>,
    prefix: Option<&str>,
    signed_at: Option<AnyElement>,
    tolerance: Option<Interval>,
    unit: Option<&str>,
    at: Option<TimestampWithTimeZone>,
) -> PgHeapTuple<'static, AllocatedByRust> {
    let refuse = |flaw| -> ! {
        error::raise_privately(Refusal::invalid(flaw, "Leave the argument out for its default."))
    };
    let digest: Digest = text::choice("digest", digest).unwrap_or_else(|flaw| refuse(flaw));
    let encoding: Encoding = text::choice("encoding", encoding).unwrap_or_else(|flaw| refuse(flaw));
    let unit: Unit = text::choice("unit", unit).unwrap_or_else(|flaw| refuse(flaw));
    let check = || {
        let key = hmac::Key::parse(secret.unwrap_or_default()).map_err(|_| Rejection::SecretMissing)?;
        // A tolerance with no timestamp means that the timestamp's header was missing.
        if signed_at.is_some() || tolerance.is_some() {
            let tolerance = tolerance.or(Window::USUAL_TOLERANCE.try_into().ok());
            let window = tolerance.zip(at).and_then(|(tolerance, at)| window(tolerance, at));
            let window = window.ok_or(Rejection::ReplayTimestampInvalid)?;
            // Anything long is no timestamp, and is not worth writing out.
            let signed_at = signed_at.as_ref().map(Value::of).filter(|given| given.least_text_size() <= 256);
            memory::current(|memory| match signed_at.and_then(|given| given.read::<Time>(memory)) {
                Some(time) => window.check(&Unit::Seconds.stamp(time.into()).to_string(), Unit::Seconds),
                None => window.check(signed_at.map_or("", |given| given.to_text(memory)), unit),
            })?;
        }
        let expected = digest.mac(&key, [payload.ok_or(Rejection::SignatureMismatch)?].into_iter());
        encoding.verify(&expected, prefix.unwrap_or_default(), signature.unwrap_or_default())
    };
    let (reason, skew, suggested_unit) = explain(check());
    value::verdict(reason.is_none(), reason, skew, suggested_unit)
}

#[pg_extern(sql = false)]
fn generate_secret(ed25519: bool) -> String {
    standard::generate_secret(ed25519).or_raise()
}

#[pg_extern(sql = false)]
fn public_key(secret: &str) -> Option<String> {
    standard::public_key(secret)
}
