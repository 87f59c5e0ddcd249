//! `dispatch`, and the other ways in which an event comes in.

use angarium_core::error::{Result, present};
use angarium_core::event;
use angarium_core::schema::Schema;
use angarium_engine::owners;
use angarium_engine::routing::{self, Event};
use angarium_engine::time::Time;
use pgrx::AnyElement;
use pgrx::prelude::*;
use uuid::Uuid;

use crate::append::{self, owner, payload::Argument};
use crate::database::Session;
use crate::pg::datum::{from_sql, to_sql};
use crate::pg::error::OrRaise;
use crate::pg::memory;
use crate::pg::value::Value;
use crate::settings;

#[pg_extern(sql = false)]
fn dispatch(
    event: Option<&str>,
    payload: Option<AnyElement>,
    owner: Option<AnyElement>,
    idempotency_key: Option<&str>,
    deliver_at: Option<TimestampWithTimeZone>,
    ordering_key: Option<&str>,
    endpoints: Option<Array<'_, pgrx::Uuid>>,
) -> Option<pgrx::Uuid> {
    let appended = memory::current(|memory| {
        let required = |id| present(id, "endpoint", "List endpoint ids in endpoints.").map(from_sql);
        let chosen = endpoints.map(|ids| ids.iter().map(required).collect::<Result<Vec<_>>>()).transpose()?;
        let event = Event {
            name: parse_event_name(event),
            owner: &owner::parse(owner.as_ref().map(Value::of), memory)?,
            idempotency_key: idempotency_key
                .map(|key| routing::check_key("idempotency key", key))
                .transpose()?,
            deliver_at: deliver_at.map(|at| routing::check_deliver_at(Time(at.into()))).transpose()?,
            ordering_key: ordering_key.map(|key| routing::check_key("ordering key", key)).transpose()?,
            payload: &Argument::check(payload.as_ref().map(Value::of), memory)?,
        };
        append::append(&event, chosen.as_deref())
    });
    appended.or_raise().map(to_sql)
}

/// For an event of angarium's own, and for one that was checked before it went to an outbox.
/// An empty payload stands for a watched row that was too large.
#[pg_extern(sql = false)]
fn dispatch_checked(
    id: pgrx::Uuid,
    event: &str,
    payload: &str,
    owner: &str,
    idempotency_key: Option<&str>,
    deliver_at: Option<TimestampWithTimeZone>,
    ordering_key: Option<&str>,
) {
    let payload =
        if payload.is_empty() { Err(routing::payload_too_large(&settings::current())) } else { Ok(payload) };
    let owner = &owners::as_stored(&Session::CLIENT, owner).or_raise();
    let deliver_at = deliver_at.map(|at| Time(at.into()));
    let event = Event { name: event, payload: &payload, owner, idempotency_key, deliver_at, ordering_key };
    event.dispatch(&Session::CLIENT, &append::filter_effort, || from_sql(id)).or_raise();
}

/// Queues an event for one endpoint, whatever its status, and returns the delivery's id.
#[pg_extern(sql = false)]
fn enqueue_for(
    endpoint: pgrx::Uuid,
    owner: &str,
    event: &str,
    payload: Option<AnyElement>,
    force: bool,
) -> pgrx::Uuid {
    let sent = memory::current(|memory| {
        let payload = Argument::check(payload.as_ref().map(Value::of), memory)?;
        Event::new(event, &payload, owner).send_to(&Session::CLIENT, from_sql(endpoint), force)
    });
    to_sql(sent.or_raise())
}

#[pg_extern(sql = false)]
pub fn parse_event_name(name: Option<&str>) -> &str {
    present(name, "event", "Name the event, such as 'invoice.paid'.")
        .and_then(event::parse_own_name)
        .or_raise()
}

#[pg_extern(sql = false)]
fn parse_owner(owner: Option<AnyElement>) -> String {
    memory::current(|memory| owner::parse(owner.as_ref().map(Value::of), memory).or_raise().into_owned())
}

/// Each spelling that the owner's rows may be stored under.
#[pg_extern(sql = false)]
fn owner_spellings(owner: Option<AnyElement>) -> Vec<String> {
    memory::current(|memory| {
        let given = owner::as_given(owner.as_ref().map(Value::of), memory).or_raise();
        let mut spellings = vec![given.to_owned(), owner::as_stored(given).or_raise().into_owned()];
        spellings.dedup();
        spellings
    })
}

#[pg_extern(sql = false)]
fn check_schema(schema: &str) {
    Schema::compile(schema).or_raise();
}

#[pg_extern(sql = false)]
fn least_text_size(value: AnyElement) -> i64 {
    Value::of(&value).least_text_size() as i64
}

#[pg_extern(sql = false)]
fn new_id() -> pgrx::Uuid {
    to_sql(Uuid::now_v7())
}
