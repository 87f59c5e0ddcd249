//! One inbound request: find its source, verify it, parse it, store it once, and handle it.

use std::borrow::Cow;

use angarium_core::error::{Error, Result};
use angarium_core::inbound::{self, MAX_HEAD_BYTES, Received};
use angarium_core::{json, text};
use uuid::Uuid;

use super::handling::{self, Moment};
use super::message::Message;
use super::outcome::Outcome;
use super::parsing::{self, Contents};
use super::source::Source;
use super::{challenge, verification};
use crate::database::{CommitMode, Stopped, Transaction};
use crate::host::{Host, Log, Wake, WorkerKind};
use crate::response::{self, Response};
use crate::{args, queries};

queries!("queries.sql": STORE_MESSAGE, STORE_REPEAT, QUEUE_MESSAGE);

pub struct Request<'a> {
    pub source: &'a str,
    pub method: &'a str,
    pub url: Option<&'a str>,
    /// A JSON object. A host need not print one whose size is past the limit.
    pub headers: &'a str,
    pub headers_size: usize,
    pub body: &'a [u8],
}

/// The caller commits, and then sends the response. An error is logged, and answered with a 5xx.
pub fn receive(tx: &impl Transaction, request: &Request<'_>) -> Response {
    match tx.savepoint(None, || admit(tx, request, true)) {
        Ok(Some(response)) => response,
        Err(Stopped::Error(error)) => {
            let source = json::print(text::cut(request.source, text::MAX_NAME_CHARS));
            let warning =
                format!("angarium could not receive for source {source}: {}", json::print(&error.message));
            tx.host().log(Log::Warning(Error::warning(warning, "")));
            Response::empty(response::status_after(&error))
        }
        Ok(None) | Err(_) => Response::empty(500),
    }
}

/// For a request that shares its transaction with others. If it would run a user's function or fail,
/// nothing is done, and it is left for [`receive`].
pub fn try_receive(tx: &impl Transaction, request: &Request<'_>) -> Option<Response> {
    tx.savepoint(None, || admit(tx, request, false)).ok()?
}

/// None if the request needs a transaction of its own, and is not alone.
pub fn admit(tx: &impl Transaction, request: &Request<'_>, is_alone: bool) -> Result<Option<Response>> {
    let Some(source) = Source::named(tx, &text::trim(request.source).to_ascii_lowercase())? else {
        return Ok(Some(Response::empty(404)));
    };
    if request.body.len() > tx.host().settings().max_inbound_bytes {
        return Ok(Some(Response::empty(413)));
    } else if request.headers_size + request.url.map_or(0, str::len) > MAX_HEAD_BYTES {
        return Ok(Some(Response::empty(431)));
    } else if source.runs_functions && !is_alone {
        return Ok(None);
    }

    let mut message = Message {
        source: &source,
        id: Uuid::now_v7(),
        method: &text::trim(request.method).to_ascii_uppercase(),
        url: request.url.map(Cow::from),
        headers: Received::parse(request.headers),
        body: request.body,
    };
    let response = if message.method != "POST" || source.preset.is_none() {
        challenge::answer_unsigned(tx, &message)?
    } else if !verification::is_authentic(tx, &message)? {
        verification::unauthorized(&source)
    } else {
        drop_credentials(tx.host(), &mut message)?;
        accept(tx, &message, if is_alone { Moment::Arrival } else { Moment::SharedArrival })?
    };
    Ok(Some(response))
}

/// Leaves what may be stored. A user's verifier may have taken the secret itself as a token.
fn drop_credentials(host: &impl Host, message: &mut Message<'_>) -> Result<()> {
    let secrets =
        if message.source.verifier.is_none() { message.source.valid_secrets(host)? } else { Vec::new() };
    message.headers.drop_credentials(&secrets);
    message.url = message.url.as_deref().map(|url| inbound::without_credentials(url, &secrets).into());
    Ok(())
}

fn accept(tx: &impl Transaction, message: &Message<'_>, moment: Moment) -> Result<Response> {
    let (source, contents) = (message.source, parsing::parse(tx, message)?);
    if let Some(response) = answer_handshake(tx, source, &contents)? {
        return Ok(response);
    }
    let mut outcome = match &contents.payload {
        Err(unparsed) => unparsed.clone(),
        Ok(_) if source.routes.is_empty() => Outcome::Received,
        Ok(_) => Outcome::Pending(None),
    };
    // An acknowledgement tells the sender to forget the message.
    tx.set_commit_mode(CommitMode::Durable)?;
    let Some(id) = store(tx, message, &contents, &outcome)? else { return Ok(acknowledgement(source)) };

    if let Outcome::Pending(_) = outcome {
        outcome = handling::handle(tx, source, id, contents.key.as_deref(), moment)?;
        if let Outcome::Pending(_) = outcome {
            QUEUE_MESSAGE.execute(tx, args![id, source.id, &source.owner])?;
            tx.host().wake_at_commit(Wake::Worker(WorkerKind::Inbox));
        } else {
            handling::mark(tx, id, &source.owner, &outcome)?;
        }
    }
    Ok(respond(tx.host(), source, outcome))
}

fn answer_handshake(tx: &impl Transaction, source: &Source, contents: &Contents) -> Result<Option<Response>> {
    let handshake = source.preset.and_then(|preset| preset.handshake.as_ref());
    let Some((handshake, payload)) = handshake.zip(contents.payload.as_ref().ok()) else { return Ok(None) };
    let text_at = |path| tx.first_text(payload, &tx.parse_path(path)?);
    let (path, expected) = handshake.when;
    if text_at(path)?.as_deref() != Some(expected) {
        return Ok(None);
    }
    Ok(Some(Response::text(text_at(handshake.answer)?.unwrap_or_default())))
}

/// Returns the id of its row, or None for a repeat that needs no handling.
fn store(
    tx: &impl Transaction,
    message: &Message<'_>,
    contents: &Contents,
    outcome: &Outcome,
) -> Result<Option<Uuid>> {
    let args = args![
        message.source.id,
        &message.source.owner,
        contents.message_id.as_deref(),
        outcome.state(),
        outcome.error(),
        contents.key.as_deref(),
        message.url.as_deref(),
        message.headers.to_json(),
        message.body,
        contents.payload.as_ref().ok().cloned(),
        message.id,
        &message.source.name,
    ];
    let mut stored = STORE_MESSAGE.optional_value(tx, args)?;
    if stored.is_none() {
        // A repeat keeps the id and the source's name that the first had.
        stored = STORE_REPEAT.optional_value(tx, &args[..args.len() - 2])?;
    }
    if stored.is_some() {
        // The body is kept twice: as it came, and parsed.
        tx.host().metrics().count_history(1, 2 * message.body.len());
    }
    Ok(stored)
}

fn acknowledgement(source: &Source) -> Response {
    source.options.response.as_ref().map_or(Response::empty(200), |declared| declared.to_response())
}

fn respond(host: &impl Host, source: &Source, outcome: Outcome) -> Response {
    match outcome {
        Outcome::Handled(Some(response)) => response,
        Outcome::Failed(_) => Response::empty(500),
        Outcome::Deferred { retry_after: None, .. } => Response::empty(503),
        Outcome::Deferred { retry_after: Some(seconds), .. } => {
            Response::empty(503).with_header("retry-after", seconds)
        }
        Outcome::Unparseable(_) => {
            let own = source.options.unparseable_status.map(|status| status.0);
            Response {
                status: own.unwrap_or(host.settings().unparseable_status as u16),
                ..acknowledgement(source)
            }
        }
        Outcome::Received
        | Outcome::Pending(_)
        | Outcome::Handled(None)
        | Outcome::Ignored { .. }
        | Outcome::Declined(_) => acknowledgement(source),
    }
}
