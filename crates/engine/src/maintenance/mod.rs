//! The maintenance worker: it runs callbacks, prunes history and finishes erasures, in turns.

mod callbacks;
mod resealing;
mod retention;

use std::time::Duration;

use angarium_core::error::Result;

pub use self::resealing::reseal_all;
use self::retention::Pruner;
use crate::database::Transaction;
use crate::host::{Host, Wake, WorkerKind};
use crate::time::Time;
use crate::worker::{self, Progress, Worker};
use crate::{args, queries};

queries!("queries.sql": HAS_WORK, FINISH_ERASURES);

/// How often an erasure looks whether the transactions that it waits for have ended.
const ERASURE_INTERVAL: Duration = Duration::from_secs(1);

/// `own_task` is a step of whatever else the host wants done in this worker.
/// Returns the time at which to be started again.
pub fn run<W: Worker>(worker: &mut W, mut own_task: impl FnMut(&mut W) -> Progress) -> Time {
    let mut pruner = Pruner::new();
    let mut next_erasure = Time::EARLIEST;
    worker::repeat(worker, "waiting for callbacks", |worker, has_new_settings| {
        if has_new_settings {
            pruner = Pruner::new();
        }
        (pruner.step(worker))
            .and(finish_erasures(worker, &mut next_erasure))
            .and(own_task(worker))
            .and(callbacks::run_next(worker))
    })
}

/// After a restart or a two-phase commit, no commit has said that there is work.
pub fn wake_if_needed(tx: &impl Transaction) -> Result<()> {
    if HAS_WORK.value(tx, args![])? {
        tx.host().wake_at_commit(Wake::Worker(WorkerKind::Maintenance));
    }
    Ok(())
}

/// No commit says that history has grown old, either.
pub fn wake_for_retention(host: &impl Host) {
    if !retention::ages(&host.settings()).is_empty() {
        host.wake_at_commit(Wake::Worker(WorkerKind::Maintenance));
    }
}

fn finish_erasures(worker: &mut impl Worker, next_look: &mut Time) -> Progress {
    if Time::now() >= *next_look {
        let are_any_left = worker.try_transaction(|tx| FINISH_ERASURES.value(tx, args![]));
        if let Ok(false) = are_any_left {
            return Progress::IdleUntil(Time::LATEST);
        }
        *next_look = Time::now() + ERASURE_INTERVAL;
    }
    Progress::IdleUntil(*next_look)
}
