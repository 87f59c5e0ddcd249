//! Kept-alive connections, within one budget of descriptors for all receivers.
//!
//! hyper-util's pool can neither cap idle connections across hosts nor pick one by its peer.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;
use crate::destination::Origin;

/// A request holds one socket, or two while it asks for A and AAAA records.
pub const DESCRIPTORS_PER_REQUEST: usize = 2;

/// Under the minute after which common load balancers drop an idle connection without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// Each idle connection holds buffers, so their number is capped even where descriptors abound.
const MAX_IDLE_CONNECTIONS: usize = 4096;

struct Idle {
    connection: Connection,
    since: Instant,
}

#[derive(Default)]
struct State {
    /// Oldest first. An origin with no idle connection keeps its entry until the next sweep.
    by_origin: std::collections::HashMap<Origin, VecDeque<Idle>>,
    idle: usize,
    busy: usize,
    generation: u64,
}

impl State {
    fn retain(&mut self, keep: impl Fn(&mut VecDeque<Idle>)) {
        self.by_origin.retain(|_, idle| {
            keep(idle);
            !idle.is_empty()
        });
        self.idle = self.by_origin.values().map(VecDeque::len).sum();
    }

    fn close_idle_since(&mut self, cutoff: Instant) {
        self.retain(|idle| idle.retain(|idle| idle.since > cutoff));
    }

    /// Closes the oldest eighth at once, so that the search is not repeated for every request.
    fn close_oldest(&mut self) {
        let mut ages: Vec<_> = self.by_origin.values().flatten().map(|idle| idle.since).collect();
        let (_, &mut cutoff, _) = ages.select_nth_unstable(self.idle / 8);
        self.close_idle_since(cutoff);
    }
}

pub struct Pool {
    descriptors: usize,
    state: Mutex<State>,
}

/// Counts a request's descriptors until it is dropped.
pub struct Busy<'a>(&'a Pool);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
    }
}

impl Pool {
    pub fn new(descriptors: usize) -> Self {
        Self { descriptors, state: Mutex::default() }
    }

    /// Closes idle connections until one more request fits the budget.
    pub fn make_room(&self) -> Busy<'_> {
        let mut state = self.state.lock();
        state.busy += 1;
        let spare = self.descriptors.saturating_sub(state.busy * DESCRIPTORS_PER_REQUEST);
        while state.idle > spare.min(MAX_IDLE_CONNECTIONS) {
            state.close_oldest();
        }
        Busy(self)
    }

    /// The most recently used connection to one of `addresses`.
    pub fn take(&self, origin: &Origin, addresses: &[IpAddr]) -> Option<Connection> {
        let mut state = self.state.lock();
        let idle = state.by_origin.get_mut(origin)?;
        let index = idle.iter().rposition(|idle| addresses.contains(&idle.connection.peer))?;
        let taken = idle.remove(index)?;
        state.idle -= 1;
        Some(taken.connection)
    }

    pub fn put(&self, origin: &Origin, connection: Connection, generation: u64) {
        let mut state = self.state.lock();
        if generation != state.generation || !connection.is_reusable() {
            return;
        }
        state.idle += 1;
        let idle = Idle { connection, since: Instant::now() };
        match state.by_origin.get_mut(origin) {
            Some(others) => others.push_back(idle),
            None => drop(state.by_origin.insert(origin.clone(), [idle].into())),
        }
    }

    /// Closes every idle connection, and returns the generation that may be pooled from now on.
    pub fn renew(&self) -> u64 {
        let mut state = self.state.lock();
        state.retain(VecDeque::clear);
        state.generation += 1;
        state.generation
    }

    pub async fn close_idle_connections(self: Arc<Self>) {
        loop {
            tokio::time::sleep(MAX_IDLE / 3).await;
            self.state.lock().retain(|idle| idle.retain(|idle| idle.since.elapsed() < MAX_IDLE));
        }
    }
}
