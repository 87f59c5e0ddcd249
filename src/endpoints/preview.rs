//! The parts of a request, for `preview` and for hooks. The worker builds them with the same code.

use angarium_core::envelope::{Envelope, Message};
use angarium_core::headers::{self, Source};
use angarium_http::request::Webhook;
use pgrx::prelude::*;

use crate::keys;
use crate::pg::datum::{Time, from_sql};
use crate::pg::error::OrRaise;
use crate::pg::spi;
use crate::settings::Settings;

#[pg_extern(sql = false)]
fn wrap(
    envelope: &str,
    id: pgrx::Uuid,
    event: &str,
    created_at: TimestampWithTimeZone,
    payload: &[u8],
) -> String {
    let message = Message { id: from_sql(id), event, created_at: Time(created_at.into()).into(), payload };
    let envelope: Envelope = envelope.parse().unwrap_or_default();
    String::from_utf8(envelope.wrap(&message)).expect("a payload is UTF8")
}

#[pg_extern(sql = false)]
fn signed_headers(
    endpoint: pgrx::Uuid,
    id: pgrx::Uuid,
    body: &str,
    hooked: &str,
    at: TimestampWithTimeZone,
) -> TableIterator<'static, (name!(name, String), name!(value, String))> {
    let wanted = [from_sql(endpoint)];
    let mut loaded =
        spi::connect(|spi| super::load(spi, &wanted, &Settings::load().or_raise(), keys::read().as_ref()));
    let hooked = Some(headers::parse(hooked, Source::Signer).or_raise().into());
    let webhook = Webhook { id: from_sql(id), body: body.to_owned().into(), hooked };
    let headers = loaded.remove(0).target.or_raise().signed_headers(&webhook, Time(at.into()).into());
    let fields = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    TableIterator::new(fields.collect::<Vec<_>>())
}
