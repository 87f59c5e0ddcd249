//! What follows an attempt.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::attempt::{Attempt, Outcome};
use crate::error::Error;
use crate::{duration, text};

const MAX_RETRIES: usize = 1000;

/// No wait is longer, whatever a receiver asks for, so a due time always fits a timestamp.
const MAX_DELAY: Duration = Duration::from_secs(366 * 24 * 3600);

/// The waits between attempts. Its length is the number of retries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule(Arc<[Duration]>);

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Deserialize,
    serde::Serialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RetryOn {
    #[default]
    All,
    /// Only 408, 425, 429, 5xx and transport errors.
    Transient,
}

#[derive(Clone, Debug)]
pub struct RetryPolicy {
    pub schedule: Schedule,
    pub retry_on: RetryOn,
    /// The largest fraction of a wait that is added to it.
    pub jitter: f64,
    /// The longest `Retry-After` that is honoured. Zero ignores the header.
    pub max_retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum FinalState {
    Succeeded,
    Exhausted,
    Blocked,
    Gone,
    Canceled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Finish(FinalState),
    RetryIn(Duration),
}

impl RetryPolicy {
    /// Decides with a random jitter. `earlier` counts the attempts before this one.
    pub fn decide(&self, attempt: &Attempt, earlier: usize) -> Next {
        self.decide_with(attempt, earlier, fastrand::f64())
    }

    fn decide_with(&self, attempt: &Attempt, earlier: usize, chance: f64) -> Next {
        let backoff = match (attempt.outcome(), self.schedule.backoff_with(earlier, self.jitter, chance)) {
            (Outcome::Delivered, _) => return Next::Finish(FinalState::Succeeded),
            (Outcome::Gone, _) => return Next::Finish(FinalState::Gone),
            (Outcome::Blocked, _) => return Next::Finish(FinalState::Blocked),
            (Outcome::Canceled, _) => return Next::Finish(FinalState::Canceled),
            (_, Some(backoff)) if self.retries(attempt) => backoff,
            _ => return Next::Finish(FinalState::Exhausted),
        };
        let asked = attempt
            .response()
            .and_then(|response| response.retry_after.as_deref())
            .and_then(|header| parse_retry_after(header, attempt.ended_at))
            .map_or(Duration::ZERO, |asked| asked.min(self.max_retry_after).min(MAX_DELAY));
        Next::RetryIn(backoff.max(asked))
    }

    fn retries(&self, attempt: &Attempt) -> bool {
        let status = attempt.response().map(|response| response.status);
        self.retry_on == RetryOn::All || matches!(status, None | Some(408 | 425 | 429 | 500..=599))
    }
}

fn parse_retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let header = header.trim();
    if !header.is_empty() && header.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(header.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    let date = Timestamp::try_from(httpdate::parse_http_date(header).ok()?).ok()?;
    date.duration_since(now).try_into().ok()
}

impl Schedule {
    /// The wait after an attempt that had `earlier` before it, made longer at random by up to the
    /// fraction `jitter`. None when the schedule has run out.
    pub fn backoff(&self, earlier: usize, jitter: f64) -> Option<Duration> {
        self.backoff_with(earlier, jitter, fastrand::f64())
    }

    fn backoff_with(&self, earlier: usize, jitter: f64, chance: f64) -> Option<Duration> {
        Some(self.0.get(earlier)?.mul_f64(1.0 + jitter * chance))
    }
}

impl FromStr for Schedule {
    type Err = Error;

    /// Reads `5s, 5min, 2h`, also in the braces of an array. An empty list means no retries.
    fn from_str(input: &str) -> Result<Self, Error> {
        let list = text::trim(input);
        let list = list.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(list);
        if list.trim().is_empty() {
            return Ok(Self::default());
        }
        if list.split(',').nth(MAX_RETRIES).is_some() {
            return Err(Error::over_limit(
                format!("retry schedule has more than {MAX_RETRIES} waits"),
                "Use fewer, longer waits.",
            ));
        }
        list.split(',').map(parse_wait).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_wait(input: &str) -> Result<Duration, Error> {
    let wait = input.trim().trim_matches('"').to_lowercase();
    text::check_length("wait in a retry schedule", &wait, 64)?;
    match duration::parse(&wait) {
        Some(wait) if wait <= MAX_DELAY => Ok(wait),
        _ => Err(Error::invalid(
            format!("retry schedule has an invalid wait {wait:?}"),
            "List waits of up to a year, each with a unit (ms, s, min, h, d), as in '5s,5min,2h'.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::attempt::{Failure, Response};

    fn policy() -> RetryPolicy {
        RetryPolicy {
            schedule: "10s,2h".parse().unwrap(),
            retry_on: RetryOn::All,
            jitter: 0.5,
            max_retry_after: Duration::from_secs(3600),
        }
    }

    fn answered(status: u16, retry_after: &str) -> Attempt {
        let response = Response { status, retry_after: Some(retry_after.into()), ..Response::default() };
        Attempt { ended_at: "2026-07-04T12:00:00Z".parse().unwrap(), duration: None, result: Ok(response) }
    }

    fn retry_in(seconds: u64) -> Next {
        Next::RetryIn(Duration::from_secs(seconds))
    }

    #[test]
    fn the_status_decides() {
        let decide = |status| policy().decide_with(&answered(status, ""), 0, 0.0);
        assert_eq!(decide(204), Next::Finish(FinalState::Succeeded));
        assert_eq!(decide(410), Next::Finish(FinalState::Gone));
        for status in [101, 301, 400, 404, 429, 500, 999] {
            assert_eq!(decide(status), retry_in(10), "{status}");
        }
    }

    #[test]
    fn the_schedule_runs_out() {
        assert_eq!(policy().decide_with(&answered(500, ""), 1, 0.0), retry_in(7200));
        assert_eq!(policy().decide(&answered(500, ""), 2), Next::Finish(FinalState::Exhausted));
    }

    #[test]
    fn retry_after_only_delays_and_is_capped() {
        for (header, seconds) in [
            ("1", 10),
            (" 60 ", 60),
            ("99999999999999999999999", 3600),
            ("Sat, 04 Jul 2026 12:02:00 GMT", 120),
            ("Sat, 04 Jul 2026 11:00:00 GMT", 10),
            ("-60", 10),
            ("+60", 10),
            ("60.5", 10),
            ("soon", 10),
        ] {
            assert_eq!(policy().decide_with(&answered(503, header), 0, 0.0), retry_in(seconds), "{header}");
        }
    }

    #[test]
    fn transient_gives_up_on_other_statuses() {
        let policy = RetryPolicy { retry_on: RetryOn::Transient, ..policy() };
        for status in [408, 425, 429, 500, 599] {
            assert_eq!(policy.decide_with(&answered(status, ""), 0, 0.0), retry_in(10));
        }
        for status in [302, 400, 401, 404, 422] {
            assert_eq!(policy.decide(&answered(status, ""), 0), Next::Finish(FinalState::Exhausted));
        }
        let refused = Attempt::not_dialled(Failure::Transport(String::new()));
        assert_eq!(policy.decide_with(&refused, 0, 0.0), retry_in(10));
    }

    #[test]
    fn a_schedule_reads_as_people_type_it() {
        let plain: Schedule = "500ms,90s,5min,24h".parse().unwrap();
        for typed in [" 500 MS, 1.5min ,5M,1d\n", "{0.5s,1min30s,\"5 minutes\",1 day}"] {
            assert_eq!(typed.parse(), Ok(plain.clone()), "{typed}");
        }
        assert_eq!(" ".parse(), Ok(Schedule::default()));
        for unclear in ["5", "5s,,1h", "-5s", "5s 10s", "5 parsecs", "400d"] {
            assert!(unclear.parse::<Schedule>().is_err(), "{unclear}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_wait_is_never_early_nor_past_its_bounds(header in "[0-9]{0,25}|.{0,30}", chance in 0.0..1.0) {
            let uncapped = RetryPolicy { max_retry_after: Duration::MAX, ..policy() };
            for (policy, longest) in [(policy(), Duration::from_secs(3600)), (uncapped, MAX_DELAY)] {
                let next = policy.decide_with(&answered(500, &header), 0, chance);
                let bounds = Duration::from_secs(10)..=longest;
                prop_assert!(matches!(next, Next::RetryIn(wait) if bounds.contains(&wait)));
            }
        }

        #[test]
        fn any_schedule_is_bounded_or_refused(input in "([0-9.]{0,22} ?(ms|s|min|h|d|y|é)?,?){0,3}") {
            if let Ok(schedule) = input.parse::<Schedule>() {
                prop_assert!(schedule.0.iter().all(|&wait| wait <= MAX_DELAY));
            }
        }
    }
}
