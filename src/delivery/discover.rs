//! Finding the endpoints that have new work, without scanning the work that is already known.
//!
//! Whatever makes a delivery claimable, or changes an endpoint, stamps the row with its
//! transaction id. The rows that are new since a snapshot are then exactly those of the
//! transactions which that snapshot saw as running or not yet begun, in whatever order they commit.

use std::time::Duration;

use angarium_core::attempt::Outcome;
use angarium_core::schedule::Position;

use super::POLL_INTERVAL;
use super::flight::Flight;
use super::hooks::{self, Answer};
use super::order;
use crate::dispatch::routing;
use crate::handlers::inbox;
use crate::pg::datum::Time;
use crate::pg::spi::{Spi, statement};
use crate::{chores, metrics};

statement!(CLOCK = "clock.sql");
statement!(NEWS = "news.sql");
statement!(CHANGED_ENDPOINTS = "changed_endpoints.sql");
statement!(SWEEP = "sweep.sql");
statement!(RECOVER = "recover.sql");

/// Rows that arrive unstamped, or while the clock is set back, are found this late at worst.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

struct Seen {
    snapshot: String,
    at: Time,
}

pub struct Discovery {
    seen: Option<Seen>,
    next_sweep: Time,
    next_due: Time,
    has_url_predicate: bool,
    /// When to look again for dead workers' claims and stalled lines, because some were locked.
    next_recovery: Time,
    next_routing_check: Time,
}

impl Discovery {
    pub fn new() -> Self {
        Self {
            seen: None,
            next_sweep: Time::EARLIEST,
            next_due: Time::LATEST,
            has_url_predicate: false,
            next_recovery: Time::LATEST,
            next_routing_check: Time::EARLIEST,
        }
    }

    /// Forgets what was seen, for when a round was rolled back or the settings have changed.
    pub fn start_over(&mut self) {
        self.next_sweep = Time::EARLIEST;
    }

    pub fn recover_soon(&mut self) {
        self.next_recovery = self.next_recovery.min(Time::now() + POLL_INTERVAL);
    }

    /// The time at which there is something to look for, even if no one commits.
    pub fn next_work(&self) -> Time {
        self.next_due.min(self.next_sweep).min(self.next_recovery)
    }

    /// Tells the scheduler what is new, and returns the time up to which deliveries are due,
    /// with what the hook worker has answered.
    pub fn run(&mut self, spi: &Spi, flight: &mut Flight) -> (Time, Vec<Answer>) {
        let mut clock = spi.run(&CLOCK, &[]).one();
        let now = Seen { snapshot: clock.get::<&str>().to_owned(), at: clock.get() };
        self.next_due = clock.get::<Option<Time>>().unwrap_or(Time::LATEST);
        if std::mem::replace(&mut self.has_url_predicate, clock.get()) != self.has_url_predicate {
            flight.directory.forget_all();
            flight.recall(|_| true);
        }

        let clock_went_back = self.seen.as_ref().is_some_and(|seen| now.at < seen.at);
        let sweep = flight.directory.take_new_keys() || clock_went_back || now.at >= self.next_sweep;
        if sweep || now.at >= self.next_recovery {
            let is_complete = recover(spi, flight.token) & order::promote_stalled(spi);
            self.next_recovery = if is_complete { Time::LATEST } else { now.at + POLL_INTERVAL };
        }
        if sweep || now.at >= self.next_routing_check {
            routing::wake_if_needed(spi);
            self.next_routing_check = now.at + POLL_INTERVAL / 2;
        }
        let seen = self.seen.as_ref().filter(|_| !sweep);
        let snapshot = seen.map(|seen| seen.snapshot.as_str());
        for mut row in spi.run(&CHANGED_ENDPOINTS, &[spi.arg(snapshot)]) {
            flight.endpoint_changed(row.get(), row.get());
        }
        let answers = if sweep || flight.awaits_hooks() {
            hooks::take_answers(spi, snapshot, flight.token)
        } else {
            Vec::new()
        };
        let lanes = match seen {
            Some(seen) => {
                spi.run(&NEWS, &[spi.arg(seen.snapshot.as_str()), spi.arg(seen.at), spi.arg(now.at)])
            }
            None => {
                flight.directory.forget_all();
                chores::wake_for_retention();
                chores::wake_if_needed(spi);
                inbox::wake_if_needed(spi);
                self.next_sweep = now.at + SWEEP_INTERVAL;
                spi.run(&SWEEP, &[spi.arg(now.at)])
            }
        };
        for mut row in lanes {
            let (endpoint, owner, first_due): (_, _, Time) = (row.get(), row.get(), row.get());
            flight.scheduler.notice(
                endpoint,
                owner,
                Position::before(first_due.0),
                row.get::<i64>() as usize,
            );
        }
        (self.seen.insert(now).at, answers)
    }
}

/// Releases the claims of workers that have died, or that came with a restored dump.
/// Returns false if some of them are locked.
fn recover(spi: &Spi, token: i64) -> bool {
    let mut row = spi.run(&RECOVER, &[spi.arg(token)]).one();
    let (released, found): (i64, i64) = (row.get(), row.get());
    metrics::current().count_attempts(Outcome::Interrupted, released as u64);
    released == found
}
