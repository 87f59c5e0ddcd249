//! The rows that an event leaves.

use angarium_core::attempt::Outcome;
use angarium_core::retry::FinalState;
use uuid::Uuid;

use super::Event;
use super::recipients::Recipients;
use crate::metrics;
use crate::pg::datum::{Time, TransactionId};
use crate::pg::memory::Memory;
use crate::pg::spi::{self, statement};
use crate::pg::table::{self, Index};
use crate::pg::value::Json;
use crate::workers;

statement!(CLAIM_KEY = "claim_key.sql");
statement!(PUT_IN_OUTBOX = "put_in_outbox.sql");
statement!(FIND_KEY = "find_key.sql");

const LINES: Index<2> = Index {
    table: c"events",
    name: c"events_in_line",
    columns: [c"owner", c"ordering_key"],
    condition: "ordering_key IS NOT NULL",
};

/// The event that has an idempotency key. If none has, `candidate` takes it.
pub fn first_with_key(owner: &str, key: &str, candidate: Option<Uuid>) -> Option<Uuid> {
    spi::connect_as_superuser(|spi| {
        let find = || spi.run(&FIND_KEY, &[spi.arg(owner), spi.arg(key)]).next();
        let Some(candidate) = candidate else { return find().map(|mut row| row.get()) };
        let claim = || spi.run(&CLAIM_KEY, &[spi.arg(owner), spi.arg(key), spi.arg(candidate)]).next();
        // The first event can be pruned between the two statements.
        std::iter::repeat_with(|| claim().or_else(find)).flatten().next().map(|mut row| row.get())
    })
}

/// Leaves the event for this Citus node's chore worker to dispatch.
pub fn put_in_outbox(event: &Event<'_>, id: Uuid) {
    let payload = event.payload.json().map_or("", |json| json.0);
    spi::connect_as_superuser(|spi| {
        let (key, at, line) =
            (spi.arg(event.idempotency_key), spi.arg(event.deliver_at), spi.arg(event.ordering_key));
        spi.run(
            &PUT_IN_OUTBOX,
            &[spi.arg(id), spi.arg(event.name), spi.arg(payload), spi.arg(event.owner), key, at, line],
        );
    });
}

/// What an event's deliveries need to know of it.
pub struct Stored<'a> {
    pub id: Uuid,
    pub owner: &'a str,
    pub name: &'a str,
    pub created_at: Time,
    pub deliver_at: Option<Time>,
    /// Zero if the payload was too large to keep.
    pub payload_bytes: i32,
    pub ordering_key: Option<&'a str>,
    pub ordinal: Option<i64>,
}

pub fn store_event<'a>(event: &Event<'a>, id: Uuid, recipients: &Recipients) -> Stored<'a> {
    let (payload, memory) = (event.payload.json().ok(), event.payload.memory);
    // Each key has its own sequence. A SEQUENCE would overwrite the session's lastval().
    let next_ordinal = |key| table::last_number(&LINES, [event.owner, key], c"ordinal").unwrap_or(0) + 1;
    let stored = Stored {
        id,
        owner: event.owner,
        name: event.name,
        created_at: Time::now(),
        deliver_at: event.deliver_at,
        payload_bytes: payload.map_or(0, |json| json.0.len() as i32),
        ordering_key: event.ordering_key,
        ordinal: event.ordering_key.map(next_ordinal),
    };
    let row = [
        memory.field(c"id", id),
        memory.field(c"owner", stored.owner),
        memory.field(c"name", stored.name),
        memory.field(c"wire_type", event.wire_type()),
        memory.field(c"created_at", stored.created_at),
        memory.field(c"deliver_at", stored.deliver_at),
        memory.field(c"delivery_count", recipients.delivery_count() as i32),
        memory.field(c"idempotency_key", event.idempotency_key),
        memory.field(c"ordering_key", stored.ordering_key),
        memory.field(c"ordinal", stored.ordinal),
        memory.field(c"payload_bytes", stored.payload_bytes),
        memory.field(c"payload", payload.unwrap_or(Json("null"))),
    ];
    table::insert(c"events", &[], [row]);
    let metrics = metrics::current();
    metrics.events.add(1);
    metrics.count_history(1, stored.payload_bytes as usize);
    stored
}

impl Stored<'_> {
    /// Writes the rows for all but the waiting recipients. Returns the ids of the queued deliveries.
    pub fn deliver_to(&self, recipients: &Recipients, force: bool, memory: &Memory) -> Vec<Uuid> {
        if !recipients.off.is_empty() {
            let rows = recipients.off.iter().map(|endpoint| [memory.field(c"endpoint_id", endpoint)]);
            table::insert(
                c"missed",
                &[memory.field(c"event_id", self.id), memory.field(c"owner", self.owner)],
                rows,
            );
        }
        if !recipients.blocked.is_empty() {
            self.record_blocked(&recipients.blocked, memory);
        }
        let metrics = metrics::current();
        metrics.queued.add(recipients.delivery_count() as u64);
        metrics.count_history(recipients.delivery_count(), 0);
        if recipients.enabled.is_empty() {
            Vec::new()
        } else {
            self.queue(&recipients.enabled, force, memory)
        }
    }

    fn queue(&self, endpoints: &[Uuid], force: bool, memory: &Memory) -> Vec<Uuid> {
        let now = self.created_at;
        let later = self.deliver_at.filter(|&at| at > now);
        let common = [
            memory.field(c"owner", self.owner),
            memory.field(c"event_id", self.id),
            memory.field(c"event", self.name),
            memory.field(c"payload_bytes", self.payload_bytes),
            memory.field(c"ordering_key", self.ordering_key),
            memory.field(c"ordinal", self.ordinal),
            memory.field(c"due_at", if force { Time::EARLIEST } else { later.unwrap_or(now) }),
            memory.field(c"scheduled", later.is_some()),
            memory.field(c"forced", force),
            memory.field(c"queued_by", TransactionId::current()),
            memory.field(c"created_at", now),
            memory.field(c"updated_at", now),
            memory.field(c"attempt_count", 0),
            memory.field(c"canceled", false),
            memory.field(c"restart", false),
        ];
        let deliveries: Vec<_> = endpoints.iter().map(|_| Uuid::now_v7()).collect();
        let rows = deliveries.iter().zip(endpoints);
        table::insert(
            c"queue",
            &common,
            rows.map(|(id, to)| [memory.field(c"id", id), memory.field(c"endpoint_id", to)]),
        );
        endpoints.iter().copied().for_each(workers::wake_sender_at_commit);
        deliveries
    }

    /// They are marked as withdrawn, since a replay would send what was never decided.
    fn record_blocked(&self, blocked: &[(Uuid, String)], memory: &Memory) {
        let (now, deliveries) = (Time::now(), Vec::from_iter(blocked.iter().map(|_| Uuid::now_v7())));
        let rows = || deliveries.iter().zip(blocked);
        let shared = [
            memory.field(c"owner", self.owner),
            memory.field(c"event", self.name),
            memory.field(c"created_at", now),
        ];
        let finished = [
            memory.field(c"event_id", self.id),
            memory.field(c"updated_at", now),
            memory.field(c"attempt_count", 0),
            memory.field(c"withdrawn", true),
            memory.field(c"state", "blocked"),
        ];
        let own = rows().map(|(id, (to, _))| [memory.field(c"id", id), memory.field(c"endpoint_id", to)]);
        table::insert(c"finished", &[&shared[..], &finished].concat(), own);

        let attempt = [memory.field(c"forced", false), memory.field(c"outcome", "blocked")];
        let own = rows().map(|(delivery, (to, why))| {
            [
                memory.field(c"id", Uuid::now_v7()),
                memory.field(c"delivery_id", delivery),
                memory.field(c"endpoint_id", to),
                memory.field(c"error", why),
            ]
        });
        table::insert(c"attempts", &[&shared[..], &attempt].concat(), own);
        metrics::current().count_attempts(Outcome::Blocked, blocked.len() as u64);
        blocked.iter().for_each(|_| metrics::current().count_finished(FinalState::Blocked));
    }
}
