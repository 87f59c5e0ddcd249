//! Handing inbound requests to the database. Small ones that wait at the same time share a call and
//! its commit. One that the database hands back has a transaction to itself.

use std::sync::Arc;
use std::time::Instant;

use angarium_engine::queries;
use axum::http::Method;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore, mpsc, oneshot};
use tokio_postgres::types::Type;

use super::body::{Counted, UNCOUNTED_BYTES};
use super::database::{Database, Load, WAIT_FOR_CONNECTION};

queries!("queries.sql": RECEIVE, RECEIVE_BATCH);

/// Each takes a subtransaction, and a session with more than 64 slows down all others.
const BATCH: usize = 32;

pub struct Message {
    pub source: String,
    pub body: Counted,
    pub headers: Value,
    pub url: String,
    pub method: Method,
}

struct Waiting {
    message: Arc<Message>,
    since: Instant,
    /// Gets null if the message has to go alone, and is dropped if the call fails.
    response: oneshot::Sender<Value>,
}

pub struct Inbound {
    alone: Database,
    waiting: mpsc::Sender<Waiting>,
    /// For the large bodies that are on their way to the database, of which the driver keeps two copies.
    large_bytes: Arc<Semaphore>,
}

impl Inbound {
    /// The two have their own connections, so that slow handlers hold up no batch.
    pub fn start(alone: Database, batched: Database, max_body_bytes: u32) -> Self {
        let connections = batched.max_connections();
        let (waiting, queue) = mpsc::channel(BATCH * connections);
        let shared = Arc::new((batched, Mutex::new(queue)));
        for shared in std::iter::repeat_n(shared, connections) {
            tokio::spawn(async move { send_batches(&shared.0, &shared.1).await });
        }
        Self { alone, waiting, large_bytes: Semaphore::new(2 * max_body_bytes as usize).into() }
    }

    pub fn database(&self) -> &Database {
        &self.alone
    }

    /// An `angarium.response` as JSON, once the message has committed.
    pub async fn receive(&self, message: Message) -> Option<Value> {
        let message = Arc::new(message);
        let mut load = Load { bytes: message.body.as_ref().len(), turn: None };
        if load.bytes > UNCOUNTED_BYTES {
            // It would also hold up the rest of a batch.
            let turn = Arc::clone(&self.large_bytes).acquire_many_owned(load.bytes as u32);
            load.turn = Some(tokio::time::timeout(WAIT_FOR_CONNECTION, turn).await.ok()?.ok()?);
        } else if message.method == Method::POST {
            let response = self.join_batch(Arc::clone(&message)).await?;
            if !response.is_null() {
                return Some(response);
            }
        }
        let Message { source, body, headers, url, method } = &*message;
        let (body, method) = (body.as_ref(), method.as_str());
        let arguments = [
            (source as _, Type::TEXT),
            (&body as _, Type::BYTEA),
            (headers as _, Type::JSONB),
            (url as _, Type::TEXT),
            (&method as _, Type::TEXT),
        ];
        self.alone.call(RECEIVE.sql(), &arguments, load).await?.try_get(0).ok()
    }

    async fn join_batch(&self, message: Arc<Message>) -> Option<Value> {
        let (response, answered) = oneshot::channel();
        self.waiting.send(Waiting { message, since: Instant::now(), response }).await.ok()?;
        answered.await.ok()
    }
}

async fn send_batches(database: &Database, queue: &Mutex<mpsc::Receiver<Waiting>>) {
    let mut batch = Vec::new();
    while queue.lock().await.recv_many(&mut batch, BATCH).await > 0 {
        batch
            .retain(|waiting| waiting.since.elapsed() < WAIT_FOR_CONNECTION && !waiting.response.is_closed());
        if batch.is_empty() {
            continue;
        }
        let responses = call(database, &batch).await.unwrap_or_default();
        for (waiting, response) in batch.drain(..).zip(responses) {
            // Its client may have gone meanwhile.
            let _ = waiting.response.send(response);
        }
    }
}

async fn call(database: &Database, batch: &[Waiting]) -> Option<Vec<Value>> {
    let (sources, bodies, headers, urls): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = batch
        .iter()
        .map(|Waiting { message, .. }| {
            (&message.source, message.body.as_ref(), &message.headers, &message.url)
        })
        .collect();
    let arguments = [
        (&sources as _, Type::TEXT_ARRAY),
        (&bodies as _, Type::BYTEA_ARRAY),
        (&headers as _, Type::JSONB_ARRAY),
        (&urls as _, Type::TEXT_ARRAY),
    ];
    let row = database.call(RECEIVE_BATCH.sql(), &arguments, Load::default()).await?;
    serde_json::from_value(row.try_get(0).ok()?).ok()
}
