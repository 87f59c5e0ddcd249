//! The rows that an event leaves beside its own: its idempotency key and its deliveries.

use angarium_core::attempt::Outcome;
use angarium_core::error::Result;
use angarium_core::retry::FinalState;
use serde::Deserialize;
use uuid::Uuid;

use super::recipients::Recipients;
use crate::database::Transaction;
use crate::database::table::Index;
use crate::host::{Host, Wake};
use crate::time::Time;
use crate::{args, fields, queries};

queries!("queries.sql": TAKE_IDEMPOTENCY_KEY, FIND_IDEMPOTENCY_KEY);

const EVENTS_BY_ORDERING_KEY: Index<2> = Index {
    table: "events",
    name: "events_in_line",
    columns: ["owner", "ordering_key"],
    condition: "ordering_key IS NOT NULL",
};

pub fn event_with_key(tx: &impl Transaction, owner: &str, key: &str) -> Result<Option<Uuid>> {
    FIND_IDEMPOTENCY_KEY.optional_value(tx, args![owner, key])
}

/// The event that has an idempotency key. If none has, `candidate` takes it.
pub fn claim_key(tx: &impl Transaction, owner: &str, key: &str, candidate: Uuid) -> Result<Uuid> {
    // The first event can be pruned between the two statements, hence the loop.
    loop {
        if let Some(taken) = TAKE_IDEMPOTENCY_KEY.optional_value(tx, args![owner, key, candidate])? {
            return Ok(taken);
        } else if let Some(first) = event_with_key(tx, owner, key)? {
            return Ok(first);
        }
    }
}

/// Ordinals are counted for each ordering key. A SEQUENCE would overwrite the session's `lastval()`.
pub fn next_ordinal(tx: &impl Transaction, owner: &str, ordering_key: &str) -> Result<i64> {
    Ok(tx.last_ordinal(&EVENTS_BY_ORDERING_KEY, [owner, ordering_key])?.unwrap_or(0) + 1)
}

/// What an event's deliveries need to know of it.
#[derive(Deserialize)]
pub struct StoredEvent<'a> {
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

impl StoredEvent<'_> {
    /// Writes the rows for all recipients but the postponed ones. Returns the ids of the queued deliveries.
    pub fn deliver_to(
        &self,
        tx: &impl Transaction,
        recipients: &Recipients,
        force: bool,
    ) -> Result<Vec<Uuid>> {
        if !recipients.off.is_empty() {
            let rows: Vec<_> =
                recipients.off.iter().map(|&endpoint| fields![endpoint_id: endpoint]).collect();
            tx.insert("missed", &fields![event_id: self.id, owner: self.owner], &rows)?;
        }
        if !recipients.blocked.is_empty() {
            self.record_blocked(tx, &recipients.blocked)?;
        }
        let metrics = tx.host().metrics();
        metrics.queued.add(recipients.delivery_count() as u64);
        metrics.count_history(recipients.delivery_count(), 0);
        if recipients.enabled.is_empty() {
            Ok(Vec::new())
        } else {
            self.queue(tx, &recipients.enabled, force)
        }
    }

    fn queue(&self, tx: &impl Transaction, endpoints: &[Uuid], force: bool) -> Result<Vec<Uuid>> {
        let now = self.created_at;
        let later = self.deliver_at.filter(|&at| at > now);
        let common = fields![
            owner: self.owner,
            event_id: self.id,
            event: self.name,
            payload_bytes: self.payload_bytes,
            ordering_key: self.ordering_key,
            ordinal: self.ordinal,
            due_at: if force { Time::EARLIEST } else { later.unwrap_or(now) },
            scheduled: later.is_some(),
            forced: force,
            created_at: now,
            updated_at: now,
            attempt_count: 0,
            canceled: false,
            restart: false,
        ];
        let deliveries: Vec<_> = endpoints.iter().map(|_| Uuid::now_v7()).collect();
        let rows: Vec<_> =
            deliveries.iter().zip(endpoints).map(|(&id, &to)| fields![id: id, endpoint_id: to]).collect();
        tx.insert("queue", &common, &rows)?;
        endpoints.iter().for_each(|&endpoint| tx.host().wake_at_commit(Wake::DeliveryWorkerOf(endpoint)));
        Ok(deliveries)
    }

    fn record_blocked(&self, tx: &impl Transaction, blocked: &[(Uuid, String)]) -> Result<()> {
        let (now, metrics) = (Time::now(), tx.host().metrics());
        let (mut deliveries, mut attempts) = (Vec::new(), Vec::new());
        for (endpoint, why) in blocked {
            let delivery = Uuid::now_v7();
            deliveries.push(fields![id: delivery, endpoint_id: *endpoint]);
            attempts
                .push(fields![id: Uuid::now_v7(), delivery_id: delivery, endpoint_id: *endpoint, error: why]);
            metrics.count_attempts(Outcome::Blocked, 1);
            metrics.count_finished(FinalState::Blocked);
        }
        let delivery = fields![
            owner: self.owner,
            event: self.name,
            event_id: self.id,
            created_at: now,
            updated_at: now,
            attempt_count: 0,
            state: <&str>::from(FinalState::Blocked),
            // A replay passes over these, and so sends no event whose filter gave no answer.
            withdrawn: true,
        ];
        tx.insert("finished", &delivery, &deliveries)?;
        let outcome = <&str>::from(Outcome::Blocked);
        let attempt =
            fields![owner: self.owner, event: self.name, created_at: now, forced: false, outcome: outcome];
        tx.insert("attempts", &attempt, &attempts)
    }
}
