//! Requests that come in: who sent them, and what their bodies say.

pub mod body;
mod twilio;
mod verifier;

use std::borrow::Cow;

use sha2::{Digest, Sha256};

pub use self::verifier::{Signed, Verifier};
use crate::headers::Received;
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

/// A request's URL without its user and password, and without the secrets.
pub fn without_credentials(url: &str, secrets: &[String]) -> String {
    let without_user =
        url.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?'])).and_then(|(scheme, rest)| {
            let at = rest[..rest.find(['/', '?']).unwrap_or(rest.len())].rfind('@')?;
            Some(format!("{scheme}//{}", &rest[at + 1..]))
        });
    let mut url = without_user.unwrap_or_else(|| url.to_owned());
    text::hide(&mut url, secrets);
    url
}

/// A vendor's id for a message, or its hash if it is too long for an index.
pub fn storable_id(id: &str) -> Cow<'_, str> {
    match id.chars().nth(text::MAX_NAME_CHARS) {
        Some(_) => hex::encode(Sha256::digest(id)).into(),
        None => id.into(),
    }
}
