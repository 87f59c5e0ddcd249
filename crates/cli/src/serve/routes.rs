//! Each route is one call to the database.

use std::sync::Arc;

use angarium_engine::queries;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::header::{self, AsHeaderName, HeaderMap};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use serde_json::{Map, Value, json};
use subtle::ConstantTimeEq;
use tokio_postgres::types::Type;

use super::body::Bodies;
use super::database::Load;
use super::inbound::Message;
use super::{Server, portal};

queries!("queries.sql": API, HEALTH, METRICS, OPENAPI);

type Shared = State<Arc<Server>>;
type Answer = Result<Response, Failed>;

/// An answer that is this process's own, in the shape of the API's errors.
pub struct Failed(StatusCode);

const AWAY: Failed = Failed(StatusCode::SERVICE_UNAVAILABLE);

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        let error = json!({"error": self.0.canonical_reason().map(str::to_lowercase)}).to_string();
        let retry = (self.0 == AWAY.0).then_some([(header::RETRY_AFTER, "5")]);
        (self.0, [(header::CONTENT_TYPE, "application/json")], retry, error).into_response()
    }
}

pub fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/in/{source}", any(receive))
        .route("/in/{source}/", any(receive))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(openapi))
        .merge(portal::router())
        .fallback(api)
        .with_state(server)
}

async fn receive(State(server): Shared, Path(source): Path<String>, request: Request) -> Answer {
    let (head, body) = request.into_parts();
    let body = server.inbound_bodies.read(body).await.map_err(Failed)?;
    let url = match &server.public_url {
        Some(public) => format!("{public}{}", target(&head.uri)),
        None => format!("http://{}{}", text(&head.headers, header::HOST), target(&head.uri)),
    };
    let fields: Map<_, _> =
        head.headers.keys().map(|name| (name.to_string(), text(&head.headers, name).into())).collect();
    let (source, headers) = (source.replace('\0', "?"), Value::Object(fields));
    let message = Message { source, body, headers, url, method: head.method };
    respond(server.inbound.receive(message).await.ok_or(AWAY)?, &server.inbound_bodies)
}

async fn api(State(server): Shared, request: Request) -> Answer {
    let (head, body) = request.into_parts();
    let token = text(&head.headers, header::AUTHORIZATION);
    let body = server.api_bodies.read(body).await.map_err(Failed)?;
    let turn = server.turns.take(&token).await;
    let row = server
        .api
        .call(
            API.sql(),
            &[
                (&token, Type::TEXT),
                (&head.method.as_str(), Type::TEXT),
                (&target(&head.uri), Type::TEXT),
                (&body.as_ref(), Type::BYTEA),
            ],
            Load { turn, bytes: body.as_ref().len() },
        )
        .await;
    let headers = [(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, respond(row.and_then(|row| row.try_get(0).ok()).ok_or(AWAY)?, &server.api_answers)?)
        .into_response())
}

/// Shows that the database is there, with the extension, and that this role may use it.
pub async fn health(State(server): Shared) -> Result<&'static str, Failed> {
    server.inbound.database().call(HEALTH.sql(), &[], Load::default()).await.map(|_| "ok\n").ok_or(AWAY)
}

async fn metrics(State(server): Shared, headers: HeaderMap) -> Answer {
    let expected = server.metrics_token.as_ref().ok_or(Failed(StatusCode::NOT_FOUND))?;
    let offered = text(&headers, header::AUTHORIZATION);
    if offered.split_whitespace().last().unwrap_or_default().as_bytes().ct_ne(expected.as_bytes()).into() {
        return Err(Failed(StatusCode::UNAUTHORIZED));
    }
    document(&server, METRICS.sql(), "text/plain; version=0.0.4; charset=utf-8").await
}

async fn openapi(State(server): Shared) -> Answer {
    document(&server, OPENAPI.sql(), "application/json").await
}

async fn document(server: &Server, statement: &str, content_type: &'static str) -> Answer {
    let row = server.api.call(statement, &[], Load::default()).await.ok_or(AWAY)?;
    Ok(([(header::CONTENT_TYPE, content_type)], row.get::<_, String>(0)).into_response())
}

fn target(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}

fn text(headers: &HeaderMap, name: impl AsHeaderName) -> String {
    let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.collect::<Vec<_>>().join(", ")
}

/// From an `angarium.response` as JSON, which is quicker to plan than a function in FROM.
fn respond(mut given: Value, bodies: &Bodies) -> Answer {
    let text = if let Value::String(text) = given["body"].take() { text } else { String::new() };
    let body = bodies.hold(text.into_bytes()).map_err(Failed)?;
    let build = || {
        let mut response = Response::builder().status(u16::try_from(given["status"].as_u64()?).ok()?);
        for (name, value) in given["headers"].as_object()? {
            response = response.header(name, value.as_str()?);
        }
        response.body(body).ok()
    };
    build().ok_or(Failed(StatusCode::INTERNAL_SERVER_ERROR))
}
