//! Requests that come in: who sent them, and what their bodies say.

pub mod body;
mod twilio;
mod verifier;

pub use self::verifier::{Signed, Verifier};
use crate::headers::Received;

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
