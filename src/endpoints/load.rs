//! Reading endpoints for sending, with their secrets opened and the settings applied.

use std::sync::Arc;
use std::time::Duration;

use angarium_core::destination::Destination;
use angarium_core::envelope::Envelope;
use angarium_core::headers::{self, Source};
use angarium_core::keyring::{Keyring, Purpose};
use angarium_core::oauth::Credentials;
use angarium_core::refusal::Refusal;
use angarium_core::retry::RetryPolicy;
use angarium_core::schedule::Terms;
use angarium_core::signature::{Scheme, Signer};
use angarium_core::{IpNet, text};
use angarium_http::Identity;
use angarium_http::request::{self, PoolKey, Site, Target, TokenRequest};
use rustc_hash::FxHashMap;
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
    pub terms: Terms,
    pub envelope: Envelope,
    pub retry: Arc<RetryPolicy>,
    /// Whether a user's function has to be asked before each attempt.
    pub has_hooks: bool,
    /// Fails with `Kind::Unavailable` while its key is missing, and otherwise when the settings
    /// no longer allow its URL.
    pub target: Result<Arc<Target>, Refusal>,
}

/// One endpoint for each id, in their order.
pub fn load(spi: &Spi, ids: &[Uuid], settings: &Settings, keys: Result<&Keyring, &Refusal>) -> Vec<Endpoint> {
    let mut rows: FxHashMap<Uuid, Row<'_>> =
        spi.run(&LOAD, &[spi.array(ids)]).map(|mut row| (row.get(), row)).collect();
    let read = |&id| rows.remove(&id).map_or_else(|| deleted(settings), |row| read(id, row, settings, keys));
    ids.iter().map(read).collect()
}

fn deleted(settings: &Settings) -> Endpoint {
    Endpoint {
        status: Status::Deleted,
        terms: Terms {
            concurrency: settings.endpoint_concurrency,
            interval: None,
            claims_ahead: true,
            is_off: true,
        },
        envelope: Envelope::default(),
        retry: settings.retry.clone().into(),
        has_hooks: false,
        target: Err(Refusal::invalid("endpoint is deleted", "Create a new endpoint.")),
    }
}

fn read(id: Uuid, mut row: Row<'_>, settings: &Settings, keys: Result<&Keyring, &Refusal>) -> Endpoint {
    let status = stored(row.get()).unwrap_or(Status::Paused);
    let concurrency = row.get::<Option<i32>>().map_or(settings.endpoint_concurrency, |cap| cap as usize);
    let interval = row.get::<Option<f64>>().and_then(|rate| Duration::try_from_secs_f64(rate.recip()).ok());
    let envelope = stored(row.get()).unwrap_or_default();
    let retry = RetryPolicy {
        schedule: stored(row.get()).unwrap_or_else(|| settings.retry.schedule.clone()),
        retry_on: stored(row.get()).unwrap_or_default(),
        ..settings.retry
    };
    let has_hooks: bool = row.get();
    let is_off = !matches!(status, Status::Enabled | Status::Paused);
    // What a hook gives is for one attempt, at once, so its delivery needs a slot of its own.
    let terms = Terms { concurrency, interval, claims_ahead: !has_hooks, is_off };
    let target = keys.map_err(Refusal::clone).and_then(|keys| target(id, row, interval, settings, keys));
    Endpoint { status, terms, envelope, retry: retry.into(), has_hooks, target: target.map(Arc::new) }
}

/// A column that was checked when it was written.
fn stored<T: std::str::FromStr>(column: Option<&str>) -> Option<T> {
    column?.parse().ok()
}

fn target(
    id: Uuid,
    mut row: Row<'_>,
    interval: Option<Duration>,
    settings: &Settings,
    keys: &Keyring,
) -> Result<Target, Refusal> {
    let signer = signer(id, &mut row, keys)?;
    let mut open =
        |purpose| row.get::<Option<&[u8]>>().map(|sealed| keys.open(id, purpose, sealed)).transpose();
    let basic_auth = open(Purpose::Credentials)?;
    let custom = open(Purpose::Headers)?.map(|json| headers::parse(&json, Source::User)).transpose()?;
    let identity = open(Purpose::Certificate)?.map(|pem| Identity::new(&pem));
    let oauth = open(Purpose::Oauth)?.map(|json| json.parse::<Credentials>()).transpose()?;
    let destination = Destination::parse(row.get())?;
    let (allow_private_network, networks) = (row.get(), row.get());
    let [open_timeout, http_timeout] = [settings.open_timeout, settings.http_timeout].map(|usual| {
        let own = row.get::<Option<f64>>().and_then(|own| Duration::try_from_secs_f64(own).ok());
        own.unwrap_or(usual).min(settings.longest_timeout)
    });
    let site = |destination: Destination| {
        let policy =
            destination.policy(&settings.url_rules, allow_private_network, parse_networks(networks))?;
        let pool_key = PoolKey::new(&destination, identity.as_ref());
        Ok(Site { destination, policy, identity: identity.clone(), pool_key, open_timeout, http_timeout })
    };
    let token_request = |oauth: Credentials| {
        TokenRequest::new(id, site(oauth.token_url.clone())?, oauth, &settings.user_agent).map(Box::new)
    };
    Ok(Target {
        headers: request::fixed_headers(
            &destination,
            &settings.user_agent,
            basic_auth.as_deref(),
            custom.unwrap_or_default(),
        )?,
        site: site(destination)?,
        signer,
        oauth: oauth.map(token_request).transpose()?,
        interval,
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
