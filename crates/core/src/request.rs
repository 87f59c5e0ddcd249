//! Building the signed request for one attempt.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use uuid::Uuid;

use crate::address::AddressPolicy;
use crate::destination::Destination;
use crate::headers;
use crate::refusal::Refusal;
use crate::signature::Signer;

const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");

/// All that the I/O thread needs to know about an endpoint.
pub struct Target {
    pub destination: Destination,
    pub policy: AddressPolicy,
    /// From [`fixed_headers`].
    pub headers: HeaderMap,
    /// None if a user's function signs.
    pub signer: Option<Signer>,
    pub open_timeout: Duration,
    pub http_timeout: Duration,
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
) -> Result<HeaderMap, Refusal> {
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
