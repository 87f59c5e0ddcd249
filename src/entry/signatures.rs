//! `sign`, `verify` and `hmac_check`. A body is text or bytea, which are laid out alike.

use std::time::Duration;

use angarium_core::error::{Error, Result, present};
use angarium_core::inbound::{MAX_HEAD_BYTES, Received};
use angarium_core::signature::hmac::{self, Digest, Encoding};
use angarium_core::signature::standard::{self, Secret, SignatureHeaders};
use angarium_core::signature::window::{Rejection, Unit, Verdict, Window};
use angarium_core::text;
use angarium_engine::time::Time;
use pgrx::AnyElement;
use pgrx::prelude::*;

use crate::pg::call::{Call, Returned, sql_functions};
use crate::pg::error::{self, OrRaise};
use crate::pg::value::Value;
use crate::pg::{guc, memory};

sql_functions!(hmac_check);

/// Raises without the calling statement in the server's log, as it may hold a secret.
fn raise_privately(why: Error) -> ! {
    // The abort that follows puts the setting back.
    guc::set_for_call(c"log_min_error_statement", c"panic");
    error::raise(why)
}

#[pg_extern(sql = false)]
fn sign(secret: Option<&str>, id: Option<&str>, signed_at: Option<i64>, body: Option<&[u8]>) -> String {
    let hint = "Pass a secret, the webhook's id, its time in Unix seconds and its body.";
    let sign = || {
        let secret = Secret::parse(present(secret, "secret", hint)?)?;
        let signed_at = present(signed_at, "signed_at", hint)?.to_string();
        Ok(secret.sign(present(id, "id", hint)?, &signed_at, present(body, "body", hint)?))
    };
    sign().unwrap_or_else(|why| raise_privately(why))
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
    verify(secret, SignatureHeaders { id, timestamp, signature }, body, tolerance, at)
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
        raise_privately(Error::over_limit(message, "Pass only the request's headers."));
    }
    let headers = memory::current(|memory| Received::parse(headers.map_or("", |json| json.to_text(memory))));
    verify(secret, SignatureHeaders::from_headers(|name| headers.get(name)), body, tolerance, at)
}

fn verify(
    secret: Option<&str>,
    given: SignatureHeaders<'_>,
    body: Option<&[u8]>,
    tolerance: Option<Interval>,
    at: Option<TimestampWithTimeZone>,
) -> bool {
    let secret = match Secret::parse_for_verifying(secret.unwrap_or_default()) {
        Ok(secret) => secret,
        Err(why) => {
            // An unusable secret is the caller's mistake, and must not pass for a forged request.
            error::log(PgLogLevel::WARNING, why);
            return false;
        }
    };
    let window = tolerance.zip(at).and_then(|(tolerance, at)| window(tolerance, at));
    body.zip(window).is_some_and(|(body, window)| secret.verify(given, body, window).is_ok())
}

/// None for a negative tolerance.
fn window(tolerance: Interval, at: TimestampWithTimeZone) -> Option<Window> {
    Some(Window {
        now: Time(at.into()).into(),
        tolerance: Duration::from_micros(tolerance.as_micros().try_into().ok()?),
    })
}

fn hmac_check(call: &Call<'_>) -> Result<Returned> {
    fn choice<T: std::str::FromStr + strum::VariantNames + Default>(
        call: &Call<'_>,
        name: &str,
    ) -> Result<T> {
        let refuse = |flaw| raise_privately(Error::invalid(flaw, "Leave the argument out for its default."));
        Ok(text::choice(name, call.get::<Option<&str>>(name)?).unwrap_or_else(refuse))
    }
    let (digest, encoding, unit): (Digest, Encoding, Unit) =
        (choice(call, "digest")?, choice(call, "encoding")?, choice(call, "unit")?);
    let (secret, prefix, signature) = (call.text("secret")?, call.text("prefix")?, call.text("signature")?);
    let payload =
        call.value("payload").map(|payload| payload.read(call.memory).read::<&[u8]>()).transpose()?;
    let (signed_at, tolerance, now) =
        (call.value("signed_at"), call.get::<Option<f64>>("tolerance")?, call.get::<Option<Time>>("at")?);

    let check = || {
        let key = hmac::Key::parse(secret).map_err(|_| Rejection::SecretMissing)?;
        // A tolerance with no timestamp means that the timestamp's header was missing.
        if signed_at.is_some() || tolerance.is_some() {
            let tolerance = tolerance
                .map_or(Some(Window::USUAL_TOLERANCE), |seconds| Duration::try_from_secs_f64(seconds).ok());
            let (tolerance, now) = tolerance.zip(now).ok_or(Rejection::ReplayTimestampInvalid)?;
            check_timestamp(Window { now: now.into(), tolerance }, signed_at, unit, call)?;
        }
        let expected = digest.mac(&key, [payload.ok_or(Rejection::SignatureMismatch)?].into_iter());
        encoding.verify(&expected, prefix, signature)
    };
    let Verdict { ok, reason, skew, suggested_unit } = check().into();
    Ok(Returned::Fields(vec![
        Some(ok.to_string()),
        reason,
        skew.map(|skew| skew.to_string()),
        suggested_unit,
    ]))
}

fn check_timestamp<'a>(
    window: Window,
    signed_at: Option<Value<'a>>,
    unit: Unit,
    call: &Call<'a>,
) -> Result<(), Rejection> {
    // Anything long is no timestamp, and is not worth writing out.
    let given =
        signed_at.filter(|given| given.least_text_size() <= 256).ok_or(Rejection::ReplayTimestampInvalid)?;
    if given.type_oid() != pg_sys::TIMESTAMPTZOID {
        return window.check(given.to_text(call.memory), unit);
    }
    let time: Time = given.read(call.memory).read().map_err(|_| Rejection::ReplayTimestampInvalid)?;
    window.check(&Unit::Seconds.stamp(time.into()).to_string(), Unit::Seconds)
}

#[pg_extern(sql = false)]
fn generate_secret(ed25519: bool) -> String {
    standard::generate_secret(ed25519).or_raise()
}
