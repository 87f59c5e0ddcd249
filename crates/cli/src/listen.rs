//! `angarium listen`: a receiver for trying deliveries out.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use angarium_core::signature::standard::{Secret, SignatureHeaders};
use angarium_core::signature::window::Window;
use anyhow::Context;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use jiff::Timestamp;
use tokio::net::TcpListener;

use crate::indent::indent;

const MAX_BODY_BYTES: usize = 257 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1; 0 picks a free one.
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The endpoint's signing secret. Without it, nothing is verified.
    #[arg(long, env = "ANGARIUM_SECRET", hide_env_values = true)]
    secret: Option<String>,
    /// Answer the first N requests with 500, to see retries.
    #[arg(long, value_name = "N", default_value_t = 0)]
    fail: u64,
    /// Wait this long before each answer, to see timeouts: such as 30s or 500ms.
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_time)]
    stall: Duration,
}

fn parse_time(given: &str) -> Result<Duration, humantime::DurationError> {
    given
        .trim()
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(&given.to_lowercase()))
}

struct Receiver {
    secret: Option<Secret>,
    fail: u64,
    stall: Duration,
    received: AtomicU64,
}

pub async fn run(Options { port, secret, fail, stall }: Options) -> anyhow::Result<()> {
    let secret = secret.as_deref().map(Secret::parse_for_verifying).transpose()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("could not listen on port {port}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    let receiver = Arc::new(Receiver { secret, fail, stall, received: AtomicU64::new(0) });
    let app =
        Router::new().fallback(receive).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(receiver);
    Ok(axum::serve(listener, app).await?)
}

async fn receive(
    State(receiver): State<Arc<Receiver>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let given = SignatureHeaders::from_headers(|name| headers.get(name)?.to_str().ok());
    let window = Window { now: Timestamp::now(), tolerance: Window::USUAL_TOLERANCE };
    let verified = receiver.secret.as_ref().map(|secret| secret.verify(given, &body, window));
    let (status, verdict) = match verified {
        _ if receiver.received.fetch_add(1, Ordering::Relaxed) < receiver.fail => {
            (StatusCode::INTERNAL_SERVER_ERROR, "failing on purpose".to_owned())
        }
        Some(Ok(())) => (StatusCode::OK, "signature verified".to_owned()),
        Some(Err(rejection)) => (StatusCode::UNAUTHORIZED, format!("rejected: {rejection}")),
        None => (StatusCode::OK, "not verified: no --secret".to_owned()),
    };
    // A body must not be able to drive the terminal.
    let printable = |c: char| if c.is_control() && c != '\n' { char::REPLACEMENT_CHARACTER } else { c };
    let (code, id, body) = (status.as_u16(), given.id, indent(&String::from_utf8_lossy(&body)));
    let shown = format!("{method} {uri} -> {code} {verdict}\nwebhook-id: {id}\n{body}\n");
    println!("{}", shown.chars().map(printable).collect::<String>());
    tokio::time::sleep(receiver.stall).await;
    (status, verdict)
}
