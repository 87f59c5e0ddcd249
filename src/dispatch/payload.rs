//! The `payload` argument, which takes jsonb, json or JSON as text; or a watched row.

use std::cell::OnceCell;

use angarium_core::refusal::{Kind, Refusal};
use angarium_core::{json, text};
use pgrx::{AnyElement, pg_sys};

use crate::pg::error::{self, OrRaise};
use crate::pg::jsonb::Jsonb;
use crate::pg::memory::Memory;
use crate::pg::value::{Json, Value};
use crate::settings;

/// The text of a jsonb value is at most this many times as long as its least size.
const JSONB_UNCERTAINTY: usize = 8;

/// It is turned into text only if someone subscribes, and then once.
pub struct Payload<'a> {
    source: Source<'a>,
    pub memory: &'a Memory,
    written: OnceCell<Result<String, Refusal>>,
    printed: OnceCell<Json<'a>>,
}

enum Source<'a> {
    Checked(Json<'a>),
    /// json or jsonb.
    Typed(Value<'a>),
    Deferred(&'a dyn Fn() -> Result<String, Refusal>),
}

impl<'a> Payload<'a> {
    fn new(source: Source<'a>, memory: &'a Memory) -> Self {
        Self { source, memory, written: OnceCell::new(), printed: OnceCell::new() }
    }

    /// Refuses one that is too large at once, so that the error never depends on who subscribes.
    pub fn check(payload: Option<&'a AnyElement>, memory: &'a Memory) -> Self {
        let value = Value::of(error::required(payload, "payload", "For an event without data, pass '{}'."));
        let least_size = value.least_text_size();
        check_size(least_size).or_raise();
        if value.type_oid() != pg_sys::TEXTOID {
            let payload = Self::new(Source::Typed(value), memory);
            if least_size * JSONB_UNCERTAINTY > settings::max_payload_bytes() {
                payload.json().and_then(|json| check_size(json.0.len())).or_raise();
            }
            return payload;
        }
        let parsed = Json::parse(text::without_foreign_spaces(value.to_text(memory))).map_err(|flaw| {
            let hint = "Build it with to_jsonb() or jsonb_build_object().";
            Refusal::new(Kind::Malformed, "payload is not valid JSON", hint).with_detail(flaw)
        });
        Self::new(Source::Checked(parsed.or_raise()), memory)
    }

    /// JSON that was checked before, or that angarium made. Empty text stands for a row that was too large.
    pub fn own(json: &'a str, memory: &'a Memory) -> Self {
        let source = if json.is_empty() {
            Source::Deferred(&|| Err(too_large()))
        } else {
            Source::Checked(Json(json))
        };
        Self::new(source, memory)
    }

    pub fn deferred(write: &'a dyn Fn() -> Result<String, Refusal>, memory: &'a Memory) -> Self {
        Self::new(Source::Deferred(write), memory)
    }

    /// Fails only for a watched row that is too large.
    pub fn json(&self) -> Result<Json<'_>, Refusal> {
        match self.source {
            Source::Checked(json) => Ok(json),
            Source::Typed(payload) => Ok(*self.printed.get_or_init(|| Json(payload.to_text(self.memory)))),
            Source::Deferred(write) => {
                self.written.get_or_init(write).as_deref().map(Json).map_err(Clone::clone)
            }
        }
    }

    /// The same failure, without printing a payload of another kind.
    pub fn check_row(&self) -> Result<(), Refusal> {
        if let Source::Deferred(_) = self.source { self.json().map(drop) } else { Ok(()) }
    }

    /// Some, if it was given as jsonb.
    pub fn as_jsonb(&self) -> Option<Jsonb<'a>> {
        let Source::Typed(payload) = self.source else { return None };
        Jsonb::of(payload, self.memory)
    }

    /// Raises for a number or a depth that jsonb cannot hold.
    pub fn parse_as_jsonb(&self) -> Jsonb<'a> {
        let json = self.json().or_raise().0;
        json::Size::of(json).check("payload").or_raise();
        Jsonb::parse(&json::for_jsonb(json), self.memory)
    }
}

fn too_large() -> Refusal {
    Refusal::over_limit(
        format!("payload is larger than the limit of {} bytes", settings::max_payload_bytes()),
        "Send a reference to the data instead, or raise angarium.max_payload_bytes.",
    )
}

pub fn check_size(bytes: usize) -> Result<(), Refusal> {
    if bytes > settings::max_payload_bytes() { Err(too_large()) } else { Ok(()) }
}

#[pgrx::pg_extern(sql = false)]
fn least_text_size(value: AnyElement) -> i64 {
    Value::of(&value).least_text_size() as i64
}
