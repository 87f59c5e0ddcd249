//! The options of an endpoint: what each is called, how it is checked, and where it is stored.
//!
//! A new option is a field here, with its column in `stored.rs`. In SQL it is an argument of that name.

use std::collections::BTreeMap;

use angarium_core::destination::Destination;
use angarium_core::error::{Error, Result, present};
use angarium_core::headers::{self, Source};
use angarium_core::json::{self, Member};
use angarium_core::keyring::Purpose;
use angarium_core::oauth::Credentials;
use angarium_core::retry::Schedule;
use angarium_core::{event, filter, text};
use angarium_http::Identity;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_aux::serde_introspection::serde_introspect;
use serde_json::{Map, Value};

use super::address::is_elsewhere;
use super::stored::StoredEndpoint;
use crate::database::{Parsed, Stopped, Transaction};
use crate::secrets::Sealed;
use crate::{args, functions, queries};

queries!("queries.sql": PRINT_NETWORK);

/// A change to an endpoint. An option that is absent stays as it is, and null resets one.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EndpointSpec {
    #[schemars(with = "String")]
    pub url: Member<String>,
    /// The user and password that came with a URL. They can only be reset.
    credentials: Member<()>,
    name: Member<String>,
    /// Event names, and patterns such as `invoice.*`.
    #[schemars(with = "Option<Vec<String>>")]
    pub subscribed_events: Member<Vec<Option<String>>>,
    /// A jsonpath that a payload has to pass.
    filter: Member<String>,
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub custom_headers: Member<Value>,
    pub allow_private_network: Member<bool>,
    /// CIDR blocks.
    #[schemars(with = "Option<Vec<String>>")]
    allowed_networks: Member<Vec<Option<String>>>,
    signing: Member<Value>,
    /// The OIDs of users' functions.
    signer: Member<i64>,
    header_source: Member<i64>,
    envelope: Member<String>,
    retry_schedule: Member<String>,
    retry_on: Member<String>,
    max_concurrency: Member<i64>,
    /// Requests a second.
    rate_limit: Member<f64>,
    /// In seconds.
    open_timeout: Member<f64>,
    http_timeout: Member<f64>,
    client_certificate: Member<String>,
    pub oauth: Member<Value>,
}

impl EndpointSpec {
    /// The change that resets the named options.
    pub fn resetting(names: &[Option<String>]) -> Result<Self> {
        let options: Vec<_> =
            serde_introspect::<Self>().iter().copied().filter(|&option| option != "url").collect();
        let null = |name: &Option<String>| {
            let option = text::one_of("option to reset", name.as_deref().unwrap_or_default(), &options)?;
            Ok((option.to_owned(), Value::Null))
        };
        Self::from_json(&names.iter().map(null).collect::<Result<_>>()?)
    }

    pub fn from_json(options: &Map<String, Value>) -> Result<Self> {
        json::read_members(options)
            .map_err(|flaw| Error::invalid(flaw.to_string(), "See the endpoint's options in the manual."))
    }

    /// Checks each option by itself, and writes it into the row.
    pub(super) fn apply(&self, tx: &impl Transaction, endpoint: &mut StoredEndpoint) -> Result<()> {
        let id = endpoint.id;
        let seal = |purpose, plain: &str| Sealed::new(tx.host(), id, purpose, plain);
        let function = |&oid: &i64| functions::register(tx, oid, "jsonb", "jsonb");

        if self.credentials.is_null() {
            endpoint.sealed_credentials = None;
        }
        // A URL that is stored stays as it is, whatever today's rules would say of it.
        if let Some(url) = self.url.given().filter(|&url| *url != endpoint.url || url.is_empty()) {
            let Destination { url, basic_auth, .. } = Destination::parse_pasted(url)?;
            // The URL is shown without its user, so an edited one keeps it, but never for another host.
            if basic_auth.is_some() || is_elsewhere(&endpoint.url, &url) {
                endpoint.sealed_credentials =
                    basic_auth.map(|header| seal(Purpose::Credentials, &header)).transpose()?;
            }
            endpoint.url = url;
        }
        self.allow_private_network.set(&mut endpoint.allow_private_network, |&allows| Ok(allows))?;
        self.allowed_networks.set(&mut endpoint.allowed_networks, |networks| parse_networks(tx, networks))?;
        self.oauth.set_optional(&mut endpoint.token_url, |json| {
            Ok(json.to_string().parse::<Credentials>()?.token_url.url)
        })?;
        self.oauth
            .set_optional(&mut endpoint.sealed_oauth, |json| seal(Purpose::Oauth, &json.to_string()))?;
        self.client_certificate.set_optional(&mut endpoint.sealed_certificate, |pem| {
            Identity::new(pem).certified_key()?;
            seal(Purpose::Certificate, pem)
        })?;
        self.custom_headers.set(&mut endpoint.sealed_headers, |json| {
            let json = json.to_string();
            let has_any = !headers::parse(&json, Source::User)?.is_empty();
            has_any.then(|| seal(Purpose::Headers, &json)).transpose()
        })?;

        // An endpoint signs in one way, so each of these two replaces the other.
        match (self.signing.given(), self.signer.given()) {
            (Some(_), Some(_)) => {
                let hint = "An endpoint signs in one way; give one of the two.";
                return Err(Error::invalid("both signing and signer are given", hint));
            }
            (Some(_), None) => endpoint.signer = None,
            (None, Some(_)) => endpoint.signing = None,
            (None, None) => {}
        }
        self.signing.set_optional(&mut endpoint.signing, |json| Ok(json.clone()))?;
        self.signer.set_optional(&mut endpoint.signer, function)?;
        self.header_source.set_optional(&mut endpoint.header_source, function)?;

        self.name.set_optional(&mut endpoint.name, |name| {
            text::check_length("endpoint name", name, text::MAX_NAME_CHARS).map(|()| name.clone())
        })?;
        match &self.subscribed_events {
            Member::Absent => {}
            Member::Null => endpoint.subscribed_events = vec!["*".to_owned()],
            Member::Given(patterns) => set_patterns(&mut endpoint.subscribed_events, patterns)?,
        }
        // A filter that is stored stays as it is, like the URL.
        if !self.filter.is_absent() && self.filter.given() != endpoint.filter.as_ref() {
            self.filter.set_optional(&mut endpoint.filter, |filter| parse_filter(tx, filter))?;
            endpoint.filter_selects =
                endpoint.filter.as_deref().map(filter::check).transpose()?.map(filter::Reading::selects);
        }
        self.envelope.set(&mut endpoint.envelope, |name| text::parse_choice("envelope", name))?;
        self.retry_on.set(&mut endpoint.retry_on, |name| text::parse_choice("retry_on", name))?;
        self.retry_schedule.set_optional(&mut endpoint.retry_schedule, |schedule| {
            schedule.parse::<Schedule>().map(|_| text::trim(schedule).to_owned())
        })?;
        self.max_concurrency.set_optional(&mut endpoint.max_concurrency, |&cap| check_concurrency(cap))?;
        self.rate_limit.set_optional(&mut endpoint.rate_limit, |&rate| check_rate(rate))?;
        self.open_timeout
            .set_optional(&mut endpoint.open_timeout, |&seconds| check_timeout("open_timeout", seconds))?;
        self.http_timeout
            .set_optional(&mut endpoint.http_timeout, |&seconds| check_timeout("http_timeout", seconds))
    }
}

pub(super) const PATTERNS_HINT: &str =
    "List event names or patterns, such as '{invoice.*}'; '{*}' takes every event.";

/// A list that is stored stays as it is, like the URL.
fn set_patterns(stored: &mut Vec<String>, given: &[Option<String>]) -> Result<()> {
    let patterns = given.iter().map(|pattern| present(pattern.as_deref(), "event pattern", PATTERNS_HINT));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    if *stored != patterns {
        *stored = event::parse_patterns(patterns.into_iter())?;
    }
    Ok(())
}

/// Postgres reads them, since it knows more spellings, such as `10/8`.
fn parse_networks(tx: &impl Transaction, given: &[Option<String>]) -> Result<Vec<String>> {
    if given.len() > 100 {
        let hint = "Merge neighbouring networks into wider ones.";
        return Err(Error::over_limit("allowed_networks has more than 100 entries", hint));
    }
    let parse = |network: &Option<String>| {
        let network = text::trim(network.as_deref().unwrap_or_default());
        tx.savepoint(None, || PRINT_NETWORK.value(tx, args![network])).map_err(|stopped| match stopped {
            Stopped::Error(error) if !error.state.is_about_the_data() => error,
            _ => Error::invalid(
                format!("allowed network {} is not a CIDR block", text::quote(network)),
                "Give each as its first address and a prefix length, such as '10.0.5.0/24'.",
            ),
        })
    };
    given.iter().map(parse).collect()
}

/// The filter as Postgres prints it, which is the form that [`filter::check`] judges.
fn parse_filter(tx: &impl Transaction, given: &str) -> Result<String> {
    text::check_length("filter", given, filter::MAX_CHARS)?;
    // Reading it compiles its regular expressions, before they can be judged.
    let path =
        tx.savepoint(Some(filter::TIME_TO_READ), || tx.parse_path(given)).map_err(
            |stopped| match stopped {
                Stopped::Error(error) => error,
                _ => Error::over_limit("filter takes too long to read", "Use simpler regular expressions."),
            },
        )?;
    print_filter(tx, &path)
}

/// A dump holds a filter as text. One that Postgres misprints would come back as another, or stop the restore.
pub fn print_filter(tx: &impl Transaction, path: &Parsed) -> Result<String> {
    tx.print_path(path).ok_or_else(|| {
        let hint = "Call no method on an expression in parentheses. Write ($.a - $.b).abs() > 1 as \
                    $.a - $.b > 1 || $.b - $.a > 1.";
        Error::invalid("filter would not survive a dump, since Postgres prints it wrongly", hint)
    })
}

fn check_concurrency(cap: i64) -> Result<i32> {
    let hint = "To stop sending, call angarium.pause_endpoint.";
    cap.try_into()
        .ok()
        .filter(|&cap| cap >= 1)
        .ok_or_else(|| Error::invalid("max_concurrency must be at least 1", hint))
}

fn check_rate(rate: f64) -> Result<f64> {
    if (0.001..=1e6).contains(&rate) {
        return Ok(rate);
    }
    let hint = "For no limit, pass reset => '{rate_limit}'.";
    Err(Error::invalid("rate_limit must be between 0.001 and 1000000 requests a second", hint))
}

fn check_timeout(option: &str, seconds: f64) -> Result<f64> {
    if (0.001..=86_400.0).contains(&seconds) {
        return Ok(seconds);
    }
    Err(Error::invalid(
        format!("{option} must be between 1 millisecond and 1 day"),
        "Give an interval, such as '10s'.",
    ))
}
