//! How gently an endpoint is sent to: its rate limit, and its circuit breaker.

use std::time::Duration;

use crate::attempt::Strain;

/// Timeouts and 429s in a row that open the breaker.
const STRIKES_TO_OPEN: u32 = 5;

const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// Also the longest that a recovered endpoint waits to be noticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Trouble is forgotten after this long without a request.
const MEMORY: Duration = Duration::from_secs(600);

/// A moment, as the time since the scheduler began.
pub type Moment = Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Breaker {
    #[default]
    Closed,
    /// One request at a time, each after a longer pause.
    Open { pause: Duration, probe_at: Moment },
    /// Each answer allows one more request at once.
    Ramping { window: usize },
}

#[derive(Clone, Debug, Default)]
pub struct Throttle {
    /// The least time from one request's start to the next.
    pub interval: Option<Duration>,
    last_start: Option<Moment>,
    strikes: u32,
    breaker: Breaker,
}

impl Throttle {
    pub fn concurrency(&self, cap: usize) -> usize {
        match self.breaker {
            Breaker::Closed => cap,
            Breaker::Open { .. } => 1,
            Breaker::Ramping { window } => window.min(cap),
        }
    }

    /// Whether requests may follow each other as fast as they are answered.
    pub fn is_loose(&self) -> bool {
        self.interval.is_none() && self.strikes == 0 && self.breaker == Breaker::Closed
    }

    /// When the next request may be claimed, if it can wait for `lead` before it is sent.
    pub fn ready_at(&self, lead: Duration) -> Moment {
        match self.breaker {
            Breaker::Open { probe_at, .. } => probe_at.max(self.next_start()),
            _ => self.next_start().saturating_sub(lead),
        }
    }

    fn next_start(&self) -> Moment {
        self.last_start.zip(self.interval).map_or(Moment::ZERO, |(last, interval)| last + interval)
    }

    pub fn start(&mut self, now: Moment) {
        self.last_start = Some(now.max(self.next_start()));
        if let Breaker::Open { pause, probe_at } = &mut self.breaker {
            *pause = LONGEST_PAUSE.min(*pause * 2);
            *probe_at = now + *pause;
        }
    }

    /// Returns whether this opened the breaker.
    pub fn observe(&mut self, strain: Strain, cap: usize, now: Moment) -> bool {
        use Breaker::{Closed, Open, Ramping};
        self.strikes = match strain {
            Strain::Unknown => return false,
            Strain::Coping => 0,
            Strain::Overloaded => self.strikes.saturating_add(1),
        };
        self.breaker = match (self.breaker, self.strikes) {
            (Open { .. }, 0) => Ramping { window: 2 },
            (Open { pause, .. }, _) => Open { pause, probe_at: now + pause },
            (_, STRIKES_TO_OPEN..) => Open { pause: FIRST_PAUSE, probe_at: now + FIRST_PAUSE },
            (Ramping { window }, 0) if window < cap => Ramping { window: window + 1 },
            (Ramping { window }, 1..) => Ramping { window: window.div_ceil(2) },
            (Ramping { .. } | Closed, _) => Closed,
        };
        self.strikes == STRIKES_TO_OPEN
    }

    /// Lets the endpoint be looked at without delay, for it was changed or pinged.
    pub fn reconsider(&mut self) {
        self.interval = None;
        if let Breaker::Open { probe_at, .. } = &mut self.breaker {
            *probe_at = Moment::ZERO;
        }
    }

    /// Whether a new throttle would do as well.
    pub fn is_spent(&self, now: Moment) -> bool {
        let is_calm = self.strikes == 0 && self.breaker == Breaker::Closed;
        self.next_start() <= now && (is_calm || self.last_start.is_none_or(|last| last + MEMORY < now))
    }
}
