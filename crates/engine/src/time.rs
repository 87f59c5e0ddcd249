//! Times as Postgres keeps them.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// A `timestamptz`: microseconds since the year 2000 began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// `-infinity`.
    pub const EARLIEST: Self = Self(i64::MIN);
    /// `infinity`.
    pub const LATEST: Self = Self(i64::MAX);
    const UNIX_OFFSET: i64 = 946_684_800_000_000;

    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// Zero if `self` is not ahead of `earlier`.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond() - Self::UNIX_OFFSET)
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        let beyond = if time.0 < 0 { Self::MIN } else { Self::MAX };
        Self::from_microsecond(time.0.saturating_add(Time::UNIX_OFFSET)).unwrap_or(beyond)
    }
}

/// As text that Postgres reads back to the microsecond.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Timestamp::from(*self))
    }
}
