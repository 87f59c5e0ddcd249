//! Under Citus each shard has a delivery worker, and the ordinary one only sees that they run.

use std::time::{Duration, Instant};

use super::POLL_INTERVAL;
use crate::chores;
use crate::dispatch::routing;
use crate::handlers::inbox;
use crate::pg::datum::Time;
use crate::pg::process;
use crate::workers::{self, Progress, Shift, share};

/// Every two-phase commit on the node wakes this worker, as any of them may have filled the outbox.
const PAUSE: Duration = Duration::from_millis(10);

pub fn run(shift: Shift) {
    let (mut next_survey, mut is_new) = (Instant::now(), true);
    workers::serve(shift, "watching over this node's shards", |shift, reloaded| {
        process::pause(PAUSE);
        is_new |= reloaded;
        shift.transaction(|spi| {
            if Instant::now() >= next_survey {
                share::wake_shard_workers(spi);
                next_survey = Instant::now() + POLL_INTERVAL / 4;
            }
            if std::mem::take(&mut is_new) {
                chores::wake_for_retention();
                inbox::wake_if_needed(spi);
            }
            chores::wake_if_needed(spi);
            routing::wake_if_needed(spi);
        });
        Progress::IdleUntil(Time::now() + POLL_INTERVAL)
    });
}
