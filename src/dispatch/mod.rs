//! `dispatch`: storing an event and queueing its deliveries, in the caller's transaction.

mod catalogue;
mod filter;
mod mute;
mod overtaking;
mod payload;
mod recipients;
mod replica;
pub mod routing;
mod store;
mod watch;

use std::cell::OnceCell;
use std::time::Duration;

use angarium_core::refusal::Refusal;
use angarium_core::{event, text};
use pgrx::AnyElement;
use pgrx::prelude::*;
use uuid::Uuid;

use self::catalogue::Definition;
use self::filter::Effort;
use self::payload::Payload;
use self::recipients::Recipients;
use crate::owner;
use crate::pg::datum::{Time, from_sql, to_sql};
use crate::pg::error::{self, OrRaise};
use crate::pg::{citus, memory};

struct Event<'a> {
    name: &'a str,
    payload: Payload<'a>,
    owner: &'a str,
    idempotency_key: Option<&'a str>,
    deliver_at: Option<Time>,
    ordering_key: Option<&'a str>,
    /// Read only if it is needed.
    definition: OnceCell<Option<Definition>>,
}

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
    let required = |id| from_sql(error::required(id, "endpoint", "List endpoint ids in endpoints."));
    let chosen: Option<Vec<_>> = endpoints.map(|ids| ids.iter().map(required).collect());
    let name = catalogue::parse_event_name(event);
    memory::current(|memory| {
        let owner = owner::parse(owner.as_ref(), memory);
        let event = Event {
            idempotency_key: idempotency_key.map(|key| check_key("idempotency key", key).or_raise()),
            deliver_at: deliver_at.map(|at| check_time(Time(at.into())).or_raise()),
            ordering_key: ordering_key.map(|key| check_key("ordering key", key).or_raise()),
            ..Event::new(name, Payload::check(payload.as_ref(), memory), &owner)
        };
        event.dispatch(chosen.as_deref()).map(to_sql)
    })
}

/// For an event of angarium's own, and for one that was checked before it went to an outbox.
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
    let deliver_at = deliver_at.map(|at| Time(at.into()));
    memory::current(|memory| {
        let payload = Payload::own(payload, memory);
        let event = Event { idempotency_key, deliver_at, ordering_key, ..Event::new(event, payload, owner) };
        let event = Event { owner: &owner::as_stored(owner), ..event };
        event.queue(event.subscribers(), || from_sql(id));
    });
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
    memory::current(|memory| {
        let event = Event::new(event, Payload::check(payload.as_ref(), memory), owner);
        event.enforce_catalogue();
        let recipients = Recipients { enabled: vec![from_sql(endpoint)], ..Recipients::default() };
        to_sql(
            store::store_event(&event, Uuid::now_v7(), &recipients).deliver_to(&recipients, force, memory)[0],
        )
    })
}

impl<'a> Event<'a> {
    fn new(name: &'a str, payload: Payload<'a>, owner: &'a str) -> Self {
        let definition = OnceCell::new();
        Self { name, payload, owner, idempotency_key: None, deliver_at: None, ordering_key: None, definition }
    }

    /// Returns the id of the event, or of the first one that had its idempotency key.
    fn dispatch(&self, chosen: Option<&[Uuid]>) -> Option<Uuid> {
        if replica::is_repeating_old_writes() {
            return None;
        }
        self.enforce_catalogue();
        let recipients = match (chosen, citus::is_internal_session()) {
            (None, false) => self.subscribers(),
            (Some(chosen), false) => Recipients::chosen(self.owner, chosen).or_raise(),
            (None, true) => return Some(Uuid::now_v7()).inspect(|&id| store::put_in_outbox(self, id)),
            (Some(_), true) => error::raise(
                PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED,
                "endpoints cannot be chosen in a trigger on a distributed table",
                "Dispatch from the coordinator, or leave endpoints out.",
            ),
        };
        self.queue(recipients, Uuid::now_v7)
    }

    fn subscribers(&self) -> Recipients {
        let recipients = Recipients::subscribed(self, Effort::Brief);
        if recipients.waiting.is_empty() || routing::is_available() {
            return recipients;
        }
        Recipients::subscribed(self, Effort::Full { turn: Duration::MAX })
    }

    fn queue(&self, mut recipients: Recipients, new_id: impl FnOnce() -> Uuid) -> Option<Uuid> {
        let id = (!recipients.is_empty()).then(new_id);
        let first = self.idempotency_key.map_or(id, |key| store::first_with_key(self.owner, key, id));
        let Some(id) = id.filter(|_| first == id) else { return first };
        if self.ordering_key.is_some_and(|key| routing::holds_back(self.owner, key)) {
            recipients.postpone();
        }
        let stored = store::store_event(self, id, &recipients);
        stored.deliver_to(&recipients, false, self.payload.memory);
        if !recipients.waiting.is_empty() {
            routing::postpone(&stored, &recipients);
        }
        first
    }

    fn definition(&self) -> Option<&Definition> {
        self.definition.get_or_init(|| Definition::find(self.name)).as_ref()
    }

    fn wire_type(&self) -> Option<&str> {
        self.definition()?.wire_type.as_deref()
    }

    fn enforce_catalogue(&self) {
        if crate::settings::strict_events() && !event::is_operational(self.name) {
            catalogue::enforce(self.name, self.definition(), &self.payload).or_raise();
        }
    }
}

/// A key is compared exactly. A blank one is most likely an unset variable.
fn check_key<'a>(what: &str, key: &'a str) -> Result<&'a str, Refusal> {
    text::check_length(what, key, text::MAX_NAME_CHARS)?;
    match text::trim(key) {
        "" => {
            Err(Refusal::invalid(format!("{what} must not be blank"), "For none, pass NULL or leave it out."))
        }
        _ => Ok(key),
    }
}

fn check_time(at: Time) -> Result<Time, Refusal> {
    match at {
        Time::LATEST => {
            Err(Refusal::invalid("deliver_at must not be infinity", "Give a time that will come."))
        }
        at => Ok(at),
    }
}

#[pg_extern(sql = false)]
fn new_id() -> pgrx::Uuid {
    to_sql(Uuid::now_v7())
}
