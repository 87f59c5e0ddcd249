//! Counters and log lines for attempts. Neither holds a URL, a header or a body.

use std::time::Duration;

use angarium_core::attempt::{Attempt, Outcome};
use angarium_core::retry::FinalState;

use super::update::Update;
use crate::host::{Host, Log};
use crate::settings::LogAttempts;

/// Made while an attempt is recorded, and published once that has committed.
pub struct Observation {
    outcome: Outcome,
    duration: Option<Duration>,
    final_state: Option<FinalState>,
    log_line: Option<String>,
}

impl Observation {
    pub fn of(update: &Update<'_>, log: LogAttempts) -> Option<Self> {
        let attempt = update.attempt?;
        let outcome = attempt.outcome();
        let is_logged =
            log == LogAttempts::All || log == LogAttempts::Failures && outcome != Outcome::Delivered;
        let log_line = is_logged.then(|| log_line(update, attempt));
        Some(Self { outcome, duration: attempt.duration, final_state: update.final_state(), log_line })
    }

    pub fn publish(self, host: &impl Host) {
        let metrics = host.metrics();
        metrics.count_attempts(self.outcome, 1);
        if let Some(took) = self.duration {
            metrics.count_duration(took);
        }
        if let Some(state) = self.final_state {
            metrics.count_finished(state);
        }
        if let Some(line) = self.log_line {
            host.log(Log::Info(line));
        }
    }
}

fn log_line(Update { claim, row, .. }: &Update<'_>, attempt: &Attempt) -> String {
    let mut line = format!(
        "angarium attempt: delivery={} endpoint={} event={:?} attempt={} outcome={} forced={}",
        claim.delivery,
        claim.grant.endpoint,
        row.event,
        row.attempt_count,
        <&str>::from(attempt.outcome()),
        row.forced,
    );
    line.extend(attempt.response().map(|response| format!(" code={}", response.status)));
    line.extend(attempt.duration.map(|took| format!(" duration={:.6}", took.as_secs_f64())));
    line.extend(attempt.error().map(|error| format!(" error={error:?}")));
    line
}
