//! An event's payload.

use angarium_core::error::{Error, Result};

use crate::database::Parsed;
use crate::settings::Settings;

/// JSON that has been checked. It is turned into text only if some endpoint subscribes.
pub trait Payload {
    /// Fails only for a watched row that is too large. Such an event is recorded, and never sent.
    fn json(&self) -> Result<&str>;

    /// The same failure, without printing a payload that cannot have it.
    fn check_size(&self) -> Result<()> {
        self.json().map(drop)
    }

    /// Some, if it was given as `jsonb`, so that filters need not parse it.
    fn as_document(&self) -> Option<Parsed> {
        None
    }
}

impl Payload for Result<&str> {
    fn json(&self) -> Result<&str> {
        self.clone()
    }
}

pub fn check_payload_size(bytes: usize, settings: &Settings) -> Result<()> {
    if bytes > settings.max_payload_bytes { Err(payload_too_large(settings)) } else { Ok(()) }
}

pub fn payload_too_large(settings: &Settings) -> Error {
    Error::over_limit(
        format!("payload is larger than the limit of {} bytes", settings.max_payload_bytes),
        "Send a reference to the data instead, or raise angarium.max_payload_bytes.",
    )
}
