//! Kept-alive connections, within one budget of descriptors for all receivers.
//!
//! hyper-util's pool can neither cap idle connections across hosts nor pick one by its peer. It
//! also dials whenever none is idle, which meets a burst with thousands of TLS handshakes where a
//! few dozen connections would have been done sooner. Here a request waits briefly instead.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::connection::Connection;
use crate::request::PoolKey;

/// A request holds one socket, or two while it asks for A and AAAA records.
pub const DESCRIPTORS_PER_REQUEST: usize = 2;

/// Under the minute after which common load balancers drop an idle connection without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// Each idle connection holds buffers, so their number is capped even where descriptors abound.
const MAX_IDLE_CONNECTIONS: usize = 4096;

/// While a host answers faster than this, its next free connection is worth waiting for.
const QUICK: Duration = Duration::from_millis(40);

/// The connections being opened to one host, beyond which requests wait for the first of them.
const MAX_DIALS: usize = 8;

/// No request waits longer than this for a connection that it could open itself. A full line has to
/// pass within it on a busy CPU, or all of it dials, and the handshakes slow it further.
const PATIENCE: Duration = Duration::from_millis(500);

struct Idle {
    connection: Connection,
    since: Instant,
}

#[derive(Default)]
struct Host {
    /// Oldest first. An HTTP/2 connection stays here while it is in use.
    idle: Mutex<VecDeque<Idle>>,
    /// Requests take their turn here, so that only the first of them watches for changes.
    line: tokio::sync::Mutex<()>,
    changed: Notify,
    dials: AtomicUsize,
    last_quick_answer: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub struct Pool {
    descriptors: usize,
    hosts: Mutex<HashMap<PoolKey, Arc<Host>>>,
    idle: AtomicUsize,
    busy: AtomicUsize,
    waiting: AtomicUsize,
    generation: AtomicUsize,
    /// Kept here, since responses outlive a client that a reload replaces.
    pub response_bytes: Arc<AtomicUsize>,
}

/// Adds one to a count for as long as it lives.
pub struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Pool {
    pub fn new(descriptors: usize) -> Self {
        Self { descriptors, ..Self::default() }
    }

    /// Counts one more request, and closes idle connections until it fits the budget.
    pub fn make_room(&self) -> Counted<'_> {
        let request = Counted::new(&self.busy);
        let spare =
            self.descriptors.saturating_sub(self.busy.load(Ordering::Relaxed) * DESCRIPTORS_PER_REQUEST);
        while self.idle.load(Ordering::Relaxed) > spare.min(MAX_IDLE_CONNECTIONS) {
            // The oldest eighth goes at once, so that the search is not repeated for every request.
            let mut ages = Vec::new();
            self.hosts
                .lock()
                .values()
                .for_each(|host| ages.extend(host.idle.lock().iter().map(|idle| idle.since)));
            let eighth = ages.len() / 8;
            let (_, &mut cutoff, _) = ages.select_nth_unstable(eighth);
            self.retain(|idle| idle.since > cutoff);
        }
        request
    }

    pub fn to(&self, key: &PoolKey, generation: usize) -> HostPool<'_> {
        let mut hosts = self.hosts.lock();
        let known = hosts.get(key).cloned();
        let host = known.unwrap_or_else(|| Arc::clone(hosts.entry(key.clone()).or_default()));
        HostPool { pool: self, host, generation }
    }

    /// Requests that are waiting for a connection to come free.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }

    /// Closes every idle connection, and returns the generation that may be pooled from now on.
    pub fn renew(&self) -> usize {
        self.retain(|_| false);
        self.generation.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub async fn close_idle_connections(self: Arc<Self>) {
        loop {
            tokio::time::sleep(MAX_IDLE / 3).await;
            self.retain(|idle| idle.since.elapsed() < MAX_IDLE && idle.connection.is_reusable());
        }
    }

    fn retain(&self, keep: impl Fn(&Idle) -> bool) {
        let mut kept = 0;
        self.hosts.lock().retain(|_, host| {
            let mut idle = host.idle.lock();
            idle.retain(&keep);
            kept += idle.len();
            !idle.is_empty() || Arc::strong_count(host) > 1
        });
        self.idle.store(kept, Ordering::Relaxed);
    }
}

/// One request's view of the connections to its host.
pub struct HostPool<'a> {
    pool: &'a Pool,
    host: Arc<Host>,
    generation: usize,
}

impl HostPool<'_> {
    /// A connection to one of `addresses`, or None when it is better to open a new one.
    pub async fn reuse(&self, addresses: &[IpAddr]) -> Option<Connection> {
        let (host, arrived) = (&self.host, Instant::now());
        let _waiting = Counted::new(&self.pool.waiting);
        let _turn = host.line.lock().await;
        loop {
            if let Some(connection) = self.take_idle(addresses) {
                return Some(connection);
            }
            let is_quick = host.last_quick_answer.lock().is_some_and(|at| at.elapsed() < QUICK / 2);
            let worth_waiting = is_quick || host.dials.load(Ordering::Relaxed) >= MAX_DIALS;
            let is_in_use = Arc::strong_count(host) > 2;
            if !worth_waiting || !is_in_use || arrived.elapsed() > PATIENCE {
                return None;
            }
            let _ = timeout(QUICK / 2, host.changed.notified()).await;
        }
    }

    /// The most recently used, so that connections which are not needed grow old and are closed.
    fn take_idle(&self, addresses: &[IpAddr]) -> Option<Connection> {
        let mut idle = self.host.idle.lock();
        let fits = |Idle { connection, .. }: &Idle| {
            addresses.contains(&connection.peer)
                && connection.http2_handle().is_none_or(|handle| handle.is_open() && handle.has_room())
        };
        let index = idle.iter().rposition(fits)?;
        let Idle { connection, since } = &mut idle[index];
        if let Some(handle) = connection.http2_handle() {
            *since = Instant::now();
            return Some(Connection::http2(connection.peer, handle.clone()));
        }
        self.pool.idle.fetch_sub(1, Ordering::Relaxed);
        idle.remove(index).map(|idle| idle.connection)
    }

    pub async fn dial<E>(&self, open: impl Future<Output = Result<Connection, E>>) -> Result<Connection, E> {
        let dialling = Counted::new(&self.host.dials);
        let opened = open.await;
        drop(dialling);
        if let Ok(connection) = &opened
            && let Some(handle) = connection.http2_handle()
        {
            self.keep(Connection::http2(connection.peer, handle.clone()));
        }
        self.host.changed.notify_one();
        opened
    }

    /// Takes a connection back after an exchange that began at `began`, or closes it.
    pub fn put(&self, connection: Connection, began: Instant) {
        if connection.is_reusable() {
            let now = Instant::now();
            if now - began < QUICK {
                *self.host.last_quick_answer.lock() = Some(now);
            }
            if connection.http2_handle().is_none() {
                self.keep(connection);
            }
        } else if connection.http2_handle().is_some() {
            let mut idle = self.host.idle.lock();
            let before = idle.len();
            idle.retain(|idle| idle.connection.is_reusable());
            self.pool.idle.fetch_sub(before - idle.len(), Ordering::Relaxed);
        }
        self.host.changed.notify_one();
    }

    fn keep(&self, connection: Connection) {
        if self.generation == self.pool.generation.load(Ordering::Relaxed) {
            self.host.idle.lock().push_back(Idle { connection, since: Instant::now() });
            self.pool.idle.fetch_add(1, Ordering::Relaxed);
        }
    }
}
