//! How a delivery worker gives up its process slot when another worker needs one.
//!
//! It stops claiming, and leaves once its requests have ended. A request that hangs must neither
//! stop this database's other deliveries nor keep the slot from other databases, so:
//!
//! - Up to half of the server's workers may *linger*: wait for such requests, and meanwhile go on
//!   sending to their other endpoints.
//! - The others leave after three seconds. Their requests are interrupted, which costs no attempt.
//! - While slots are short, a delivery that was interrupted or has timed out is sent again only by
//!   a worker that may linger. So it is not cut off again and again, however slow its receiver is.

use std::time::{Duration, Instant};

use angarium_core::schedule::Scheduler;
use rustc_hash::FxHashSet;
use uuid::Uuid;

use crate::workers::Lingering;

/// Requests that take longer than this are no reason to hold up the others.
const BEFORE_LINGERING: Duration = Duration::from_millis(250);

/// An interrupted request may arrive twice, so this is longer than healthy receivers take.
const BEFORE_INTERRUPTING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Staying,
    Leaving { since: Instant },
    Lingering,
}

pub struct Departure {
    stage: Stage,
    permit: Lingering,
    /// The endpoints that were lingered for. They get no more requests while the slot is wanted.
    slow: FxHashSet<Uuid>,
    /// The endpoints whose next delivery was interrupted, and waits for the permit.
    awaiting_permit: FxHashSet<Uuid>,
    /// The interrupted deliveries that are being sent again.
    repeats: FxHashSet<Uuid>,
}

impl Departure {
    pub fn new(permit: Lingering) -> Self {
        let empty = FxHashSet::default;
        Self { stage: Stage::Staying, permit, slow: empty(), awaiting_permit: empty(), repeats: empty() }
    }

    /// `is_wanted` says that a worker has waited too long for a slot, and `is_over` that this one has had its turn.
    pub fn update(&mut self, scheduler: &mut Scheduler, is_wanted: bool, is_over: bool) {
        let leaving = Stage::Leaving { since: Instant::now() };
        self.stage = match self.stage {
            _ if !is_wanted => {
                self.slow.drain().for_each(|endpoint| scheduler.resume(endpoint));
                Stage::Staying
            }
            Stage::Staying if is_over || !scheduler.has_backlog() => leaving,
            Stage::Leaving { since } if since.elapsed() > BEFORE_LINGERING && self.permit.take() => {
                self.slow.extend(scheduler.busy_endpoints());
                self.slow.iter().for_each(|&endpoint| scheduler.suspend(endpoint));
                Stage::Lingering
            }
            Stage::Lingering if !scheduler.busy_endpoints().any(|busy| self.slow.contains(&busy)) => leaving,
            stage => stage,
        };
        if self.stage == Stage::Staying && !self.awaiting_permit.is_empty() && self.permit.allows_repeats() {
            self.awaiting_permit.drain().for_each(|endpoint| scheduler.resume(endpoint));
        } else if self.slow.is_empty() && self.repeats.is_empty() {
            self.permit.give_back();
        }
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.stage, Stage::Leaving { .. })
    }

    /// Whether to leave now, whatever is in flight.
    pub fn is_out_of_time(&self) -> bool {
        matches!(self.stage, Stage::Leaving { since } if since.elapsed() > BEFORE_INTERRUPTING)
    }

    /// How soon `update` has to be called, though nothing else may happen.
    pub fn next_look(&self) -> Duration {
        if self.is_leaving() || !self.awaiting_permit.is_empty() {
            BEFORE_LINGERING / 2
        } else {
            Duration::MAX
        }
    }

    /// Whether a delivery that was interrupted may be claimed. If not, its endpoint waits until it may.
    pub fn may_repeat(&mut self, scheduler: &mut Scheduler, endpoint: Uuid) -> bool {
        let is_allowed = self.permit.allows_repeats();
        if !is_allowed {
            self.awaiting_permit.insert(endpoint);
            scheduler.suspend(endpoint);
        }
        is_allowed
    }

    pub fn begin_repeat(&mut self, delivery: Uuid) {
        self.repeats.insert(delivery);
    }

    /// A claim has ended, in whatever way.
    pub fn end_claim(&mut self, delivery: Uuid) {
        if !self.repeats.is_empty() {
            self.repeats.remove(&delivery);
        }
    }
}
