//! What handlers take and give: how each is read or written, and how it is described.

use angarium_core::error::{Error, Result};
use angarium_core::inbound::body;
use angarium_core::{json, text};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::call::Request;

pub trait Input: Sized {
    fn read(request: &Request<'_>) -> Result<Self>;

    fn schemas(generator: &mut SchemaGenerator) -> InputSchemas;
}

#[derive(Default)]
pub struct InputSchemas {
    /// Objects, whose properties are the query's parameters.
    pub queries: Vec<Schema>,
    pub body: Option<Schema>,
}

/// The query's parameters, each as text. A blank one counts as none, and unknown ones are passed over.
pub struct Query<T>(pub T);

/// A JSON object. Unknown members are passed over.
pub struct Body<T>(pub T);

/// No hint reaches a client.
pub fn invalid(message: impl Into<String>) -> Error {
    Error::invalid(message, "")
}

impl Input for () {
    fn read(_: &Request<'_>) -> Result<Self> {
        Ok(())
    }

    fn schemas(_: &mut SchemaGenerator) -> InputSchemas {
        InputSchemas::default()
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Query<T> {
    fn read(request: &Request<'_>) -> Result<Self> {
        let given: Map<String, Value> =
            serde_json::from_str(&body::params(b"", "", request.path)).unwrap_or_default();
        let trimmed = |(name, value): (String, Value)| {
            let value = json::as_text(&value)?;
            (!value.trim().is_empty()).then(|| (name, value.trim().into()))
        };
        json::read_known_members(&given.into_iter().filter_map(trimmed).collect())
            .map(Self)
            .map_err(|flaw| invalid(flaw.to_string()))
    }

    fn schemas(generator: &mut SchemaGenerator) -> InputSchemas {
        InputSchemas { queries: vec![T::json_schema(generator)], body: None }
    }
}

impl<A: Input, B: Input> Input for (A, B) {
    fn read(request: &Request<'_>) -> Result<Self> {
        Ok((A::read(request)?, B::read(request)?))
    }

    fn schemas(generator: &mut SchemaGenerator) -> InputSchemas {
        let (first, second) = (A::schemas(generator), B::schemas(generator));
        InputSchemas { queries: [first.queries, second.queries].concat(), body: first.body.or(second.body) }
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Body<T> {
    fn read(request: &Request<'_>) -> Result<Self> {
        let members = match parse_json(request.body)? {
            Value::Object(members) => members,
            _ => Map::new(),
        };
        json::read_known_members(&members).map(Self).map_err(|flaw| invalid(flaw.to_string()))
    }

    fn schemas(generator: &mut SchemaGenerator) -> InputSchemas {
        InputSchemas { queries: Vec::new(), body: Some(generator.subschema_for::<T>()) }
    }
}

fn parse_json(body: &[u8]) -> Result<Value> {
    let malformed = |why: &str| invalid(format!("the body is not valid JSON: {why}"));
    let json = text::trim(str::from_utf8(body).map_err(|_| malformed("invalid byte sequence for UTF-8"))?);
    if json::for_jsonb(json) != json {
        return Err(malformed(r"text cannot hold \u0000, nor half of a surrogate pair"));
    }
    json::check_printed_size("the body", json::Size::of(json).zeros as usize)?;
    serde_json::from_str(json).map_err(|error| match error.is_eof() {
        true => malformed("it ended unexpectedly"),
        false => malformed(&error.to_string()),
    })
}

/// Only in the spelling that the API gives.
pub fn parse_id(given: &str) -> Option<Uuid> {
    given.parse::<uuid::fmt::Hyphenated>().ok().map(Uuid::from)
}

pub trait Output {
    fn into_body(self) -> String;

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema>;
}

impl<T: Serialize + JsonSchema> Output for T {
    fn into_body(self) -> String {
        json::print(&self)
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<T>())
    }
}

pub struct NoContent;

impl Output for NoContent {
    fn into_body(self) -> String {
        String::new()
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }
}

/// Any JSON, which is sent byte for byte.
pub struct Verbatim(pub String);

impl Output for Verbatim {
    fn into_body(self) -> String {
        self.0
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        Some(json_schema!({}))
    }
}
