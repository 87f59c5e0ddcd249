//! Recording: log each attempt, then move its delivery to history or back into the queue.

use angarium_core::attempt::{Attempt, Failure, Outcome};
use angarium_core::retry::{FinalState, Next};
use rustc_hash::{FxHashMap, FxHashSet};
use uuid::Uuid;

use super::flight::{Flight, Landed, Ticket};
use super::observe::Observation;
use super::tally::Tallies;
use super::{order, responses};
use crate::metrics;
use crate::pg::datum::{Tid, Time};
use crate::pg::spi::{Row, Spi, statement};

statement!(LOCK = "lock.sql");
statement!(STILL_CLAIMED = "still_claimed.sql");
statement!(LOG = "log.sql");
statement!(FINISH = "finish.sql");
statement!(ANNOUNCE_EXHAUSTED = "announce_exhausted.sql");
statement!(REQUEUE = "requeue.sql");

/// New response bodies in one batch, which keeps its arrays far below Postgres's limit.
const MAX_BATCH_BYTES: usize = 32 << 20;

pub struct Recorded {
    /// How many of the flight's results this round took on.
    pub tried: usize,
    /// Those of them whose rows a user has locked.
    pub held_up: FxHashSet<Uuid>,
    pub tallies: Tallies,
    pub observations: Vec<Observation>,
    pub advanced_lines: bool,
    pub left_line_stalled: bool,
}

/// A result with its locked queue row, brought up to date.
pub struct Entry<'a> {
    pub ticket: &'a Ticket,
    pub attempt: Option<&'a Attempt>,
    /// What is logged of the response's body.
    pub body: Option<&'a str>,
    place: Tid,
    event_id: Uuid,
    pub event: &'a str,
    pub attempt_count: i32,
    pub forced: bool,
    last_attempt_at: Option<Time>,
    created_at: Time,
    ordering_key: Option<&'a str>,
    /// Whether a user asked to cancel it.
    withdrawn: bool,
    /// In this attempt, or before it was redelivered.
    has_succeeded: bool,
    /// None leaves the delivery where it is in the queue.
    next: Option<Next>,
}

/// Never waits for a user's transaction: a result whose row is locked is kept for a later round.
pub fn record(spi: &Spi, flight: &Flight) -> Option<Recorded> {
    let batch = &flight.landed[..flight.held_up + batch_size(&flight.landed[flight.held_up..])];
    if batch.is_empty() && flight.tallies.is_empty() {
        return None;
    }
    // A lock follows a row to its newest version, which the round's snapshot might not show.
    let spi = &spi.latest();
    let mut unmatched: FxHashMap<Uuid, &Landed> =
        batch.iter().map(|landed| (landed.ticket.delivery, landed)).collect();
    let locked = spi.run(&LOCK, &[spi.array(unmatched.keys()), spi.arg(flight.token)]);
    let mut entries: Vec<_> =
        locked.filter_map(|mut row| Some(Entry::new(unmatched.remove(&row.get())?, row))).collect();

    // The rest are locked, or else were erased while they were in flight.
    let mut held_up = FxHashSet::default();
    if !unmatched.is_empty() {
        let args = [spi.array(unmatched.keys()), spi.arg(flight.token)];
        held_up.extend(spi.run(&STILL_CLAIMED, &args).map(|mut row| row.get::<Uuid>()));
    }

    entries.sort_by_key(|entry| entry.attempt.map(|attempt| attempt.ended_at));
    responses::apply_allowances(spi, &mut entries, &flight.settings);
    log(spi, &entries);
    requeue(spi, &entries);
    let mut tallies = flight.tallies.clone();
    finish(spi, &entries, &mut tallies);
    // One that goes back into its line may now be behind an earlier one, which was parked meanwhile.
    let lines: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry.ticket.grant.endpoint, entry.ordering_key?))).collect();
    let observations =
        entries.iter().filter_map(|entry| Observation::of(entry, flight.settings.log_attempts)).collect();
    Some(Recorded {
        tried: batch.len(),
        held_up,
        tallies: tallies.apply(spi, &flight.settings),
        observations,
        advanced_lines: !lines.is_empty(),
        left_line_stalled: !order::promote(spi, &lines),
    })
}

fn batch_size(landed: &[Landed]) -> usize {
    let mut bytes = 0;
    let fits = |landed: &&Landed| {
        let before = bytes;
        bytes +=
            landed.attempt.as_ref().and_then(Attempt::response).map_or(0, |response| response.body.len());
        before < MAX_BATCH_BYTES
    };
    landed.iter().take_while(fits).count()
}

/// A cancellation is logged, but is no attempt.
fn counts(attempt: &Attempt) -> bool {
    attempt.outcome() != Outcome::Canceled
}

impl<'a> Entry<'a> {
    pub fn final_state(&self) -> Option<FinalState> {
        match self.next? {
            // It was canceled during what turned out to be its last attempt.
            Next::Finish(FinalState::Exhausted) if self.withdrawn => Some(FinalState::Canceled),
            Next::Finish(state) => Some(state),
            _ => None,
        }
    }

    pub fn is_failed_retry(&self) -> bool {
        self.attempt_count > 1 && self.attempt.is_some_and(|attempt| attempt.outcome() == Outcome::Failed)
    }

    pub fn cut_body(&mut self, max_bytes: usize) {
        self.body = self.body.map(|body| &body[..body.floor_char_boundary(max_bytes)]);
    }

    fn new(Landed { ticket, attempt }: &'a Landed, mut row: Row<'a>) -> Self {
        let attempt = attempt.as_ref();
        let (place, event_id, event) = (row.get(), row.get(), row.get());
        // `restart` is set if a redelivery was asked for while this attempt was under way.
        let (earlier, forced, restart): (i32, bool, bool) = (row.get(), row.get(), row.get());
        let attempted_at = attempt.filter(|attempt| counts(attempt)).map(|attempt| attempt.ended_at.into());
        Self {
            ticket,
            attempt,
            body: attempt.and_then(Attempt::response).map(|response| response.body.as_str()),
            place,
            event_id,
            event,
            attempt_count: earlier + i32::from(attempted_at.is_some()),
            forced,
            last_attempt_at: attempted_at.or(row.get()),
            created_at: row.get(),
            ordering_key: row.get(),
            withdrawn: row.get(),
            has_succeeded: row.get::<bool>()
                || attempt.is_some_and(|attempt| attempt.outcome() == Outcome::Delivered),
            next: attempt.filter(|_| !restart).map(|attempt| ticket.retry.decide(attempt, earlier as usize)),
        }
    }
}

fn log(spi: &Spi, entries: &[Entry<'_>]) {
    let rows: Vec<_> = entries.iter().filter_map(|entry| Some((entry, entry.attempt?))).collect();
    if rows.is_empty() {
        return;
    }
    let columns = [
        spi.column(&rows, |_| Uuid::now_v7()),
        spi.column(&rows, |(entry, _)| entry.ticket.delivery),
        spi.column(&rows, |(entry, _)| entry.ticket.grant.endpoint),
        spi.column(&rows, |(entry, _)| &*entry.ticket.owner),
        spi.column(&rows, |(entry, _)| entry.event),
        spi.column(&rows, |(entry, attempt)| counts(attempt).then_some(entry.attempt_count)),
        spi.column(&rows, |(entry, _)| entry.forced),
        spi.column(&rows, |(_, attempt)| <&str>::from(attempt.outcome())),
        spi.column(&rows, |(_, attempt)| attempt.response().map(|response| i32::from(response.status))),
        spi.column(&rows, |(entry, _)| entry.body),
        spi.column(&rows, |(_, attempt)| attempt.error()),
        spi.column(&rows, |(_, attempt)| attempt.duration.map(|took| took.as_micros() as f64 / 1e6)),
        spi.column(&rows, |(_, attempt)| Time::from(attempt.ended_at)),
    ];
    spi.run(&LOG, &columns);
    let bodies = rows.iter().filter_map(|(entry, _)| entry.body);
    metrics::current().count_history(rows.len(), bodies.map(str::len).sum());
}

fn requeue(spi: &Spi, entries: &[Entry<'_>]) {
    let rows: Vec<_> = entries.iter().filter(|entry| entry.final_state().is_none()).collect();
    if rows.is_empty() {
        return;
    }
    let retry_at = |entry: &Entry<'_>| match entry.next {
        Some(Next::RetryIn(wait)) => entry.last_attempt_at.map(|at| at + wait),
        _ => None,
    };
    let columns = [
        spi.column(&rows, |entry| entry.place),
        spi.column(&rows, |entry| entry.attempt_count),
        spi.column(&rows, |entry| entry.last_attempt_at),
        spi.column(&rows, |entry| retry_at(entry)),
        spi.column(&rows, |entry| entry.has_succeeded),
        spi.column(&rows, |entry| {
            entry.attempt.map(|attempt| matches!(attempt.result, Err(Failure::Timeout(_))))
        }),
    ];
    spi.run(&REQUEUE, &columns);
}

fn finish(spi: &Spi, entries: &[Entry<'_>], tallies: &mut Tallies) {
    let rows: Vec<_> = entries.iter().filter_map(|entry| Some((entry, entry.final_state()?))).collect();
    if rows.is_empty() {
        return;
    }
    let columns = [
        spi.column(&rows, |(entry, _)| entry.place),
        spi.column(&rows, |(entry, _)| entry.ticket.delivery),
        spi.column(&rows, |(entry, _)| entry.ticket.grant.endpoint),
        spi.column(&rows, |(entry, _)| entry.event_id),
        spi.column(&rows, |(entry, _)| &*entry.ticket.owner),
        spi.column(&rows, |(entry, _)| entry.event),
        spi.column(&rows, |(entry, state)| {
            <&str>::from(if entry.has_succeeded { FinalState::Succeeded } else { *state })
        }),
        spi.column(&rows, |(entry, _)| entry.attempt_count),
        spi.column(&rows, |(entry, _)| entry.last_attempt_at),
        spi.column(&rows, |(entry, _)| entry.created_at),
        spi.column(&rows, |(entry, _)| entry.withdrawn),
    ];
    spi.run(&FINISH, &columns);
    let exhausted: Vec<_> = rows
        .iter()
        .filter(|(entry, state)| *state == FinalState::Exhausted && !entry.has_succeeded)
        .collect();
    if !exhausted.is_empty() {
        spi.run(&ANNOUNCE_EXHAUSTED, &[spi.column(&exhausted, |(entry, _)| entry.ticket.delivery)]);
    }
    for (Entry { ticket, .. }, state) in rows {
        tallies.count(ticket, state);
    }
}
