//! Reading endpoints for sending, with their secrets opened and the settings applied.

use std::sync::Arc;
use std::time::Duration;

use angarium_core::destination::Destination;
use angarium_core::envelope::Envelope;
use angarium_core::headers::{self, Source};
use angarium_core::keyring::{Keyring, Purpose};
use angarium_core::refusal::Refusal;
use angarium_core::request::{self, Target};
use angarium_core::retry::RetryPolicy;
use angarium_core::signature::{Scheme, Signer};
use angarium_core::{IpNet, text};
use uuid::Uuid;

use crate::pg::datum::Time;
use crate::pg::spi::{Row, Spi, statement};
use crate::settings::Settings;

statement!(LOAD = "load.sql");

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Unverified,
    Enabled,
    Paused,
    Disabled,
    Gone,
    Deleted,
}

pub struct Endpoint {
    pub status: Status,
    pub concurrency: usize,
    pub envelope: Envelope,
    pub retry: Arc<RetryPolicy>,
    /// Whether a user's function has to be asked before each attempt.
    pub has_hooks: bool,
    /// Fails with `Kind::Unavailable` while its key is missing, and otherwise when the settings
    /// no longer allow its URL.
    pub target: Result<Arc<Target>, Refusal>,
}

/// One endpoint for each id and owner, in their order.
pub fn load(
    spi: &Spi,
    wanted: &[(Uuid, &str)],
    settings: &Settings,
    keys: Result<&Keyring, &Refusal>,
) -> Vec<Endpoint> {
    let args = [spi.array(wanted.iter().map(|(id, _)| id)), spi.array(wanted.iter().map(|(_, owner)| owner))];
    let read = |(mut row, &(id, _)): (Row<'_>, &(Uuid, &str))| {
        let status = choice(row.get()).unwrap_or(Status::Deleted);
        let concurrency = row.get::<Option<i32>>().map_or(settings.endpoint_concurrency, |cap| cap as usize);
        let envelope = choice(row.get()).unwrap_or_default();
        let retry = RetryPolicy {
            schedule: choice(row.get()).unwrap_or_else(|| settings.retry.schedule.clone()),
            retry_on: choice(row.get()).unwrap_or_default(),
            ..settings.retry
        };
        let has_hooks = row.get();
        let target = match status {
            Status::Deleted => Err(Refusal::invalid("endpoint is deleted", "Create a new endpoint.")),
            _ => keys.map_err(Refusal::clone).and_then(|keys| target(id, row, settings, keys)),
        };
        Endpoint {
            status,
            concurrency,
            envelope,
            retry: Arc::new(retry),
            has_hooks,
            target: target.map(Arc::new),
        }
    };
    spi.run(&LOAD, &args).zip(wanted).map(read).collect()
}

/// A column that was checked when it was written.
fn choice<T: std::str::FromStr>(column: Option<&str>) -> Option<T> {
    column?.parse().ok()
}

fn target(id: Uuid, mut row: Row<'_>, settings: &Settings, keys: &Keyring) -> Result<Target, Refusal> {
    let signer = signer(id, &mut row, keys)?;
    let mut open =
        |purpose| row.get::<Option<&[u8]>>().map(|sealed| keys.open(id, purpose, sealed)).transpose();
    let basic_auth = open(Purpose::Credentials)?;
    let custom = open(Purpose::Headers)?.map(|json| headers::parse(&json, Source::User)).transpose()?;
    let destination = Destination::parse(row.get())?;
    let timeout = |own: Option<f64>, usual| {
        own.and_then(|own| Duration::try_from_secs_f64(own).ok())
            .unwrap_or(usual)
            .min(settings.longest_timeout)
    };
    Ok(Target {
        policy: destination.policy(&settings.url_rules, row.get(), parse_networks(row.get()))?,
        headers: request::fixed_headers(
            &destination,
            &settings.user_agent,
            basic_auth.as_deref(),
            custom.unwrap_or_default(),
        )?,
        destination,
        signer,
        open_timeout: timeout(row.get(), settings.open_timeout),
        http_timeout: timeout(row.get(), settings.http_timeout),
    })
}

fn signer(id: Uuid, row: &mut Row<'_>, keys: &Keyring) -> Result<Option<Signer>, Refusal> {
    let (is_built_in, scheme): (bool, Option<&str>) = (row.get(), row.get());
    // Opened for a user's signer too, so that its deliveries also wait for a missing key.
    let secret = keys.open(id, Purpose::Secret, row.get())?;
    let (retired, until): (Vec<&[u8]>, Vec<Time>) = (row.get(), row.get());
    if !is_built_in {
        return Ok(None);
    }
    let mut signer = scheme.map_or(Ok(Scheme::Standard), str::parse)?.signer(&secret)?;
    for (sealed, until) in retired.into_iter().zip(until).filter(|&(_, until)| until > Time::now()) {
        signer.add_retired(&keys.open(id, Purpose::Secret, sealed)?, until.into());
    }
    Ok(Some(signer))
}

pub(super) fn parse_networks(cidrs: &str) -> Vec<IpNet> {
    text::list(cidrs).map(|cidr| cidr.parse().expect("Postgres prints a valid CIDR")).collect()
}
