//! One inbound request: verify, parse, store. Users' functions and routes are asked through SQL.

use std::borrow::Cow;

use angarium_core::inbound::{MAX_HEAD_BYTES, Received, Request};
use angarium_core::text;
use jiff::Timestamp;
use pgrx::AnyElement;
use pgrx::prelude::*;
use uuid::Uuid;

use super::ledger;
use super::message::Message;
use super::source::{Selectors, Source};
use crate::pg::spi::{self, Spi, statement};
use crate::pg::transaction;
use crate::pg::value::Value;
use crate::{settings, signatures};

statement!(READ_VERDICT = "read_verdict.sql");
statement!(ANSWER_UNSIGNED = "answer_unsigned.sql");
statement!(UNAUTHORIZED = "unauthorized.sql");
statement!(RESPOND = "respond.sql");
statement!(UNPARSED = "unparsed.sql");
statement!(CONCLUDE = "conclude.sql");

/// An `angarium.response` with no header and no body.
fn bare(status: u16) -> String {
    format!("({status},{{}},\"\")")
}

/// Returns the response as text, or None for a request that needs its transaction to itself.
/// The headers are JSON, as jsonb or as text.
#[pg_extern(sql = false)]
fn admit(
    source: Option<&str>,
    body: Option<&[u8]>,
    headers: Option<AnyElement>,
    url: Option<&str>,
    method: Option<&str>,
    is_alone: bool,
) -> Option<String> {
    let (body, headers) = (body.unwrap_or_default(), headers.as_ref().map(Value::of));
    spi::connect(|spi| {
        let Some(source) = source.and_then(|name| Source::find(spi, &text::trim(name).to_ascii_lowercase()))
        else {
            return Some(bare(404));
        };
        if body.len() > settings::max_inbound_bytes() {
            return Some(bare(413));
        } else if headers.map_or(0, Value::least_text_size) + url.map_or(0, str::len) > MAX_HEAD_BYTES {
            return Some(bare(431));
        } else if source.runs_functions && !is_alone {
            return None;
        }
        let headers = Received::parse(headers.map_or("", |json| json.to_text(spi.memory())));
        let (id, url) = (Uuid::now_v7(), url.map(Cow::from));
        let mut message = Message { source: &source, id, url, headers, body };
        let method = text::trim(method.unwrap_or("POST")).to_ascii_uppercase();
        let response = if method != "POST" || source.scheme.is_none() {
            let (url, headers) = (spi.arg(message.url.as_deref()), spi.arg(message.headers.to_json()));
            spi.run(
                &ANSWER_UNSIGNED,
                &[spi.arg(source.id), spi.arg(id), spi.arg(&*method), url, headers, spi.arg(body)],
            )
        } else if is_authentic(spi, &message) {
            message.drop_credentials();
            return Some(accept(spi, &message, is_alone));
        } else {
            spi.run(&UNAUTHORIZED, &[spi.arg(source.id)])
        };
        Some(response.one().get::<&str>().to_owned())
    })
}

/// Whether the request verifies under any of the source's valid secrets. A rejection is counted.
fn is_authentic(spi: &Spi, message: &Message<'_>) -> bool {
    let Message { source, url, headers, body, .. } = message;
    // The first leg of a handshake comes without credentials, and is no rejection.
    let is_first_leg = match source.asks_if_first_leg {
        true => {
            let (answer, _) = message.ask(spi, "challenge_required", None);
            answer.and_then(|answer| answer.as_text(spi.memory())) == Some("true")
        }
        false => source.scheme.as_deref() == Some("basic_auth") && headers.get("authorization").is_none(),
    };
    if is_first_leg {
        return false;
    }
    let reject = |secret: Option<&str>| match &source.verifier {
        Some(verifier) => {
            let request = Request { url: url.as_deref(), headers, body };
            let (reason, skew, unit) =
                signatures::explain(verifier.verify(secret.unwrap_or_default(), &request, Timestamp::now()));
            let details = skew
                .map(|skew| format!("skew {skew}s"))
                .into_iter()
                .chain(unit.map(|unit| format!("try unit {unit}")));
            Some((reason?, details.collect::<Vec<_>>().join("; ")))
        }
        None => {
            let (verdict, error) = message.ask(spi, "verifier", secret);
            let mut row = spi.run(&READ_VERDICT, &[spi.arg(verdict), spi.arg(error)]).one();
            Some((row.get::<Option<&str>>()?, row.get::<&str>().to_owned()))
        }
    };
    let secrets = source.valid_secrets();
    let tries = secrets.iter().map(|secret| Some(secret.as_str())).chain(secrets.is_empty().then_some(None));
    let Some(rejections) = tries.map(reject).collect::<Option<Vec<_>>>() else { return true };
    rejections.last().inspect(|(reason, detail)| ledger::count(source.id, true, reason, 0.0, detail));
    false
}

fn accept(spi: &Spi, message: &Message<'_>, is_alone: bool) -> String {
    let (source, parsed) = (message.source, message.parse(spi));
    let field = |path| Selectors::parse(vec![path]).first(parsed.payload, &message.headers, spi.memory());
    if source.scheme.as_deref() == Some("slack") && field("$.type") == Some("url_verification") {
        return spi.run(&RESPOND, &[spi.arg(field("$.challenge"))]).one().get::<&str>().to_owned();
    }
    let state = match &parsed.error {
        Some(error) => spi.run(&UNPARSED, &[spi.arg(error.as_str())]).one().get(),
        None if source.has_routes => "pending",
        None => "received",
    };
    // An acknowledgement tells the sender to forget the message.
    transaction::commit_durably();
    let stored = message.store(spi, &parsed, state);
    if state == "received" && !source.shapes_response {
        return bare(200);
    }
    let args = [
        spi.arg(source.id),
        spi.arg(stored),
        spi.arg(state),
        spi.arg(parsed.key),
        spi.arg(parsed.error.as_deref()),
        spi.arg(is_alone),
    ];
    spi.run(&CONCLUDE, &args).one().get::<&str>().to_owned()
}
