//! The part of an endpoint's specification that a token may write.

use std::borrow::Cow;

use angarium_core::error::{Error, Result};
use angarium_core::{json, text};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::extract::invalid;
use super::token::Token;
use crate::endpoints::{EndpointSpec, StoredEndpoint};

/// Every token may write these.
const OPEN: [&str; 4] = ["url", "name", "subscribed_events", "custom_headers"];

/// A token may write these if it was made with `permit_` and their name.
const PERMITTABLE: [&str; 4] = ["allow_private_network", "allowed_networks", "filter", "rate_limit"];

/// A client that sends back what it has read may have old values of these, which are passed over.
const READ_ONLY: [&str; 8] = [
    "id",
    "public_key",
    "signing_secret",
    "last_attempt_failed",
    "consecutive_failures",
    "status_changed_at",
    "created_at",
    "updated_at",
];

const MAX_NAMED: usize = 20;

/// The change that `given` asks for. Any other key has to have the value that it has now. So one that
/// is misspelt is refused, or `events` in place of `subscribed_events` would subscribe to everything.
pub fn read(token: &Token, current: &StoredEndpoint, mut given: Map<String, Value>) -> Result<EndpointSpec> {
    let now = json!({
        "owner": current.owner,
        "status": current.status,
        "envelope": current.envelope,
        "allow_private_network": current.allow_private_network,
        "allowed_networks": current.allowed_networks,
        "filter": current.filter,
        "rate_limit": current.rate_limit,
    });
    given.retain(|key, value| {
        OPEN.contains(&key.as_str()) || !READ_ONLY.contains(&key.as_str()) && !is_same(key, value, &now[key])
    });

    let denied = given.keys().filter(|key| !OPEN.contains(&key.as_str()) && !token.may_write(key));
    let denied: Vec<_> = denied.map(|key| text::cut(key, 64)).take(MAX_NAMED).collect();
    if !denied.is_empty() {
        return Err(Error::forbidden(format!("{} is not permitted", denied.join(" or ")), ""));
    }
    let spec = EndpointSpec::from_json(&given)?;
    if spec.url.is_null() || spec.url.is_absent() && current.url.is_empty() {
        return Err(invalid("url is required"));
    }
    Ok(spec)
}

fn is_same(key: &str, given: &Value, now: &Value) -> bool {
    match (key, given) {
        // Null resets them, to these values.
        ("allow_private_network", Value::Null) => *now == false,
        ("allowed_networks", Value::Null) => *now == json!([]),
        ("owner", _) => json::as_text(given) == json::as_text(now),
        (_, Value::Number(number)) => number.as_f64() == now.as_f64(),
        _ => given == now,
    }
}

/// For the OpenAPI document.
pub struct Attributes<const IS_NEW: bool>;

impl<const IS_NEW: bool> JsonSchema for Attributes<IS_NEW> {
    fn schema_name() -> Cow<'static, str> {
        if IS_NEW { "NewAttributes" } else { "ChangedAttributes" }.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = EndpointSpec::json_schema(generator);
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties
                .retain(|name, _| OPEN.contains(&name.as_str()) || PERMITTABLE.contains(&name.as_str()));
        }
        if IS_NEW {
            schema.insert("required".to_owned(), json!(["url"]));
        }
        schema
    }
}
