//! How a delivery worker hands over its process slot when another worker needs one.
//!
//! It stops claiming, and exits once its requests have ended. A request that hangs must neither
//! stop this database's other deliveries nor keep the slot from other databases, so:
//!
//! - Some of the server's workers may *linger*: wait for such requests, and meanwhile go on
//!   sending to their other endpoints.
//! - The others exit after three seconds. Their requests are interrupted, which costs no attempt.
//! - While slots are scarce, a delivery that was interrupted or has timed out is sent again only by
//!   a worker that may linger. So it is not cut off again and again, however slow its receiver is.

use std::time::{Duration, Instant};

use angarium_core::schedule::Scheduler;
use rustc_hash::FxHashSet;
use uuid::Uuid;

use crate::worker::ProcessSlot;

/// Requests that take longer than this are no reason to keep the others waiting.
const BEFORE_LINGERING: Duration = Duration::from_millis(250);

/// An interrupted request may arrive twice, so this is longer than healthy receivers take.
const BEFORE_INTERRUPTING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Staying,
    Leaving {
        since: Instant,
    },
    Lingering,
}

#[derive(Default)]
pub struct Handover {
    stage: Stage,
    /// The endpoints that were lingered for. They get no more requests while the slot is wanted.
    slow: FxHashSet<Uuid>,
    /// The suspended endpoints whose next delivery was cut off, and may not be sent again yet.
    awaiting_resend: FxHashSet<Uuid>,
    /// The deliveries that were cut off, and are being sent again.
    resent: FxHashSet<Uuid>,
}

impl Handover {
    pub fn update(&mut self, scheduler: &mut Scheduler, slot: &impl ProcessSlot) {
        let leaving = Stage::Leaving { since: Instant::now() };
        self.stage = match self.stage {
            _ if !slot.is_wanted() => {
                self.slow.drain().for_each(|endpoint| scheduler.resume(endpoint));
                Stage::Staying
            }
            Stage::Staying if slot.is_turn_over() || !scheduler.has_backlog() => leaving,
            Stage::Leaving { since } if since.elapsed() > BEFORE_LINGERING && slot.try_to_linger() => {
                self.slow.extend(scheduler.busy_endpoints());
                self.slow.iter().for_each(|&endpoint| scheduler.suspend(endpoint));
                Stage::Lingering
            }
            Stage::Lingering if !scheduler.busy_endpoints().any(|busy| self.slow.contains(&busy)) => leaving,
            stage => stage,
        };
        if self.stage == Stage::Staying && !self.awaiting_resend.is_empty() && may_resend(slot) {
            self.awaiting_resend.drain().for_each(|endpoint| scheduler.resume(endpoint));
        } else if self.slow.is_empty() && self.resent.is_empty() {
            slot.stop_lingering();
        }
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.stage, Stage::Leaving { .. })
    }

    /// Whether to exit now, whatever is in flight.
    pub fn is_out_of_time(&self) -> bool {
        matches!(self.stage, Stage::Leaving { since } if since.elapsed() > BEFORE_INTERRUPTING)
    }

    /// How soon `update` has to be called, though nothing else may happen.
    pub fn next_look(&self) -> Duration {
        if self.is_leaving() || !self.awaiting_resend.is_empty() {
            BEFORE_LINGERING / 2
        } else {
            Duration::MAX
        }
    }

    /// Whether a delivery that was cut off may be claimed. If not, the caller suspends its endpoint,
    /// and `update` resumes it.
    pub fn admit_resend(&mut self, endpoint: Uuid, slot: &impl ProcessSlot) -> bool {
        let is_allowed = may_resend(slot);
        if !is_allowed {
            self.awaiting_resend.insert(endpoint);
        }
        is_allowed
    }

    pub fn begin_resend(&mut self, delivery: Uuid) {
        self.resent.insert(delivery);
    }

    /// A claim has ended, in whatever way.
    pub fn end_claim(&mut self, delivery: Uuid) {
        self.resent.remove(&delivery);
    }
}

fn may_resend(slot: &impl ProcessSlot) -> bool {
    !slot.are_scarce() || slot.try_to_linger()
}
