//! Whether a request is from the source's sender.

use angarium_core::error::Result;
use angarium_core::inbound::Request;
use angarium_core::metrics::inbound::Event;
use angarium_core::signature::window::Verdict;
use jiff::Timestamp;
use serde_json::Value;

use super::message::Message;
use super::options::SourceFunction;
use super::presets::Check;
use super::source::Source;
use crate::database::Transaction;
use crate::functions::Failure;
use crate::host::Host;
use crate::response::Response;

struct Rejection {
    reason: String,
    detail: String,
}

/// Whether it verifies under any of the source's valid secrets. A rejection is counted.
pub fn is_authentic(tx: &impl Transaction, message: &Message<'_>) -> Result<bool> {
    if is_first_leg(tx, message) {
        return Ok(false);
    }
    let secrets = message.source.valid_secrets(tx.host())?;
    // A user's verifier may do without a secret.
    let tries = secrets.iter().map(|secret| Some(secret.as_str())).chain(secrets.is_empty().then_some(None));
    let mut last = None;
    for secret in tries {
        match verify(tx, message, secret) {
            Ok(()) => return Ok(true),
            Err(rejection) => last = Some(rejection),
        }
    }
    if let Some(Rejection { reason, detail }) = &last {
        tx.host().count_inbound(message.source.id, Event::Rejection { reason, detail });
    }
    Ok(false)
}

/// Some senders first come without credentials, to be told which kind to bring. That is no rejection.
fn is_first_leg(tx: &impl Transaction, message: &Message<'_>) -> bool {
    match message.ask(tx, SourceFunction::ChallengeRequired, None) {
        Some(answer) => answer.is_ok_and(|json| json == "true"),
        None => uses_basic_auth(message.source) && message.headers.get("authorization").is_none(),
    }
}

fn uses_basic_auth(source: &Source) -> bool {
    source.preset.is_some_and(|preset| preset.check == Check::BasicAuth)
}

fn verify(tx: &impl Transaction, message: &Message<'_>, secret: Option<&str>) -> Result<(), Rejection> {
    let Message { source, url, headers, body, .. } = message;
    let verdict = match &source.verifier {
        Some(verifier) => {
            let request = Request { url: url.as_deref(), headers, body };
            verifier.verify(secret.unwrap_or_default(), &request, Timestamp::now()).into()
        }
        None => match message.ask(tx, SourceFunction::Verifier, secret).transpose() {
            Ok(answer) => read_verdict(&answer.unwrap_or_default()),
            Err(Failure { reason, .. }) => {
                return Err(Rejection { reason: "verifier_error".to_owned(), detail: reason });
            }
        },
    };
    if verdict.ok {
        return Ok(());
    }
    let skew = verdict.skew.map(|skew| format!("skew {skew}s"));
    let details: Vec<_> =
        skew.into_iter().chain(verdict.suggested_unit.map(|unit| format!("try unit {unit}"))).collect();
    // A user's own reason becomes a label of the metrics.
    let as_label = |reason: String| reason.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    Err(Rejection {
        reason: verdict.reason.map_or("signature_mismatch".to_owned(), as_label),
        detail: details.join("; "),
    })
}

/// A user's verifier gives a boolean, or something in the shape of an `angarium.verdict`. All else rejects.
fn read_verdict(json: &str) -> Verdict {
    let answer: Value = serde_json::from_str(json).unwrap_or_default();
    let text = |field: &str| answer[field].as_str().map(str::to_owned);
    Verdict {
        ok: answer == true || answer["ok"] == true,
        reason: text("reason"),
        skew: answer["skew"].as_i64(),
        suggested_unit: text("suggested_unit"),
    }
}

pub fn unauthorized(source: &Source) -> Response {
    let mut response = Response::empty(401);
    if uses_basic_auth(source) {
        let realm = source.options.realm.as_deref().unwrap_or("Webhook");
        response = response.with_header("www-authenticate", format!("Basic realm=\"{realm}\""));
    }
    let own = source.options.unauthorized_headers.iter().flatten();
    own.fold(response, |response, (name, value)| response.with_header(name, value))
}
