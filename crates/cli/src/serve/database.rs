//! Calling angarium's functions. Each call is one transaction with no named statement, so a pooler
//! in transaction mode can stand in between.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use deadpool_postgres::{Manager, Object, Pool, PoolError, Runtime};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::body::UNCOUNTED_BYTES;
use super::turns::Turn;

type Arguments<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(5);

/// Above `angarium.handler_timeout`'s default, and below the patience of most senders.
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(20);

/// What becomes of a statement that outlasts its request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overdue {
    Cancel,
    /// Canceling a commit's wait for a standby would show a message as stored before it is safe.
    Await,
}

/// What a call carries beside its arguments.
#[derive(Default)]
pub struct Load {
    /// It lasts for as long as the connection is busy.
    pub turn: Option<Turn>,
    /// The size of the arguments, if they may be large.
    pub bytes: usize,
}

/// A connection's buffers never shrink, so one that has carried more than this is closed.
const MAX_KEPT_BUFFER_BYTES: usize = 16 * UNCOUNTED_BYTES;

pub struct Database {
    overdue: Overdue,
    pool: Pool,
    tls: MakeRustlsConnect,
    is_failing: AtomicBool,
}

impl Database {
    pub fn new(
        config: Config,
        tls: MakeRustlsConnect,
        size: usize,
        overdue: Overdue,
    ) -> anyhow::Result<Self> {
        let pool = Pool::builder(Manager::new(config, tls.clone()))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(WAIT_FOR_CONNECTION))
            .create_timeout(Some(WAIT_FOR_CONNECTION))
            .build()?;
        Ok(Self { overdue, pool, tls, is_failing: false.into() })
    }

    pub fn max_connections(&self) -> usize {
        self.pool.status().max_size
    }

    /// The statement's row, once it has committed. A spell of failures is logged once.
    pub async fn call(&self, statement: &str, arguments: Arguments<'_>, load: Load) -> Option<Row> {
        let result = self.query(statement, arguments, load).await;
        match (&result, self.is_failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => eprintln!("the database cannot be used: {error:#}"),
            (Ok(_), true) => eprintln!("the database is back"),
            _ => {}
        }
        result.ok()
    }

    async fn query(&self, statement: &str, arguments: Arguments<'_>, load: Load) -> anyhow::Result<Row> {
        let client = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => explain(error),
            other => other.into(),
        })?;
        let mut lease =
            Lease { database: self, deadline: Instant::now() + WAIT_FOR_ANSWER, unfinished: None, load };
        let client = lease.unfinished.insert(client);
        let rows = timeout_at(lease.deadline, client.query_typed(statement, arguments)).await?;
        let answer_bytes = rows.iter().flatten().map(Row::raw_size_bytes).sum();
        if let Some(client) = lease.unfinished.take() {
            put_back(client, lease.load.bytes.max(answer_bytes));
        }
        rows.map_err(explain)?.into_iter().next().ok_or_else(|| anyhow!("it returned no row"))
    }
}

fn put_back(client: Object, bytes_carried: usize) {
    if bytes_carried > MAX_KEPT_BUFFER_BYTES {
        drop(Object::take(client));
    }
}

fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    let Some(refusal) = error.as_db_error() else {
        return anyhow!(
            "{:#}; check --database-url, and PGPASSWORD and the other PG* variables",
            anyhow!(error)
        );
    };
    let fix = match *refusal.code() {
        SqlState::INVALID_SCHEMA_NAME => "; run CREATE EXTENSION angarium in it",
        SqlState::INSUFFICIENT_PRIVILEGE => "; call angarium.allow('<role>', 'serve')",
        _ => "",
    };
    // The rest of a server's error goes on to quote values, which may be secret.
    anyhow!("{}{fix}", refusal.message())
}

/// A statement whose client has gone runs on, and its connection serves no one else until it ends.
struct Lease<'a> {
    database: &'a Database,
    deadline: Instant,
    unfinished: Option<Object>,
    load: Load,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Some(client) = self.unfinished.take() else { return };
        let (tls, overdue, deadline) = (self.database.tls.clone(), self.database.overdue, self.deadline);
        let load = std::mem::take(&mut self.load);
        tokio::spawn(async move {
            // If any of these fails, the connection has closed, and the pool will drop it.
            if timeout_at(deadline, client.batch_execute("")).await.is_err() && overdue == Overdue::Cancel {
                let _ = client.cancel_token().cancel_query(tls).await;
            }
            let _ = client.batch_execute("").await;
            // What it was answered is not known, so it may have been large.
            drop((Object::take(client), load));
        });
    }
}
