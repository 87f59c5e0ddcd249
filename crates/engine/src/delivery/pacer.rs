//! Spacing the worker's transactions, so that under steady load each one serves a batch.

use std::time::{Duration, Instant};

/// The average time from one round's start to the next, at the least.
const SHORTEST: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_millis(16);

/// Less than the I/O thread takes for a request, so it has not run dry when the next round comes.
const PER_UNSENT: Duration = Duration::from_micros(16);

/// After a quiet spell, rounds may run this far ahead of their pace, so a lone event never waits.
const CREDIT: Duration = Duration::from_millis(32);

pub struct Pacer {
    /// When the rounds so far would have ended, had each taken its interval.
    busy_until: Instant,
}

impl Pacer {
    pub fn new() -> Self {
        Self { busy_until: Instant::now() }
    }

    /// `unsent` is the claimed deliveries whose requests have yet to leave.
    pub fn delay_next_round(&mut self, unsent: usize) -> Duration {
        let now = Instant::now();
        self.busy_until = self.busy_until.max(now) + (PER_UNSENT * unsent as u32).clamp(SHORTEST, LONGEST);
        (self.busy_until - now).saturating_sub(CREDIT)
    }
}
