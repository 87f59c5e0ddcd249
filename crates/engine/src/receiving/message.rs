//! A request to a source, and how users' functions get to see it.

use std::borrow::Cow;

use angarium_core::inbound::{Received, body};
use serde::Deserialize;
use uuid::Uuid;

use super::options::SourceFunction;
use super::source::Source;
use crate::database::{Transaction, row_literal};
use crate::functions::{Call, Failure};

/// What makes a function's argument from the text that [`Message::as_request`] gives.
pub const REQUEST_ARGUMENT: &str = "$1::angarium.request";

pub struct Message<'a> {
    pub source: &'a Source,
    pub id: Uuid,
    pub method: &'a str,
    pub url: Option<Cow<'a, str>>,
    pub headers: Received,
    pub body: &'a [u8],
}

/// The fields of an `angarium.request` that only some functions get.
#[derive(Default, Deserialize)]
pub struct Extras<'a> {
    key: Option<&'a str>,
    message_id: Option<&'a str>,
    payload: Option<&'a str>,
    #[serde(skip)]
    secret: Option<&'a str>,
}

impl Message<'_> {
    /// The fields of its form, or else of its query, as a JSON object.
    pub fn params(&self) -> String {
        let content_type = self.headers.get("content-type").unwrap_or_default();
        body::params(self.body, content_type, self.url.as_deref().unwrap_or_default())
    }

    /// As the text of an `angarium.request`, with the fields in the order of that type.
    pub fn as_request(&self, extras: &Extras<'_>) -> String {
        row_literal(&[
            Some(&self.id.to_string()),
            Some(&self.source.name),
            Some(&self.source.owner),
            extras.key,
            extras.message_id,
            Some(self.method),
            self.url.as_deref(),
            Some(&self.headers.to_json()),
            Some(&self.params()),
            Some(&format!("\\x{}", hex::encode(self.body))),
            extras.payload,
            extras.secret,
        ])
    }

    /// Calls one of the source's functions, and gives its result as JSON. None if it has no such function.
    pub fn ask(
        &self,
        tx: &impl Transaction,
        role: SourceFunction,
        secret: Option<&str>,
    ) -> Option<Result<String, Failure>> {
        let function = self.source.functions.get(&role)?;
        let request = self.as_request(&Extras { secret, ..Extras::default() });
        let result = Call::new(function, REQUEST_ARGUMENT, &request).giving_json(true).hiding(secret).run(tx);
        Some(result.map(Option::unwrap_or_default))
    }
}
