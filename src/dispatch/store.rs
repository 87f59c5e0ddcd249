//! The rows that an event leaves.

use uuid::Uuid;

use super::Event;
use super::recipients::Recipients;
use crate::metrics;
use crate::pg::datum::{Time, TransactionId};
use crate::pg::memory::{self, Memory};
use crate::pg::spi::{self, statement};
use crate::pg::table::{self, Index};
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
    let payload = event.payload.json().0;
    spi::connect_as_superuser(|spi| {
        let (key, at, line) =
            (spi.arg(event.idempotency_key), spi.arg(event.deliver_at), spi.arg(event.ordering_key));
        spi.run(
            &PUT_IN_OUTBOX,
            &[spi.arg(id), spi.arg(event.name), spi.arg(payload), spi.arg(event.owner), key, at, line],
        );
    });
}

/// Returns the deliveries' ids.
pub fn store(event: &Event<'_>, id: Uuid, recipients: &Recipients, force: bool) -> Vec<Uuid> {
    memory::current(|memory| insert_rows(event, id, recipients, force, memory))
}

fn insert_rows(
    event: &Event<'_>,
    id: Uuid,
    recipients: &Recipients,
    force: bool,
    memory: &Memory,
) -> Vec<Uuid> {
    let (payload, now) = (event.payload.json(), Time::now());
    // Each key has its own sequence. A SEQUENCE would overwrite the session's lastval().
    let next_ordinal = |key| table::last_number(&LINES, [event.owner, key], c"ordinal").unwrap_or(0) + 1;
    let shared = [
        memory.field(c"owner", event.owner),
        memory.field(c"created_at", now),
        memory.field(c"payload_bytes", payload.0.len() as i32),
        memory.field(c"ordering_key", event.ordering_key),
        memory.field(c"ordinal", event.ordering_key.map(next_ordinal)),
    ];
    let row = [
        memory.field(c"id", id),
        memory.field(c"name", event.name),
        memory.field(c"wire_type", event.wire_type()),
        memory.field(c"delivery_count", recipients.enabled.len() as i32),
        memory.field(c"idempotency_key", event.idempotency_key),
        memory.field(c"deliver_at", event.deliver_at),
        memory.field(c"payload", payload),
    ];
    table::insert(c"events", &shared, [row]);

    if !recipients.off.is_empty() {
        let rows = recipients.off.iter().map(|endpoint| [memory.field(c"endpoint_id", endpoint)]);
        table::insert(c"missed", &[memory.field(c"event_id", id), memory.field(c"owner", event.owner)], rows);
    }
    let deliveries: Vec<_> = recipients.enabled.iter().map(|_| Uuid::now_v7()).collect();
    if !deliveries.is_empty() {
        let later = event.deliver_at.filter(|&at| at > now);
        let mut common = Vec::from(shared);
        common.extend([
            memory.field(c"event_id", id),
            memory.field(c"event", event.name),
            memory.field(c"due_at", if force { Time::EARLIEST } else { later.unwrap_or(now) }),
            memory.field(c"scheduled", later.is_some()),
            memory.field(c"forced", force),
            memory.field(c"queued_by", TransactionId::current()),
            memory.field(c"updated_at", now),
            memory.field(c"attempt_count", 0),
            memory.field(c"canceled", false),
            memory.field(c"restart", false),
        ]);
        let rows = deliveries.iter().zip(&recipients.enabled);
        table::insert(
            c"queue",
            &common,
            rows.map(|(id, to)| [memory.field(c"id", id), memory.field(c"endpoint_id", to)]),
        );
        recipients.enabled.iter().copied().for_each(workers::wake_sender_at_commit);
    }
    let metrics = metrics::current();
    metrics.events.add(1);
    metrics.count_history(1 + deliveries.len(), payload.0.len());
    metrics.queued.add(deliveries.len() as u64);
    deliveries
}
