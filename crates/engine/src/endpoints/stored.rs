//! An endpoint's row. The struct is the one list of its columns, for reading and for writing.

use angarium_core::address::AddressPolicy;
use angarium_core::destination::{Destination, UrlRules};
use angarium_core::envelope::Envelope;
use angarium_core::error::{Error, Result};
use angarium_core::keyring::Purpose;
use angarium_core::retry::RetryOn;
use angarium_core::signature::Scheme;
use angarium_core::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::{Function, Transaction, table};
use crate::secrets::Sealed;
use crate::time::Time;
use crate::{args, queries};

queries!("queries.sql": FIND_ENDPOINT, LOCK_ENDPOINT, SET_FILTER, NOTE_CHANGE);

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[schemars(inline)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Unverified,
    #[default]
    Enabled,
    Paused,
    Disabled,
    Gone,
    /// No row has this. It is the status of an endpoint whose deliveries have outlived it.
    #[schemars(skip)]
    Deleted,
}

impl Status {
    /// One that an endpoint can be created with.
    pub fn parse_initial(given: &str) -> Result<Self> {
        let name = text::one_of("status", given, &["enabled", "unverified", "paused"])?;
        Ok(name.parse().expect("each of those is a status"))
    }
}

/// `sql/endpoints/tables.sql` says what each column means.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct StoredEndpoint {
    pub id: Uuid,
    pub owner: String,
    pub name: Option<String>,
    pub url: String,
    pub status: Status,
    pub one_off: bool,
    pub subscribed_events: Vec<String>,
    /// Postgres misprints some paths, so this is written only when it has changed, by `save_filter`.
    #[serde(skip_serializing)]
    pub filter: Option<String>,
    #[serde(skip_serializing)]
    pub filter_selects: Option<bool>,
    pub allow_private_network: bool,
    pub allowed_networks: Vec<String>,
    pub envelope: Envelope,
    pub retry_on: RetryOn,
    pub retry_schedule: Option<String>,
    pub max_concurrency: Option<i32>,
    pub rate_limit: Option<f64>,
    /// Both in seconds.
    pub open_timeout: Option<f64>,
    pub http_timeout: Option<f64>,
    pub signing: Option<serde_json::Value>,
    pub signer: Option<Function>,
    pub header_source: Option<Function>,
    pub sealed_secret: Sealed,
    pub public_key: Option<String>,
    pub retired_secrets: Vec<Sealed>,
    pub retired_until: Vec<Time>,
    pub sealed_credentials: Option<Sealed>,
    pub sealed_headers: Option<Sealed>,
    pub sealed_certificate: Option<Sealed>,
    pub sealed_oauth: Option<Sealed>,
    pub token_url: Option<String>,
    pub consecutive_failures: i32,
    pub status_changed_at: Option<Time>,
    pub created_at: Time,
    pub updated_at: Time,
    pub left_unverified: Option<bool>,
}

impl StoredEndpoint {
    pub fn find(tx: &impl Transaction, id: Uuid) -> Result<Self> {
        FIND_ENDPOINT.row(tx, args![id])
    }

    pub fn lock(tx: &impl Transaction, id: Uuid) -> Result<Self> {
        LOCK_ENDPOINT.row(tx, args![id])
    }

    pub(super) fn insert(&self, tx: &impl Transaction) -> Result<()> {
        table::insert_row(tx, "endpoints", self)?;
        if self.filter.is_some() { self.save_filter(tx) } else { Ok(()) }
    }

    pub(super) fn save_filter(&self, tx: &impl Transaction) -> Result<()> {
        let args = args![self.id, &self.owner, self.filter.as_ref(), self.filter_selects, Time::now()];
        SET_FILTER.execute(tx, args)
    }

    /// For a row that the caller has locked. The delivery worker then reads it again.
    pub(crate) fn save(&self, tx: &impl Transaction) -> Result<()> {
        table::replace_row(tx, "endpoints", &["id", "owner"], self)?;
        NOTE_CHANGE.execute(tx, args![self.id, &self.owner])
    }

    pub(crate) fn sealed_values(&mut self) -> impl Iterator<Item = (Purpose, &mut Sealed)> {
        let secrets = std::iter::once(&mut self.sealed_secret).chain(&mut self.retired_secrets);
        let optional = [
            (Purpose::Credentials, &mut self.sealed_credentials),
            (Purpose::Headers, &mut self.sealed_headers),
            (Purpose::Certificate, &mut self.sealed_certificate),
            (Purpose::Oauth, &mut self.sealed_oauth),
        ];
        let others = optional.into_iter().filter_map(|(purpose, sealed)| Some((purpose, sealed.as_mut()?)));
        secrets.map(|secret| (Purpose::Secret, secret)).chain(others)
    }

    /// How it signs, unless a user's function does.
    pub(super) fn scheme(&self) -> Result<Scheme> {
        self.signing.as_ref().map_or(Ok(Scheme::Standard), |json| json.to_string().parse())
    }

    /// Applies the rules that need no look-up, and returns the policy for the host's addresses.
    pub(super) fn address_policy(
        &self,
        destination: &Destination,
        rules: &UrlRules,
    ) -> Result<AddressPolicy> {
        let networks = self.allowed_networks.iter().map(|cidr| cidr.parse()).collect::<Result<_, _>>();
        let networks = networks.map_err(|_| Error::internal("a stored network is no CIDR block"))?;
        destination.policy(rules, self.allow_private_network, networks)
    }
}
