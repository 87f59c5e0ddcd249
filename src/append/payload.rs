//! The `payload` argument, which takes jsonb, json or JSON as text.

use std::cell::OnceCell;

use angarium_core::error::{Error, Result, SqlState, present};
use angarium_core::text;
use angarium_engine::database::Parsed;
use angarium_engine::routing::{Payload, check_payload_size};
use pgrx::pg_sys;

use crate::pg::jsonb;
use crate::pg::memory::Memory;
use crate::pg::value::Value;
use crate::settings;

/// The text of a jsonb value is at most this many times as long as its least size.
const JSONB_UNCERTAINTY: usize = 8;

pub struct Argument<'a> {
    value: Value<'a>,
    memory: &'a Memory,
    text: OnceCell<&'a str>,
}

impl<'a> Argument<'a> {
    /// Refuses one that is too large at once, so that the error never depends on who subscribes.
    pub fn check(payload: Option<Value<'a>>, memory: &'a Memory) -> Result<Self> {
        let value = present(payload, "payload", "For an event without data, pass '{}'.")?;
        let (settings, least_size) = (settings::current(), value.least_text_size());
        check_payload_size(least_size, &settings)?;
        if value.type_oid() == pg_sys::TEXTOID {
            let json = text::without_foreign_spaces(value.to_text(memory));
            jsonb::check_syntax(json).map_err(|flaw| {
                let hint = "Build it with to_jsonb() or jsonb_build_object().";
                Error::new(SqlState::INVALID_TEXT, "payload is not valid JSON", hint).with_detail(flaw)
            })?;
            return Ok(Self { value, memory, text: json.into() });
        }
        let argument = Self { value, memory, text: OnceCell::new() };
        if least_size * JSONB_UNCERTAINTY > settings.max_payload_bytes {
            check_payload_size(argument.json()?.len(), &settings)?;
        }
        Ok(argument)
    }
}

impl Payload for Argument<'_> {
    fn json(&self) -> Result<&str> {
        Ok(self.text.get_or_init(|| self.value.to_text(self.memory)))
    }

    fn check_size(&self) -> Result<()> {
        Ok(())
    }

    fn as_document(&self) -> Option<Parsed> {
        self.value.to_document()
    }
}
