//! Finding the endpoints that have new work, without scanning the work that is already known.
//!
//! Whatever makes a delivery claimable, or changes an endpoint, stamps the row with its
//! transaction id. The rows that are new since a snapshot are then exactly those of the
//! transactions which that snapshot saw as running or not yet begun, in whatever order they commit.

use std::time::Duration;

use angarium_core::attempt::Outcome;
use angarium_core::error::Result;
use angarium_core::schedule::Position;
use serde::Deserialize;
use uuid::Uuid;

use super::hook_calls::{self, Answer};
use super::in_flight::InFlight;
use super::ordering;
use crate::database::{Row, Transaction};
use crate::host::Host;
use crate::time::Time;
use crate::worker::POLL_INTERVAL;
use crate::{args, maintenance, queries, receiving, routing};

queries!("discovery.sql": READ_CLOCK, TAKE_CHANGED_ENDPOINTS, FIND_NEW_WORK, SWEEP, RECOVER);

/// Rows that arrive without a stamp, or while the clock is set back, are found this late at worst.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct Clock {
    snapshot: String,
    now: Time,
    /// When the next retry or scheduled delivery falls due.
    next_due: Option<Time>,
    has_url_predicate: bool,
}

#[derive(Deserialize)]
struct ChangedEndpoint<'r> {
    endpoint_id: Uuid,
    owner: &'r str,
}

#[derive(Deserialize)]
struct Lane<'r> {
    endpoint_id: Uuid,
    owner: &'r str,
    first_due: Time,
    count: usize,
}

#[derive(Deserialize)]
struct Recovery {
    found: u64,
    released: u64,
}

pub struct Discovery {
    /// As the last round read it.
    last: Option<Clock>,
    next_sweep: Time,
    /// When to look again for dead workers' claims and stalled groups, because some were locked.
    next_recovery: Time,
    next_routing_check: Time,
}

impl Discovery {
    pub fn new() -> Self {
        Self {
            last: None,
            next_sweep: Time::EARLIEST,
            next_recovery: Time::LATEST,
            next_routing_check: Time::EARLIEST,
        }
    }

    /// Has the next round look at everything, as after a rollback or a change of settings.
    pub fn start_over(&mut self) {
        self.next_sweep = Time::EARLIEST;
    }

    pub fn recover_soon(&mut self) {
        self.next_recovery = self.next_recovery.min(Time::now() + POLL_INTERVAL);
    }

    /// The time at which there is something to look for, even if no one commits.
    pub fn next_work(&self) -> Time {
        let next_due = self.last.as_ref().and_then(|last| last.next_due).unwrap_or(Time::LATEST);
        next_due.min(self.next_sweep).min(self.next_recovery)
    }

    /// Tells the scheduler what is new. Returns the time up to which deliveries are due, and what the
    /// hook worker has answered.
    pub fn run<T: Transaction>(&mut self, tx: &T, in_flight: &mut InFlight) -> Result<(Time, Vec<Answer>)> {
        let clock: Clock = READ_CLOCK.row(tx, args![])?;
        let last = self.last.take();
        if last.as_ref().is_none_or(|last| last.has_url_predicate != clock.has_url_predicate) {
            in_flight.endpoints.forget_all();
            in_flight.take_back_unsent();
        }
        // Without a last round to go on from, this one sweeps the whole queue.
        let has_new_keys = in_flight.endpoints.take_key_change(tx.host());
        let since = last.filter(|last| last.now <= clock.now && clock.now < self.next_sweep && !has_new_keys);
        let snapshot = since.as_ref().map(|since| &since.snapshot);
        self.run_due_checks(tx, in_flight.token, clock.now, since.is_none())?;

        tx.run(&TAKE_CHANGED_ENDPOINTS, args![snapshot], |row| {
            row.read()
                .map(|ChangedEndpoint { endpoint_id, owner }| in_flight.endpoint_changed(endpoint_id, owner))
        })?;
        let answers = if since.is_none() || in_flight.awaits_hooks() {
            hook_calls::take_answers(tx, snapshot, in_flight.token)?
        } else {
            Vec::new()
        };

        let InFlight { scheduler, endpoints, .. } = in_flight;
        let notice = |row: &T::Row<'_>| {
            let Lane { endpoint_id, owner, first_due, count } = row.read()?;
            scheduler.notice(endpoint_id, owner, Position::before(first_due.0), count);
            Ok(())
        };
        match &since {
            Some(since) => tx.run(&FIND_NEW_WORK, args![&since.snapshot, since.now, clock.now], notice)?,
            None => {
                endpoints.forget_all();
                self.next_sweep = clock.now + SWEEP_INTERVAL;
                tx.run(&SWEEP, args![clock.now], notice)?;
            }
        }
        Ok((self.last.insert(clock).now, answers))
    }

    /// Recovery, and waking the other workers for work that no commit has announced.
    fn run_due_checks(&mut self, tx: &impl Transaction, token: i64, now: Time, is_sweep: bool) -> Result<()> {
        if is_sweep || now >= self.next_recovery {
            let (are_all_released, are_all_promoted) = (recover(tx, token)?, ordering::promote_stalled(tx)?);
            self.next_recovery =
                if are_all_released && are_all_promoted { Time::LATEST } else { now + POLL_INTERVAL };
        }
        if is_sweep || now >= self.next_routing_check {
            routing::wake_if_needed(tx)?;
            self.next_routing_check = now + POLL_INTERVAL / 2;
        }
        if is_sweep {
            maintenance::wake_for_retention(tx.host());
            maintenance::wake_if_needed(tx)?;
            receiving::wake_if_needed(tx)?;
        }
        Ok(())
    }
}

/// Releases the claims of workers that have died, or that came with a restored dump.
/// Returns false if some of them are locked.
fn recover(tx: &impl Transaction, token: i64) -> Result<bool> {
    let Recovery { found, released } = RECOVER.row(tx, args![token])?;
    tx.host().metrics().count_attempts(Outcome::Interrupted, released);
    Ok(released == found)
}
