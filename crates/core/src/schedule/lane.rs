//! What the scheduler knows about one endpoint with work.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::budget::Standing;
use super::throttle::{Moment, Throttle};

/// An endpoint that answers within this time counts as prompt.
const PROMPT: Duration = Duration::from_secs(1);

/// How much work is claimed ahead for each slot: enough to cover a slow commit.
const HORIZON: Duration = Duration::from_millis(40);

/// A place in an endpoint's queue, which is ordered by due time and id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub due_at: i64,
    pub id: Uuid,
}

impl Position {
    pub const START: Self = Self::before(i64::MIN);

    /// Before every delivery that is due at `due_at`.
    pub const fn before(due_at: i64) -> Self {
        Self { due_at, id: Uuid::nil() }
    }
}

pub struct Lane {
    pub owner: Arc<str>,
    /// Everything up to here was claimed. Scanning on from it never revisits dead rows.
    pub after: Position,
    /// Whether there may be due deliveries after `after`.
    pub ready: bool,
    /// Whether it stands in its owner's line.
    pub queued: bool,
    /// A guess at how many there are, so that a batch is not spent on lanes with one row each.
    expected: usize,
    admitted_this_turn: usize,
    /// The payload size of a delivery that was refused, so that it is not looked at in vain.
    pub next_size: usize,
    pub concurrency: usize,
    pub claims_ahead: bool,
    pub throttle: Throttle,
    pub slots: usize,
    pub claimed: usize,
    pub bytes: usize,
    latency: Option<Duration>,
}

impl Lane {
    pub fn new(owner: Arc<str>, concurrency: usize, throttle: Throttle) -> Self {
        Self {
            owner,
            after: Position::START,
            ready: false,
            queued: false,
            expected: 0,
            admitted_this_turn: 0,
            next_size: 0,
            concurrency,
            claims_ahead: true,
            throttle,
            slots: 0,
            claimed: 0,
            bytes: 0,
            latency: None,
        }
    }

    pub fn notice(&mut self, after: Position, count: usize) {
        if !self.ready || after < self.after {
            (self.after, self.next_size) = (after, 0);
        }
        if after == Position::START {
            self.throttle.reconsider();
        }
        self.expected += count;
        self.ready = true;
    }

    /// How many rows are worth looking at: one more than expected shows that the lane is dry.
    /// A leisurely lane grows to its `share` of the slots, and beyond that by `spare` at a turn.
    pub fn appetite(&self, share: usize, spare: usize) -> usize {
        let (cap, allowed) = (self.cap(), share.max(self.slots + spare));
        let room = if self.is_leisurely() && allowed < cap {
            allowed - self.slots
        } else {
            (cap + self.depth(cap, share)).saturating_sub(self.claimed).max(cap.saturating_sub(self.slots))
        };
        (self.expected + 1).min(room.max(1))
    }

    /// The requests that it may have in flight.
    pub fn cap(&self) -> usize {
        self.throttle.concurrency(self.concurrency)
    }

    /// Requests that follow one which is claimed can be claimed early: the sender keeps them apart.
    pub fn ready_at(&self) -> Moment {
        self.throttle.ready_at(if self.claimed > 0 { HORIZON } else { Duration::ZERO })
    }

    pub fn pass(&mut self, position: Position) {
        self.after = position;
        self.expected = self.expected.saturating_sub(1);
        self.admitted_this_turn += 1;
        self.next_size = 0;
    }

    pub fn admit(&mut self, position: Position, slots: usize, bytes: usize) {
        self.pass(position);
        self.slots += slots;
        self.claimed += 1;
        self.bytes += bytes;
    }

    /// Returns whether the lane got anything in this turn.
    pub fn end_turn(&mut self, more: bool) -> bool {
        let admitted = std::mem::take(&mut self.admitted_this_turn);
        self.ready = more;
        self.expected = if more { self.expected.max(2 * admitted) } else { 0 };
        admitted > 0
    }

    /// Believes bad news at once and good news slowly.
    pub fn observe(&mut self, took: Duration) {
        self.latency = Some(match self.latency {
            Some(usual) if took < PROMPT => (usual.min(4 * PROMPT) * 7 + took) / 8,
            _ => took,
        });
    }

    pub fn standing(&self, held: usize) -> Standing {
        match self.latency {
            Some(latency) if latency < PROMPT => Standing::Prompt,
            _ if held == 0 => Standing::First,
            _ => Standing::Further,
        }
    }

    /// It answers beyond the horizon, but promptly. Such lanes are held up by slots, not by the CPU.
    fn is_leisurely(&self) -> bool {
        self.trusted_latency().is_some_and(|latency| (HORIZON..PROMPT).contains(&latency))
    }

    /// Whether it would claim ahead as soon as it had a slot.
    pub fn is_quick(&self) -> bool {
        self.depth(1, 0) > 0
    }

    pub fn may_claim_ahead(&self, share: usize) -> bool {
        let depth = self.depth(self.slots, share);
        // Above its cap, which was lowered, the lane has to let runners end.
        depth > 0 && self.slots <= self.concurrency && self.claimed < self.slots + depth
    }

    /// None where nothing may be claimed ahead.
    fn trusted_latency(&self) -> Option<Duration> {
        self.latency.filter(|_| self.claims_ahead && self.throttle.is_loose())
    }

    /// How much to claim ahead for `slots`: what they can finish within the horizon.
    fn depth(&self, slots: usize, share: usize) -> usize {
        // Claiming ahead keeps a slot, so a leisurely lane may do it only within its share of them.
        if self.is_leisurely() {
            return if slots <= share { slots.div_ceil(2) } else { 0 };
        }
        let each =
            self.trusted_latency().map_or(0, |latency| HORIZON.as_micros() / latency.as_micros().max(100));
        slots * each as usize
    }

    pub fn is_idle(&self) -> bool {
        !self.ready && self.claimed == 0 && self.slots == 0
    }
}
