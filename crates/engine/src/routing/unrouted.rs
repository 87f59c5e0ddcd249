//! The events that wait for the routing worker.
//!
//! While one with an ordering key waits, later events with that key wait too, so that none reaches the
//! queue ahead of it.

use angarium_core::error::Result;

use super::recipients::{Postponed, Recipients};
use super::store::StoredEvent;
use crate::database::table::Index;
use crate::database::{Transaction, array};
use crate::host::{Host, Wake, WorkerKind};
use crate::{args, queries};

queries!("queries.sql": ADD_UNROUTED, HAS_UNROUTED);

const BY_ORDERING_KEY: Index<2> = Index {
    table: "unrouted",
    name: "unrouted_by_ordering_key",
    columns: ["owner", "ordering_key"],
    condition: "true",
};

pub fn has_event_with_key(tx: &impl Transaction, owner: &str, ordering_key: &str) -> Result<bool> {
    tx.contains(&BY_ORDERING_KEY, [owner, ordering_key])
}

pub fn add(tx: &impl Transaction, event: &StoredEvent<'_>, recipients: &Recipients) -> Result<()> {
    let is_wanted = recipients.delivery_count() > 0 || !recipients.off.is_empty();
    let Postponed { decided, undecided, off } = &recipients.postponed;
    let [decided, undecided, off] = [decided, undecided, off].map(|ids| array(ids.iter().copied()));
    let args =
        args![event.id, event.owner, event.ordering_key, event.ordinal, decided, undecided, off, is_wanted];
    ADD_UNROUTED.execute(tx, args)?;
    tx.host().wake_at_commit(Wake::Worker(WorkerKind::Routing));
    Ok(())
}

/// After a restart or a two-phase commit, no commit has said that events wait.
pub fn wake_if_needed(tx: &impl Transaction) -> Result<()> {
    if HAS_UNROUTED.value(tx, args![])? {
        tx.host().wake_at_commit(Wake::Worker(WorkerKind::Routing));
    }
    Ok(())
}
