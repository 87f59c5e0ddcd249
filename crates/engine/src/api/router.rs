//! Finding a request's route, checking its token, and turning an error into a response.

use angarium_core::error::{Error, Result, SqlState};
use angarium_core::{json, text};
use schemars::JsonSchema;
use serde::Serialize;

use super::call::{Call, Request, Subject};
use super::route::Route;
use super::token::Token;
use super::{allowance, extract, routes};
use crate::database::{Stopped, Transaction};
use crate::host::{Host, Log};
use crate::response::{self, Response};
use crate::{args, queries};

queries!("queries.sql": FIND_ENDPOINT_IN_SCOPE, FIND_ENDPOINT_OF_DELIVERY);

const MAX_BODY_BYTES: usize = 256 * 1024;
const MAX_PATH_BYTES: usize = 128 * 1024;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody<'a> {
    error: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    details: &'a [&'a str],
}

fn refusal(status: u16, error: &str, details: &[&str]) -> Response {
    Response::json(status, json::print(&ErrorBody { error, details }))
}

/// The caller commits, and then sends the response. A request that fails has changed nothing.
pub fn answer<T: Transaction + 'static>(tx: &T, request: &Request<'_>) -> Response {
    // No route is nearly this long.
    let path = text::cut(request.path, 1000).split('?').next().unwrap_or_default();
    let mut segments: Vec<&str> = path.trim_matches('/').split('/').collect();
    let id = segments.get_mut(1).map(|id| std::mem::replace(id, "{id}"));
    let template = format!("/{}", segments.join("/"));
    let method = text::trim(request.method).to_ascii_uppercase();
    let method = if method == "HEAD" { "GET" } else { &method };

    let mut routes = routes::all::<T>();
    routes.retain(|route| route.path == template);
    let Some(route) = routes.iter().find(|route| route.method == method) else {
        let allowed: Vec<_> = routes.iter().map(|route| route.method).collect();
        return match allowed[..] {
            [] => refusal(404, "not found", &[]),
            _ => refusal(405, "method not allowed", &[]).with_header("allow", allowed.join(", ")),
        };
    };
    tx.savepoint(None, || authorize_and_run(tx, request, route, id)).unwrap_or_else(|stopped| match stopped {
        Stopped::Error(error) => explain(tx.host(), route, &error),
        Stopped::Timeout | Stopped::OutOfMemory => refusal(503, "the request could not be completed", &[]),
    })
}

fn authorize_and_run<T: Transaction>(
    tx: &T,
    request: &Request<'_>,
    route: &Route<T>,
    id: Option<&str>,
) -> Result<Response> {
    let Some(token) = Token::find(tx, request.token)? else {
        return Ok(refusal(401, "authentication required", &[]).with_header("www-authenticate", "Bearer"));
    };
    let subject = id.map(|id| find_subject(tx, &token, route.path, id)).transpose()?;
    if route.action.is_some_and(|action| !token.may(action)) {
        return Ok(refusal(403, "forbidden", &[]));
    } else if request.body.len() > MAX_BODY_BYTES {
        return Ok(refusal(413, "the body is larger than 256 kB", &[]));
    } else if request.path.len() > MAX_PATH_BYTES {
        return Ok(refusal(414, "the query is longer than 128 kB", &[]));
    }
    let owner = subject.as_ref().map_or(&token.owner, |subject| &subject.endpoint.owner);
    if let Some(wait) = allowance::spend(tx, owner, route.cost)? {
        let why = "the daily limit on tests, redeliveries and replays is reached";
        return Ok(
            refusal(429, "too many requests", &[why]).with_header("retry-after", wait.as_secs_f64().ceil())
        );
    }
    let body = (route.handler)(&Call { tx, request, token, subject })?;
    Ok(Response::json(route.status, body))
}

/// What is out of the token's scope is not found either.
fn find_subject(tx: &impl Transaction, token: &Token, path: &str, id: &str) -> Result<Subject> {
    let not_found = || Error::not_found("not found", "");
    let id = extract::parse_id(id).ok_or_else(not_found)?;
    let endpoint_id = match path.starts_with("/deliveries/") {
        true => FIND_ENDPOINT_OF_DELIVERY.optional_value(tx, args![id])?.ok_or_else(not_found)?,
        false => id,
    };
    let endpoint = FIND_ENDPOINT_IN_SCOPE.optional_row(tx, args![endpoint_id, token.scope()])?;
    Ok(Subject { id, endpoint: endpoint.ok_or_else(not_found)? })
}

fn explain<T>(host: &impl Host, route: &Route<T>, error: &Error) -> Response {
    let is_clients_fault = error.state.is_about_the_data()
        || [SqlState::INSUFFICIENT_PRIVILEGE, SqlState::SYNTAX_ERROR].contains(&error.state);
    if error.state == SqlState::NOT_FOUND {
        refusal(404, "not found", &[])
    } else if is_clients_fault {
        // Only the message is passed on. A detail can name an internal address, and a hint speaks of SQL.
        refusal(422, "validation failed", &[text::cut(&error.message, 1000)])
    } else {
        let warning = format!(
            "angarium could not answer {} {}: {}",
            route.method,
            route.path,
            json::print(&error.message)
        );
        host.log(Log::Warning(Error::warning(warning, "")));
        refusal(response::status_after(error), "the request could not be completed", &[])
    }
}
