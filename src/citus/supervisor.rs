//! Once the tables are distributed, the ordinary delivery worker only sees to it that the others run.

use std::time::{Duration, Instant};

use angarium_core::error::Result;
use angarium_engine::database::Transaction;
use angarium_engine::host::{Host, Wake, WorkerKind};
use angarium_engine::time::Time;
use angarium_engine::worker::{self, POLL_INTERVAL, Progress, Worker};
use angarium_engine::{args, maintenance, queries, receiving, routing};

use super::shard::Shard;
use crate::pg::catalog;
use crate::workers::registry::{self, WorkerId};

queries!("queries.sql": HAS_OUTBOX);

/// Every two-phase commit on the node wakes this worker, as any of them may have filled the outbox.
const PAUSE: Duration = Duration::from_millis(10);

pub fn run(worker: &mut impl Worker) -> Time {
    let (mut next_survey, mut is_new) = (Instant::now(), true);
    worker::repeat(worker, "watching over this node's shards", |worker, has_new_settings| {
        worker.pause(PAUSE);
        is_new |= has_new_settings;
        worker.transaction(|tx| {
            if Instant::now() >= next_survey {
                start_shard_workers()?;
                next_survey = Instant::now() + POLL_INTERVAL / 4;
            }
            if std::mem::take(&mut is_new) {
                maintenance::wake_for_retention(tx.host());
                receiving::wake_if_needed(tx)?;
            }
            if HAS_OUTBOX.value(tx, args![])? {
                tx.host().wake_at_commit(Wake::Worker(WorkerKind::Maintenance));
            }
            maintenance::wake_if_needed(tx)?;
            routing::wake_if_needed(tx)
        });
        Progress::IdleUntil(Time::now() + POLL_INTERVAL)
    })
}

fn start_shard_workers() -> Result<()> {
    let wanted = Shard::all_here()?
        .into_iter()
        .filter_map(|shard| WorkerId::for_shard(catalog::current_database(), shard.number));
    wanted.filter(|&id| registry::get().entry_of(id).is_none()).for_each(|id| registry::get().wake(id));
    Ok(())
}
