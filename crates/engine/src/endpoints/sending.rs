//! An endpoint as the sender needs it, with its secrets opened and the settings applied.

use std::sync::Arc;
use std::time::Duration;

use angarium_core::destination::{Destination, UrlRules};
use angarium_core::envelope::Envelope;
use angarium_core::error::{Error, Result, SqlState};
use angarium_core::headers::{self, Source};
use angarium_core::keyring::{Keyring, Purpose};
use angarium_core::oauth::Credentials;
use angarium_core::retry::RetryPolicy;
use angarium_core::schedule::Terms;
use angarium_core::signature::Signer;
use angarium_http::Identity;
use angarium_http::request::{self, PoolKey, Site, Target, TokenRequest};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::stored::{Status, StoredEndpoint};
use crate::database::{Row, Transaction, array};
use crate::host::Host;
use crate::secrets::Sealed;
use crate::settings::Settings;
use crate::time::Time;
use crate::{args, queries};

queries!("queries.sql": LOAD_FOR_SENDING);

pub struct Endpoint {
    pub status: Status,
    pub terms: Terms,
    pub envelope: Envelope,
    pub retry: Arc<RetryPolicy>,
    /// Whether a user's function has to be asked before each attempt.
    pub has_hooks: bool,
    /// Fails while its key is missing, and when the settings no longer allow its URL.
    pub target: Result<Arc<Target>>,
}

/// Gives an endpoint for each id, also for one that has no row.
pub fn load_for_sending(
    tx: &impl Transaction,
    ids: &[Uuid],
    keys: &Result<Keyring>,
) -> Result<FxHashMap<Uuid, Endpoint>> {
    let settings = tx.host().settings();
    let rules = settings.network()?.url_rules;
    let mut endpoints = FxHashMap::default();
    tx.run(&LOAD_FOR_SENDING, args![array(ids.iter().copied())], |row| {
        let stored: StoredEndpoint = row.read()?;
        let target =
            keys.as_ref().map_err(Error::clone).and_then(|keys| target(&stored, &settings, &rules, keys));
        endpoints.insert(stored.id, Endpoint::new(&stored, &settings, row.get("has_url_predicate")?, target));
        Ok(())
    })?;
    for &id in ids {
        endpoints.entry(id).or_insert_with(|| {
            let deleted = StoredEndpoint { status: Status::Deleted, ..StoredEndpoint::default() };
            Endpoint::new(
                &deleted,
                &settings,
                false,
                Err(Error::invalid("endpoint is deleted", "Create a new one.")),
            )
        });
    }
    Ok(endpoints)
}

impl Endpoint {
    fn new(
        stored: &StoredEndpoint,
        settings: &Settings,
        has_url_predicate: bool,
        target: Result<Target>,
    ) -> Self {
        let has_hooks = has_url_predicate || stored.signer.is_some() || stored.header_source.is_some();
        let mut retry = RetryPolicy { retry_on: stored.retry_on, ..settings.retry_policy() };
        if let Some(Ok(own)) = stored.retry_schedule.as_deref().map(str::parse) {
            retry.schedule = own;
        }
        let terms = Terms {
            concurrency: stored.max_concurrency.map_or(settings.endpoint_concurrency, |cap| cap as usize),
            interval: request_interval(stored),
            // What a hook gives is for one attempt, at once, so its delivery needs a request slot of its own.
            claims_ahead: !has_hooks,
            is_off: !matches!(stored.status, Status::Enabled | Status::Paused),
        };
        let (status, envelope) = (stored.status, stored.envelope);
        Self { status, terms, envelope, retry: retry.into(), has_hooks, target: target.map(Arc::new) }
    }

    /// Why its secrets cannot be opened, if that is what it waits for.
    pub fn missing_key(&self) -> Option<&Error> {
        self.target.as_ref().err().filter(|why| why.state == SqlState::NOT_READY)
    }
}

fn request_interval(stored: &StoredEndpoint) -> Option<Duration> {
    Duration::try_from_secs_f64(stored.rate_limit?.recip()).ok()
}

pub fn target(
    stored: &StoredEndpoint,
    settings: &Settings,
    rules: &UrlRules,
    keys: &Keyring,
) -> Result<Target> {
    let signer = signer(stored, keys)?;
    let open = |purpose, sealed: &Option<Sealed>| {
        sealed.as_ref().map(|sealed| keys.open(stored.id, purpose, sealed)).transpose()
    };
    let basic_auth = open(Purpose::Credentials, &stored.sealed_credentials)?;
    let custom = open(Purpose::Headers, &stored.sealed_headers)?
        .map(|json| headers::parse(&json, Source::User))
        .transpose()?;
    let identity = open(Purpose::Certificate, &stored.sealed_certificate)?.map(|pem| Identity::new(&pem));
    let oauth =
        open(Purpose::Oauth, &stored.sealed_oauth)?.map(|json| json.parse::<Credentials>()).transpose()?;

    let timeout = |own: Option<f64>, usual| {
        settings
            .cap_timeout(own.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(usual))
    };
    let site = |destination: Destination| {
        Ok(Site {
            policy: stored.address_policy(&destination, rules)?,
            pool_key: PoolKey::new(&destination, identity.as_ref()),
            destination,
            identity: identity.clone(),
            open_timeout: timeout(stored.open_timeout, settings.open_timeout),
            http_timeout: timeout(stored.http_timeout, settings.http_timeout),
        })
    };
    let token_request = |oauth: Credentials| {
        TokenRequest::new(stored.id, site(oauth.token_url.clone())?, oauth, &settings.user_agent)
            .map(Box::new)
    };
    let destination = Destination::parse(&stored.url)?;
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
        interval: request_interval(stored),
    })
}

/// None if a user's function signs.
fn signer(stored: &StoredEndpoint, keys: &Keyring) -> Result<Option<Signer>> {
    // It is opened for a user's signer too, so that its deliveries also wait for a missing key.
    let secret = keys.open(stored.id, Purpose::Secret, &stored.sealed_secret)?;
    if stored.signer.is_some() {
        return Ok(None);
    }
    let mut signer = stored.scheme()?.signer(&secret)?;
    for (sealed, &until) in stored.retired_secrets.iter().zip(&stored.retired_until) {
        if until > Time::now() {
            signer.add_retired(&keys.open(stored.id, Purpose::Secret, sealed)?, until.into());
        }
    }
    Ok(Some(signer))
}
