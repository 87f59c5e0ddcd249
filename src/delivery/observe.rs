//! Counters and log lines for attempts. Neither holds a URL, a header or a body.

use std::fmt::Write;
use std::time::Duration;

use angarium_core::attempt::Outcome;
use angarium_core::retry::FinalState;

use super::record::Entry;
use crate::metrics;
use crate::settings::LogAttempts;

/// Made while an attempt is recorded, and published once that has committed.
pub struct Observation {
    outcome: Outcome,
    duration: Option<Duration>,
    final_state: Option<FinalState>,
    line: Option<String>,
}

impl Observation {
    pub fn of(entry: &Entry<'_>, log: LogAttempts) -> Option<Self> {
        let attempt = entry.attempt?;
        let outcome = attempt.outcome();
        let is_logged =
            log == LogAttempts::All || log == LogAttempts::Failures && outcome != Outcome::Delivered;
        let line = is_logged.then(|| {
            let Entry { ticket, event, attempt_count, forced, .. } = entry;
            let mut line = format!(
                "angarium attempt: delivery={} endpoint={} event={event:?} attempt={attempt_count} outcome={} forced={forced}",
                ticket.delivery,
                ticket.grant.endpoint,
                <&str>::from(outcome),
            );
            // Writing to a string cannot fail.
            attempt.response().map(|response| write!(line, " code={}", response.status));
            attempt.duration.map(|took| write!(line, " duration={:.6}", took.as_secs_f64()));
            attempt.error().map(|error| write!(line, " error={error:?}"));
            line
        });
        Some(Self { outcome, duration: attempt.duration, final_state: entry.final_state(), line })
    }

    pub fn publish(self) {
        let metrics = metrics::current();
        metrics.count_attempts(self.outcome, 1);
        self.duration.inspect(|&took| metrics.count_duration(took));
        self.final_state.inspect(|&state| metrics.count_finished(state));
        if let Some(line) = self.line {
            pgrx::log!("{line}");
        }
    }
}
