//! Answering a vendor that checks a URL before it sends to it.

use angarium_core::error::{Error, Result, SqlState};
use angarium_core::json::{self, Text};
use angarium_core::text;
use serde_json::Value;

use super::message::Message;
use super::options::SourceFunction;
use crate::database::Transaction;
use crate::response::Response;

/// For a request that is no POST, or whose source has nothing but a challenge.
pub fn answer_unsigned(tx: &impl Transaction, message: &Message<'_>) -> Result<Response> {
    let source = message.source;
    if message.method == "GET" && source.has_challenge() {
        return answer_challenge(tx, message);
    }
    let allowed = [source.has_challenge().then_some("GET"), source.preset.and(Some("POST"))];
    Ok(Response::empty(405)
        .with_header("allow", allowed.into_iter().flatten().collect::<Vec<_>>().join(", ")))
}

fn answer_challenge(tx: &impl Transaction, message: &Message<'_>) -> Result<Response> {
    let (source, params) =
        (message.source, serde_json::from_str::<Value>(&message.params()).unwrap_or_default());
    let param = |name: &Option<Text>| params.get(name.as_deref()?).and_then(json::as_text);
    let ask = |role| {
        message.ask(tx, role, None).transpose().map_err(|failure| {
            let hint = "Fix the function that the source's options name.";
            Error::new(SqlState::EXTERNAL_ROUTINE_EXCEPTION, failure.message, hint)
        })
    };

    if source.options.challenge_token_param.is_some() {
        let token = source.challenge_token.as_ref().map(|token| token.open(tx.host())).transpose()?;
        let offered = param(&source.options.challenge_token_param);
        if !token.zip(offered).is_some_and(|(token, offered)| text::is_same_secret(token, &offered)) {
            return Ok(Response::empty(403));
        }
    }
    if ask(SourceFunction::ChallengeIf)?.is_some_and(|answer| answer != "true") {
        return Ok(Response::empty(403));
    }
    let answer = match ask(SourceFunction::Challenge)? {
        Some(json) => serde_json::from_str(&json).ok(),
        None => param(&source.options.challenge_param),
    };
    Ok(match answer.filter(|answer| !answer.is_empty()) {
        // The text is the caller's own, so no browser may take it for a page.
        Some(answer) => Response::text(answer).with_header("x-content-type-options", "nosniff"),
        None => Response::empty(400),
    })
}
