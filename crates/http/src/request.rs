//! Building the signed request for one attempt.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::tls::Identity;
use angarium_core::address::AddressPolicy;
use angarium_core::destination::{Destination, Origin};
use angarium_core::error::Error;
use angarium_core::headers;
use angarium_core::oauth::Credentials;
use angarium_core::signature::Signer;

const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");

/// A URL, and the terms on which it is connected to.
pub struct Site {
    pub destination: Destination,
    pub policy: AddressPolicy,
    pub identity: Option<Identity>,
    pub pool_key: PoolKey,
    pub open_timeout: Duration,
    pub http_timeout: Duration,
}

/// What two requests must have in common to share a connection.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PoolKey(Origin, Option<[u8; 32]>);

impl PoolKey {
    pub fn new(destination: &Destination, identity: Option<&Identity>) -> Self {
        Self(destination.origin.clone(), identity.map(Identity::fingerprint))
    }
}

pub struct TokenRequest {
    pub site: Site,
    pub headers: HeaderMap,
    pub form: Bytes,
    /// Equal only for the same endpoint with the same credentials.
    pub fingerprint: [u8; 32],
}

impl TokenRequest {
    pub fn new(
        endpoint: Uuid,
        site: Site,
        credentials: Credentials,
        user_agent: &str,
    ) -> Result<Self, Error> {
        let Credentials { token_url, basic_auth, form } = credentials;
        let own = [
            (header::CONTENT_TYPE, "application/x-www-form-urlencoded"),
            (header::ACCEPT, "application/json"),
        ];
        let own = own.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        let headers = fixed_headers(&token_url, user_agent, basic_auth.as_deref(), own)?;
        let fingerprint =
            Sha256::digest(format!("{endpoint} {} {basic_auth:?} {form}", token_url.url)).into();
        Ok(Self { site, headers, form: form.into(), fingerprint })
    }
}

/// All that the I/O thread needs to know about an endpoint.
pub struct Target {
    pub site: Site,
    /// From [`fixed_headers`].
    pub headers: HeaderMap,
    /// None if a user's function signs.
    pub signer: Option<Signer>,
    pub oauth: Option<Box<TokenRequest>>,
    /// The least time from one request's start to the next.
    pub interval: Option<Duration>,
}

pub struct Webhook {
    pub id: Uuid,
    pub body: Bytes,
    /// What the endpoint's header source and signer gave for this attempt.
    pub hooked: Option<Box<HeaderMap>>,
}

/// The headers that are the same on each of an endpoint's requests.
pub fn fixed_headers(
    destination: &Destination,
    user_agent: &str,
    basic_auth: Option<&str>,
    custom: HeaderMap,
) -> Result<HeaderMap, Error> {
    let mut fixed = HeaderMap::with_capacity(8 + custom.len());
    let standard = [
        (header::HOST, Some(destination.authority.as_str())),
        (header::CONTENT_TYPE, Some("application/json")),
        (header::USER_AGENT, Some(user_agent)),
        (header::AUTHORIZATION, basic_auth),
    ];
    for (name, value) in standard {
        if let Some(value) = value {
            fixed.insert(&name, headers::parse_value(name.as_str(), value)?);
        }
    }
    fixed.extend(custom);
    Ok(fixed)
}

impl Target {
    pub fn signed_headers(&self, webhook: &Webhook, now: Timestamp) -> HeaderMap {
        let id = webhook.id.to_string();
        let mut headers = self.headers.clone();
        headers.insert(WEBHOOK_ID, HeaderValue::from_str(&id).expect("a UUID is ASCII"));
        if let Some(hooked) = &webhook.hooked {
            headers.extend(HeaderMap::clone(hooked));
        }
        if let Some(signer) = &self.signer {
            signer.sign(&id, now, &webhook.body, &mut headers);
        }
        headers
    }
}
