//! The `payload` argument, which takes jsonb, json or JSON as text.

use angarium_core::refusal::{Kind, Refusal};
use angarium_core::text;
use pgrx::{AnyElement, pg_sys};

use crate::pg::error::{self, OrRaise};
use crate::pg::value::{self, Json};
use crate::settings;

/// jsonb spends at most this many bytes on each byte of its text, as in `[1, 1, 1]`.
const JSONB_EXPANSION: usize = 8;

pub enum Payload<'a> {
    Checked(Json<'a>),
    /// json or jsonb. It is turned into text only if someone subscribes.
    Typed(&'a AnyElement),
}

impl<'a> Payload<'a> {
    pub fn check(payload: Option<&'a AnyElement>) -> Self {
        let payload = error::required(payload, "payload", "For an event without data, pass '{}'.");
        let expansion = if payload.oid() == pg_sys::JSONBOID { JSONB_EXPANSION } else { 1 };
        check_size(value::stored_size(payload) / expansion);
        if payload.oid() != pg_sys::TEXTOID {
            return Self::Typed(payload);
        }
        let parsed = Json::parse(text::trim(value::to_text(payload))).map_err(|flaw| {
            let hint = "Build it with to_jsonb() or jsonb_build_object().";
            Refusal::new(Kind::Malformed, "payload is not valid JSON", hint).with_detail(flaw)
        });
        Self::Checked(parsed.or_raise())
    }

    pub fn json(&self) -> Json<'a> {
        match *self {
            Self::Checked(json) => json,
            Self::Typed(payload) => {
                let text = value::to_text(payload);
                check_size(text.len());
                Json(text)
            }
        }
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
