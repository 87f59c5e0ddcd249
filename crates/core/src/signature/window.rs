//! Why a request does not verify, and the replay window that every scheme shares.

use std::time::Duration;

use jiff::Timestamp;
use strum::{EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Rejection {
    ReplayTimestampInvalid,
    ReplayWindow {
        /// Seconds by which the timestamp is in the past.
        skew: i64,
        /// The unit that would have fitted, if a pinned one did not.
        suggested_unit: Option<Unit>,
    },
    SignatureMissing,
    SignatureMismatch,
    CredentialsMissing,
    CredentialsMismatch,
    SecretMissing,
    UrlMissing,
}

/// An `angarium.verdict`.
pub struct Verdict {
    pub ok: bool,
    pub reason: Option<String>,
    pub skew: Option<i64>,
    pub suggested_unit: Option<String>,
}

impl From<Result<(), Rejection>> for Verdict {
    fn from(result: Result<(), Rejection>) -> Self {
        let (skew, unit) = match result {
            Err(Rejection::ReplayWindow { skew, suggested_unit }) => (Some(skew), suggested_unit),
            _ => (None, None),
        };
        let reason = result.err().map(|why| <&str>::from(why).to_owned());
        Self { ok: result.is_ok(), reason, skew, suggested_unit: unit.map(|unit| unit.to_string()) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, VariantNames, strum::Display)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Unit {
    #[default]
    Auto,
    Seconds,
    #[strum(to_string = "ms", serialize = "milliseconds")]
    Ms,
    Microseconds,
}

impl Unit {
    fn seconds(self, count: i64) -> i64 {
        match self {
            Self::Seconds => count,
            Self::Ms => count / 1000,
            Self::Microseconds => count / 1_000_000,
            Self::Auto if count < 100_000_000_000 => Self::Seconds.seconds(count),
            Self::Auto if count < 100_000_000_000_000 => Self::Ms.seconds(count),
            Self::Auto => Self::Microseconds.seconds(count),
        }
    }

    /// The time as a sender that uses this unit would write it.
    pub fn stamp(self, time: Timestamp) -> i64 {
        match self {
            Self::Auto | Self::Seconds => time.as_second(),
            Self::Ms => time.as_millisecond(),
            Self::Microseconds => time.as_microsecond(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub now: Timestamp,
    pub tolerance: Duration,
}

impl Window {
    pub const USUAL_TOLERANCE: Duration = Duration::from_secs(300);

    /// The timestamp is digits only. The window is inclusive, in both directions.
    pub fn check(self, timestamp: &str, unit: Unit) -> Result<(), Rejection> {
        let count = Some(timestamp.trim())
            .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
            .and_then(|digits| digits.parse::<i64>().ok())
            .ok_or(Rejection::ReplayTimestampInvalid)?;
        let skew = |unit: Unit| self.now.as_second().saturating_sub(unit.seconds(count));
        let fits = |unit: &Unit| skew(*unit).unsigned_abs() <= self.tolerance.as_secs();
        if fits(&unit) {
            return Ok(());
        }
        let others = [Unit::Seconds, Unit::Ms, Unit::Microseconds].into_iter().filter(|_| unit != Unit::Auto);
        Err(Rejection::ReplayWindow { skew: skew(unit), suggested_unit: others.into_iter().find(fits) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn window(now: i64) -> Window {
        Window { now: Timestamp::from_second(now).unwrap(), tolerance: Window::USUAL_TOLERANCE }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn the_unit_is_inferred_and_a_wrong_one_is_named(
            now in 1_000_000_000..4_000_000_000i64,
            skew in -600..600i64,
            unit in prop::sample::select(vec![Unit::Seconds, Unit::Ms, Unit::Microseconds]),
        ) {
            let stamp = unit.stamp(Timestamp::from_second(now - skew).unwrap()).to_string();
            let late = Rejection::ReplayWindow { skew, suggested_unit: None };
            let expected = if skew.abs() <= 300 { Ok(()) } else { Err(late) };
            prop_assert_eq!(window(now).check(&stamp, Unit::Auto), expected);
            prop_assert_eq!(window(now).check(&stamp, unit), expected);

            let wrong = if unit == Unit::Ms { Unit::Seconds } else { Unit::Ms };
            let Err(Rejection::ReplayWindow { suggested_unit, .. }) = window(now).check(&stamp, wrong) else { panic!() };
            prop_assert_eq!(suggested_unit, expected.ok().map(|()| unit));
        }

        #[test]
        fn only_digits_are_a_timestamp(text in "[0-9]{0,22}|[-+0-9.e x]{0,12}") {
            let is_number = text.trim().parse::<u64>().is_ok_and(|n| n <= i64::MAX as u64) && !text.contains('+');
            prop_assert_eq!(window(0).check(&text, Unit::Auto) != Err(Rejection::ReplayTimestampInvalid), is_number);
        }
    }
}
