//! The rows that an event leaves.

use uuid::Uuid;

use super::Event;
use super::recipients::Recipients;
use crate::metrics;
use crate::pg::datum::{Time, TransactionId};
use crate::pg::spi::{self, statement};
use crate::pg::table::{self, Index, field};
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
    let (payload, now) = (event.payload.json(), Time::now());
    // Each key has its own sequence. A SEQUENCE would overwrite the session's lastval().
    let next_ordinal = |key| table::last_number(&LINES, [event.owner, key], c"ordinal").unwrap_or(0) + 1;
    let shared = [
        field(c"owner", event.owner),
        field(c"created_at", now),
        field(c"payload_bytes", payload.0.len() as i32),
        field(c"ordering_key", event.ordering_key),
        field(c"ordinal", event.ordering_key.map(next_ordinal)),
    ];
    let row = [
        field(c"id", id),
        field(c"name", event.name),
        field(c"wire_type", event.wire_type()),
        field(c"delivery_count", recipients.enabled.len() as i32),
        field(c"idempotency_key", event.idempotency_key),
        field(c"deliver_at", event.deliver_at),
        field(c"payload", payload),
    ];
    table::insert(c"events", &shared, [row]);

    if !recipients.off.is_empty() {
        let rows = recipients.off.iter().map(|endpoint| [field(c"endpoint_id", endpoint)]);
        table::insert(c"missed", &[field(c"event_id", id), field(c"owner", event.owner)], rows);
    }
    let deliveries: Vec<_> = recipients.enabled.iter().map(|_| Uuid::now_v7()).collect();
    if !deliveries.is_empty() {
        let later = event.deliver_at.filter(|&at| at > now);
        let mut common = Vec::from(shared);
        common.extend([
            field(c"event_id", id),
            field(c"event", event.name),
            field(c"due_at", if force { Time::EARLIEST } else { later.unwrap_or(now) }),
            field(c"scheduled", later.is_some()),
            field(c"forced", force),
            field(c"queued_by", TransactionId::current()),
            field(c"updated_at", now),
            field(c"attempt_count", 0),
            field(c"canceled", false),
            field(c"restart", false),
        ]);
        let rows = deliveries.iter().zip(&recipients.enabled);
        table::insert(c"queue", &common, rows.map(|(id, to)| [field(c"id", id), field(c"endpoint_id", to)]));
        recipients.enabled.iter().copied().for_each(workers::wake_sender_at_commit);
    }
    let metrics = metrics::current();
    metrics.events.add(1);
    metrics.queued.add(deliveries.len() as u64);
    deliveries
}
