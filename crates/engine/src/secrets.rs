//! Secrets in rows: sealed values, and the rotation that endpoints and sources have in common.

use std::ops::Deref;
use std::time::Duration;

use angarium_core::error::{Error, Result};
use angarium_core::keyring::{Keyring, Purpose};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::host::Host;
use crate::time::Time;

/// Each one costs a signature on every request.
const MAX_RETIRED: usize = 32;

const MAX_GRACE_SECONDS: f64 = 100.0 * 365.25 * 86_400.0;

/// A `bytea` column that [`Keyring::seal`] has made.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Sealed(Vec<u8>);

impl Sealed {
    pub fn new(host: &impl Host, row: Uuid, purpose: Purpose, plain: &str) -> Result<Self> {
        host.keys_for_storing()?.seal(row, purpose, plain).map(Self)
    }

    pub fn open(&self, host: &impl Host, row: Uuid, purpose: Purpose) -> Result<String> {
        host.keys()?.open(row, purpose, self)
    }

    /// Moves it to the key that seals now.
    pub fn reseal(&mut self, keys: &Keyring, row: Uuid, purpose: Purpose) -> Result<()> {
        self.0 = keys.seal(row, purpose, &keys.open(row, purpose, self)?)?;
        Ok(())
    }
}

impl Deref for Sealed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// As text that Postgres reads as `bytea`.
impl Serialize for Sealed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("\\x{}", hex::encode(&self.0)))
    }
}

impl<'de> Deserialize<'de> for Sealed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(bytes.to_vec()))
    }
}

/// The rotated secrets of a row, newest first, with the time until which each stays valid.
pub struct Retired<'a> {
    pub secrets: &'a mut Vec<Sealed>,
    pub until: &'a mut Vec<Time>,
}

impl Retired<'_> {
    /// Adds the secret that was current, and drops those that have expired. With a grace of zero it drops all.
    pub fn add(self, host: &impl Host, current: Option<Sealed>, grace_seconds: Option<f64>) -> Result<()> {
        let grace = match grace_seconds {
            None => host.settings().signing_secret_grace_period,
            Some(seconds @ 0.0..=MAX_GRACE_SECONDS) => Duration::from_secs_f64(seconds),
            Some(_) => {
                let hint = "To drop the older secrets at once, pass grace => '0'.";
                return Err(Error::invalid("grace must be between 0 and 100 years", hint));
            }
        };
        let now = Time::now();
        let older = self.secrets.drain(..).zip(self.until.drain(..));
        let all = current.map(|secret| (secret, now + grace)).into_iter().chain(older);
        (*self.secrets, *self.until) = all.filter(|&(_, until)| until > now && !grace.is_zero()).unzip();
        if self.secrets.len() > MAX_RETIRED {
            return Err(Error::over_limit(
                format!("at most {MAX_RETIRED} rotated secrets can be in their grace window"),
                "Wait for one to expire, or drop them with grace => '0'.",
            ));
        }
        Ok(())
    }
}
