//! What a sender of webhooks or a client of the API is told: an `angarium.response`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use angarium_core::error::Error;
use serde_json::value::RawValue;

pub const STATUSES: RangeInclusive<u16> = 200..=599;

pub type Headers = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    /// By their names in lower case.
    pub headers: Headers,
    pub body: String,
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Headers::new(), body: String::new() }
    }

    pub fn text(body: String) -> Self {
        Self::with_body(200, "text/plain; charset=utf-8", body)
    }

    pub fn json(status: u16, body: String) -> Self {
        Self::with_body(status, "application/json", body)
    }

    fn with_body(status: u16, content_type: &str, body: String) -> Self {
        if body.is_empty() {
            return Self::empty(status);
        }
        Self { body, ..Self::empty(status) }.with_header("content-type", content_type)
    }

    /// As a user has described it. A body that is a JSON string is sent as text, and any other as JSON.
    pub fn shaped(status: u16, headers: Headers, body: Option<&RawValue>) -> Self {
        let json = body.map_or("", RawValue::get);
        let plain =
            serde_json::from_str(json).map_or_else(|_| Self::json(status, json.to_owned()), Self::text);
        headers
            .iter()
            .fold(Self { status, ..plain }, |response, (name, value)| response.with_header(name, value))
    }

    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_ascii_lowercase(), value.to_string().trim().to_owned());
        self
    }
}

pub fn can_be_sent(headers: &Headers) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    headers.iter().all(|(name, value)| is_name(name) && !value.contains(['\r', '\n']))
}

/// A missing key, a standby, a conflict or a full disk will pass, and a 503 has the sender retry.
pub fn status_after(error: &Error) -> u16 {
    if error.state.may_pass() { 503 } else { 500 }
}
