//! Reading a message: its payload, the key that routes it, and the sender's id for it.

use std::time::Duration;

use angarium_core::error::Result;
use angarium_core::inbound::{self, body};
use angarium_core::text;

use super::message::Message;
use super::options::SourceFunction;
use super::outcome::Outcome;
use crate::database::{Parsed, Stopped, Transaction};
use crate::functions::{Cause, Failure, Signal};

/// Far more than the largest body takes.
const PARSE_LIMIT: Duration = Duration::from_secs(60);

pub struct Contents {
    /// If it could not be parsed, what becomes of the message.
    pub payload: Result<Parsed, Outcome>,
    pub key: Option<String>,
    pub message_id: Option<String>,
}

pub fn parse(tx: &impl Transaction, message: &Message<'_>) -> Result<Contents> {
    let payload = match message.ask(tx, SourceFunction::Parser, None) {
        None => parse_body(tx, message)?.map_err(Outcome::Unparseable),
        Some(Ok(json)) if json.is_empty() => Err(Outcome::Unparseable("the parser returned NULL".to_owned())),
        Some(Ok(json)) => Ok(tx.parse_document(&json)?),
        Some(Err(failure)) => Err(after_parser_failed(failure)),
    };
    let Message { source, headers, .. } = message;
    let key = source.key.first(tx, payload.as_ref().ok(), headers)?;
    let message_id = source.message_id.first(tx, payload.as_ref().ok(), headers)?;
    Ok(Contents {
        payload,
        // It stays longer than any route's, so that a key which was cut matches none.
        key: key.map(|key| text::cut(&key, text::MAX_NAME_CHARS + 1).to_owned()),
        message_id: message_id.map(|id| inbound::storable_id(&id).into_owned()),
    })
}

/// The same bytes will never parse, unless the parser has asked for more time or has run out of it.
fn after_parser_failed(failure: Failure) -> Outcome {
    match failure.cause {
        Cause::Signal(Signal::RetryLater(_)) => failure.into(),
        Cause::Timeout => Outcome::Deferred { why: failure.message, retry_after: None },
        Cause::Error | Cause::Signal(Signal::Decline(_)) => Outcome::Unparseable(failure.message),
    }
}

/// The outer error is the database's, and the inner one says what is wrong with the body.
fn parse_body(tx: &impl Transaction, message: &Message<'_>) -> Result<Result<Parsed, String>> {
    let options = &message.source.options;
    let content_type = message.headers.get("content-type").unwrap_or_default();
    let format = options.body.map(|format| format.0).unwrap_or_default();
    let json = match body::parse(message.body, content_type, format, options.json_field.as_deref()) {
        Ok(json) => json,
        Err(why) => return Ok(Err(text::storable(why.as_bytes(), 1000))),
    };
    match tx.savepoint(Some(PARSE_LIMIT), || tx.parse_document(&json)) {
        Ok(document) => Ok(Ok(document)),
        Err(Stopped::Error(error)) if error.state.is_about_the_data() => {
            Ok(Err(format!("the body is not valid JSON: {}", text::cut(&error.message, 200))))
        }
        Err(Stopped::Error(error)) => Err(error),
        Err(Stopped::Timeout | Stopped::OutOfMemory) => {
            Ok(Err("the body takes too long to parse".to_owned()))
        }
    }
}
