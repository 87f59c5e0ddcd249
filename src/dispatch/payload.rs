//! The `payload` argument, which takes jsonb, json or JSON as text.

use std::cell::OnceCell;
use std::time::Duration;

use angarium_core::refusal::{Kind, Refusal};
use angarium_core::text;
use pgrx::{AnyElement, pg_sys};

use crate::pg::error::{self, OrRaise};
use crate::pg::jsonpath::Jsonb;
use crate::pg::transaction;
use crate::pg::value::{self, Json};
use crate::settings;

/// jsonb spends at most this many bytes on each byte of its text, as in `[1, 1, 1]`.
const JSONB_EXPANSION: usize = 8;

/// It is turned into text only if someone subscribes, and then once.
pub struct Payload<'a> {
    source: Source<'a>,
    written: OnceCell<String>,
    printed: OnceCell<Json<'a>>,
}

enum Source<'a> {
    Checked(Json<'a>),
    /// json or jsonb.
    Typed(&'a AnyElement),
    Deferred(&'a dyn Fn() -> String),
}

impl<'a> Payload<'a> {
    fn new(source: Source<'a>) -> Self {
        Self { source, written: OnceCell::new(), printed: OnceCell::new() }
    }

    pub fn check(payload: Option<&'a AnyElement>) -> Self {
        let payload = error::required(payload, "payload", "For an event without data, pass '{}'.");
        let expansion = if payload.oid() == pg_sys::JSONBOID { JSONB_EXPANSION } else { 1 };
        check_size(value::stored_size(payload) / expansion);
        if payload.oid() != pg_sys::TEXTOID {
            return Self::new(Source::Typed(payload));
        }
        let parsed = Json::parse(text::trim(value::to_text(payload))).map_err(|flaw| {
            let hint = "Build it with to_jsonb() or jsonb_build_object().";
            Refusal::new(Kind::Malformed, "payload is not valid JSON", hint).with_detail(flaw)
        });
        Self::new(Source::Checked(parsed.or_raise()))
    }

    /// JSON that angarium made. No limit applies, as an error would stop a worker.
    pub fn own(json: &'a str) -> Self {
        Self::new(Source::Checked(Json(json)))
    }

    pub fn deferred(write: &'a dyn Fn() -> String) -> Self {
        Self::new(Source::Deferred(write))
    }

    pub fn json(&self) -> Json<'_> {
        let json = match self.source {
            Source::Checked(json) => return json,
            Source::Typed(payload) => *self.printed.get_or_init(|| Json(value::to_text(payload))),
            Source::Deferred(write) => Json(self.written.get_or_init(write)),
        };
        check_size(json.0.len());
        json
    }

    /// None for JSON that jsonb cannot hold.
    pub fn jsonb(&self) -> Option<Jsonb> {
        if let Source::Typed(payload) = self.source
            && let Some(jsonb) = Jsonb::of(payload)
        {
            return Some(jsonb);
        }
        let json = self.json();
        transaction::attempt(Duration::from_secs(60), || Jsonb::parse(json.0)).ok()
    }
}

fn check_size(bytes: usize) {
    let limit = settings::max_payload_bytes();
    if bytes > limit {
        Err(Refusal::over_limit(
            format!("payload is larger than the limit of {limit} bytes"),
            "Send a reference to the data instead, or raise angarium.max_payload_bytes.",
        ))
        .or_raise()
    }
}
