//! Spacing the worker's transactions, so that under steady load each one serves a batch.

use std::time::{Duration, Instant};

/// The average time from one round's start to the next, at the least.
const INTERVAL: Duration = Duration::from_millis(4);

/// After a quiet spell this many rounds run at once, so a lone event never waits.
const BURST: u32 = 8;

pub struct Pace {
    /// When the rounds so far would have ended, had each taken `INTERVAL`.
    busy_until: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { busy_until: Instant::now() }
    }

    pub fn delay_next_round(&mut self) -> Duration {
        let now = Instant::now();
        self.busy_until = self.busy_until.max(now) + INTERVAL;
        (self.busy_until - now).saturating_sub(INTERVAL * BURST)
    }
}
