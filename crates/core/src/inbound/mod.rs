//! Requests that come in: who sent them, and what their bodies say.

pub mod body;
mod headers;
mod hide;
mod twilio;
mod verifier;

use std::borrow::Cow;

use sha2::{Digest, Sha256};

pub use self::headers::{MAX_HEAD_BYTES, Received};
pub use self::hide::without_credentials;
pub use self::verifier::{Scheme, Signed, Verifier};
use crate::text;

pub struct Request<'a> {
    pub url: Option<&'a str>,
    pub headers: &'a Received,
    pub body: &'a [u8],
}

impl Request<'_> {
    /// Empty if it is absent. `name` is lower-case.
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_default()
    }
}

/// A vendor's id for a message, or its hash if it is too long for an index.
pub fn storable_id(id: &str) -> Cow<'_, str> {
    match id.chars().nth(text::MAX_NAME_CHARS) {
        Some(_) => hex::encode(Sha256::digest(id)).into(),
        None => id.into(),
    }
}
