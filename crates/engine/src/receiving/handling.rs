//! Routing a stored message to its handler, and running that. Sync and async ones both come through here.

use std::borrow::Cow;
use std::time::Instant;

use angarium_core::error::{Error, Result};
use angarium_core::inbound::Received;
use angarium_core::metrics::inbound::Event;
use angarium_core::{json, text};
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::message::Message;
use super::options::Otherwise;
use super::outcome::Outcome;
use super::routes::{self, Handler, Route};
use super::source::Source;
use crate::database::{Function, Row, Stopped, Transaction};
use crate::functions::{Call, Cause, Failure};
use crate::host::{Host, Log};
use crate::response::{self, Response};
use crate::{args, queries};

queries!("queries.sql": LOAD_REQUEST, LOAD_PAYLOAD, MARK_MESSAGE);

/// When a message is handled, which decides what may be done for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// As it arrives, in a transaction of its own. An async handler is left for later.
    Arrival,
    /// The same, in a transaction that others share. No user's function may run.
    SharedArrival,
    /// In an inbox worker.
    Background,
}

#[derive(Deserialize)]
struct StoredRequest<'r> {
    url: Option<&'r str>,
    headers: &'r str,
    body: &'r [u8],
}

/// An `angarium.response` as JSON.
#[derive(Deserialize)]
struct HandlersResponse<'a> {
    status: Option<i64>,
    #[serde(borrow)]
    headers: Option<&'a RawValue>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

pub fn handle(
    tx: &impl Transaction,
    source: &Source,
    id: Uuid,
    key: Option<&str>,
    moment: Moment,
) -> Result<Outcome> {
    let Some(route) = source.route(key) else { return Ok(unrouted(source, key)) };
    let may_run_functions = || match moment {
        Moment::SharedArrival => {
            Err(Error::not_ready("the request needs a transaction of its own", "Call receive."))
        }
        Moment::Arrival | Moment::Background => Ok(()),
    };
    let handler = match (route.by_convention, key, &route.via) {
        (false, ..) => route.find_handler(tx, None)?,
        (true, None, _) => None,
        (true, Some(key), None) => route.find_handler(tx, Some(&routes::conventional_name(key)))?,
        (true, Some(key), Some(via)) => {
            match may_run_functions().map(|()| Call::with_text(via, key).run(tx))? {
                Ok(name) => route.find_handler(tx, Some(&name.unwrap_or_default()))?,
                Err(failure) => return Ok(failure.into()),
            }
        }
    };
    let Some(handler) = handler else {
        let missing = || Outcome::Failed(format!("handler {} does not exist", route.handler.name));
        return Ok(if route.by_convention { unrouted(source, key) } else { missing() });
    };
    if moment != Moment::Background && !route.is_sync(source.mode(), handler.responds) {
        return Ok(Outcome::Pending(None));
    }
    may_run_functions()?;

    let began = Instant::now();
    let outcome = run(tx, source, id, route, &handler)?;
    tx.host().count_inbound(source.id, Event::HandlerRun { outcome: outcome.state(), took: began.elapsed() });
    Ok(outcome)
}

fn unrouted(source: &Source, key: Option<&str>) -> Outcome {
    if source.routes.is_empty() {
        Outcome::Received
    } else if source.options.otherwise.is_some_and(|otherwise| otherwise.0 == Otherwise::Ack) {
        Outcome::Ignored { has_key: key.is_some() }
    } else {
        Outcome::Failed(format!("no handler for key {}", key.map_or("NULL".to_owned(), text::quote_whole)))
    }
}

fn run(
    tx: &impl Transaction,
    source: &Source,
    id: Uuid,
    route: &Route,
    handler: &Handler,
) -> Result<Outcome> {
    let function = Function { name: handler.name.clone(), ..route.handler.clone() };
    let input = match handler.takes_request {
        true => with_stored(tx, source, id, |message, row| Ok(message.as_request(&row.read()?)))?,
        false => LOAD_PAYLOAD.optional_value(tx, args![id, &source.owner])?,
    };
    let Some(input) = input else {
        return Ok(Failure::new(&function, Cause::Error, "there is nothing to call it with").into());
    };
    tx.check_constraints_now()?;
    let call = || Call::new(&function, &handler.arguments, &input).giving_json(handler.responds).run(tx);
    if !handler.responds {
        return Ok(call().map_or_else(Outcome::from, |_| Outcome::Handled(None)));
    }

    // A handler whose response cannot be sent has failed, so its writes are undone.
    let responded = tx.savepoint(None, || match call() {
        Ok(json) => Ok(Outcome::Handled(json.as_deref().map(read_response).transpose()?)),
        Err(failure) => Ok(failure.into()),
    });
    match responded {
        Ok(outcome) => Ok(outcome),
        Err(Stopped::Error(error)) => Ok(Failure::new(&function, Cause::Error, &error.message).into()),
        Err(_) => Ok(Failure::new(&function, Cause::Timeout, "timed out").into()),
    }
}

fn read_response(json: &str) -> Result<Response> {
    let invalid = || {
        let hint = "Give a status from 200 to 599, and each header as one line of text.";
        Error::invalid("its response has an invalid status or header", hint)
    };
    let HandlersResponse { status, headers, body } = serde_json::from_str(json).map_err(|_| invalid())?;
    let status = status.unwrap_or(200).try_into().ok().filter(|status| response::STATUSES.contains(status));
    let headers =
        Some(Received::parse(headers.map_or("", RawValue::get)).into_map()).filter(response::can_be_sent);
    status.zip(headers).map(|(status, headers)| Response::shaped(status, headers, body)).ok_or_else(invalid)
}

/// Hands `visit` a message as it was stored, and its row. None if it has been deleted.
pub fn with_stored<T: Transaction, R>(
    tx: &T,
    source: &Source,
    id: Uuid,
    mut visit: impl FnMut(&Message<'_>, &T::Row<'_>) -> Result<R>,
) -> Result<Option<R>> {
    let mut result = None;
    tx.run(&LOAD_REQUEST, args![id, &source.owner], |row| {
        let StoredRequest { url, headers, body } = row.read()?;
        let message = Message {
            source,
            id,
            method: "POST",
            url: url.map(Cow::from),
            headers: Received::parse(headers),
            body,
        };
        result = Some(visit(&message, row)?);
        Ok(())
    })?;
    Ok(result)
}

/// Writes what became of a message, in the transaction that holds its handler's writes.
pub fn mark(tx: &impl Transaction, id: Uuid, owner: &str, outcome: &Outcome) -> Result<()> {
    let args = args![id, owner, outcome.state(), outcome.error(), outcome.counts_as_attempt()];
    let source: Option<String> = MARK_MESSAGE.optional_value(tx, args)?;
    if let (Outcome::Failed(why), Some(source)) = (outcome, source) {
        let warning =
            format!("angarium could not handle message {id} of source \"{source}\": {}", json::print(why));
        tx.host().log(Log::Warning(Error::warning(warning, "See angarium.inbox.")));
    }
    Ok(())
}
