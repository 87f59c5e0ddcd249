//! The `payload` argument, which takes jsonb, json or JSON as text.

use std::cell::OnceCell;
use std::time::Duration;

use angarium_core::refusal::{Kind, Refusal};
use angarium_core::{json, text};
use pgrx::{AnyElement, pg_sys};

use crate::pg::error::{self, OrRaise};
use crate::pg::jsonb::Jsonb;
use crate::pg::memory::Memory;
use crate::pg::transaction;
use crate::pg::value::{Json, Value};
use crate::settings;

/// The text of a jsonb value is at most this many times as long as its least size.
const JSONB_UNCERTAINTY: usize = 8;

/// It is turned into text only if someone subscribes, and then once.
pub struct Payload<'a> {
    source: Source<'a>,
    memory: &'a Memory,
    written: OnceCell<String>,
    printed: OnceCell<Json<'a>>,
}

enum Source<'a> {
    Checked(Json<'a>),
    /// json or jsonb.
    Typed(Value<'a>),
    Deferred(&'a dyn Fn() -> String),
}

impl<'a> Payload<'a> {
    fn new(source: Source<'a>, memory: &'a Memory) -> Self {
        Self { source, memory, written: OnceCell::new(), printed: OnceCell::new() }
    }

    /// Refuses one that is too large at once, so that the error never depends on who subscribes.
    pub fn check(payload: Option<&'a AnyElement>, memory: &'a Memory) -> Self {
        let value = Value::of(error::required(payload, "payload", "For an event without data, pass '{}'."));
        let least_size = value.least_text_size();
        check_size(least_size);
        if value.type_oid() != pg_sys::TEXTOID {
            let payload = Self::new(Source::Typed(value), memory);
            if least_size * JSONB_UNCERTAINTY > settings::max_payload_bytes() {
                payload.json();
            }
            return payload;
        }
        let parsed = Json::parse(text::trim(value.to_text(memory))).map_err(|flaw| {
            let hint = "Build it with to_jsonb() or jsonb_build_object().";
            Refusal::new(Kind::Malformed, "payload is not valid JSON", hint).with_detail(flaw)
        });
        Self::new(Source::Checked(parsed.or_raise()), memory)
    }

    /// JSON that angarium made. No limit applies, as an error would stop a worker.
    pub fn own(json: &'a str, memory: &'a Memory) -> Self {
        Self::new(Source::Checked(Json(json)), memory)
    }

    pub fn deferred(write: &'a dyn Fn() -> String, memory: &'a Memory) -> Self {
        Self::new(Source::Deferred(write), memory)
    }

    pub fn json(&self) -> Json<'_> {
        let json = match self.source {
            Source::Checked(json) => return json,
            Source::Typed(payload) => *self.printed.get_or_init(|| Json(payload.to_text(self.memory))),
            Source::Deferred(write) => Json(self.written.get_or_init(write)),
        };
        check_size(json.0.len());
        json
    }

    /// None for JSON that jsonb cannot hold.
    pub fn jsonb(&self) -> Option<Jsonb<'a>> {
        if let Source::Typed(payload) = self.source
            && let Some(jsonb) = Jsonb::of(payload, self.memory)
        {
            return Some(jsonb);
        }
        let json = self.json();
        json::Size::of(json.0).check("payload").ok()?;
        transaction::attempt(Duration::from_secs(60), || Jsonb::parse(json.0, self.memory)).ok()
    }
}

pub fn check_size(bytes: usize) {
    let limit = settings::max_payload_bytes();
    if bytes > limit {
        Err(Refusal::over_limit(
            format!("payload is larger than the limit of {limit} bytes"),
            "Send a reference to the data instead, or raise angarium.max_payload_bytes.",
        ))
        .or_raise()
    }
}

#[pgrx::pg_extern(sql = false)]
fn least_text_size(value: AnyElement) -> i64 {
    Value::of(&value).least_text_size() as i64
}
