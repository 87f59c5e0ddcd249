//! Users' functions that have a say in each attempt: the URL predicate, the header source and the signer.

use std::collections::BTreeMap;

use angarium_core::envelope::Message;
use angarium_core::error::Result;
use angarium_core::headers::{self, Source};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::{Function, Row, Transaction};
use crate::endpoints::url_predicate::{self, Verdict};
use crate::endpoints::{self, StoredEndpoint};
use crate::functions::{Call, Cause, Failure};
use crate::time::Time;
use crate::{args, queries};

queries!("hooks.sql": LOAD_EVENT);

/// By their names in lower case.
pub type Headers = BTreeMap<String, String>;

#[derive(Clone)]
pub enum Answer {
    /// The request may go, with these added.
    Send(Headers),
    /// The URL predicate has refused it.
    Blocked(String),
    Failed(Failure),
}

#[derive(Deserialize)]
pub struct Delivery {
    pub id: Uuid,
    pub event_id: Uuid,
    pub event: String,
    pub attempt_count: i32,
}

#[derive(Deserialize)]
struct Event<'r> {
    wire_type: &'r str,
    created_at: Time,
    payload: &'r str,
}

/// The argument of a header source and of a signer.
#[derive(Serialize)]
struct Request<'a> {
    id: Uuid,
    timestamp: i64,
    event: &'a str,
    attempt: i32,
    endpoint_id: Uuid,
    owner: &'a str,
    url: &'a str,
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

pub fn ask(
    tx: &impl Transaction,
    endpoint: &StoredEndpoint,
    delivery: &Delivery,
    at: Time,
) -> Result<Answer> {
    match url_predicate::ask(tx, endpoint)? {
        Verdict::Allowed => {}
        Verdict::Refused(why) => return Ok(Answer::Blocked(why)),
        Verdict::Failed(failure) => return Ok(Answer::Failed(failure)),
    }
    let mut headers = Headers::new();
    if endpoint.header_source.is_none() && endpoint.signer.is_none() {
        return Ok(Answer::Send(headers));
    }
    let mut request = Request {
        id: delivery.id,
        timestamp: Timestamp::from(at).as_second(),
        event: &delivery.event,
        attempt: delivery.attempt_count + 1,
        endpoint_id: endpoint.id,
        owner: &endpoint.owner,
        url: &endpoint.url,
        body: request_body(tx, endpoint, delivery)?,
        secret: None,
    };
    for (function, source) in [(&endpoint.header_source, Source::User), (&endpoint.signer, Source::Signer)] {
        let Some(function) = function else { continue };
        if source == Source::Signer {
            request.secret = Some(endpoints::signing_secret(tx.host(), endpoint)?);
        }
        match ask_for_headers(tx, function, &request, source) {
            Ok(more) => headers.extend(more),
            Err(failure) => return Ok(Answer::Failed(failure)),
        }
    }
    Ok(Answer::Send(headers))
}

/// None if its event was deleted.
pub fn request_body(
    tx: &impl Transaction,
    endpoint: &StoredEndpoint,
    delivery: &Delivery,
) -> Result<Option<String>> {
    let mut body = None;
    tx.run(&LOAD_EVENT, args![delivery.event_id, &endpoint.owner], |row| {
        let Event { wire_type, created_at, payload } = row.read()?;
        let message = Message {
            id: delivery.id,
            event: wire_type,
            created_at: created_at.into(),
            payload: payload.as_bytes(),
        };
        body = String::from_utf8(endpoint.envelope.wrap(&message)).ok();
        Ok(())
    })?;
    Ok(body)
}

fn ask_for_headers(
    tx: &impl Transaction,
    function: &Function,
    request: &Request<'_>,
    source: Source,
) -> Result<Headers, Failure> {
    let argument = angarium_core::json::print(request);
    let json = Call::with_jsonb(function, &argument).hiding(request.secret.as_deref()).run(tx)?;
    let failure = |reason: &str| Failure::new(function, Cause::Error, reason);
    let headers =
        headers::parse(json.as_deref().unwrap_or("{}"), source).map_err(|why| failure(&why.message))?;
    if headers.is_empty() && source == Source::Signer {
        return Err(failure("it returned no header"));
    }
    Ok(headers::to_texts(&headers))
}
