//! Recording: log each attempt, then move its delivery to history or back into the queue.

use angarium_core::attempt::{Attempt, Outcome};
use angarium_core::retry::{FinalState, Next};
use uuid::Uuid;

use super::flight::{Flight, Landed};
use super::tally::Tallies;
use crate::pg::datum::{Tid, Time};
use crate::pg::spi::{Row, Spi, statement};

statement!(LOCK = "lock.sql");
statement!(LOG = "log.sql");
statement!(FINISH = "finish.sql");
statement!(REQUEUE = "requeue.sql");

/// Response bodies in one batch, which keeps its arrays far below Postgres's limit.
const MAX_BATCH_BYTES: usize = 32 << 20;

pub struct Recorded {
    /// For the first of the flight's results, whether each is dealt with.
    pub done: Vec<bool>,
    pub tallies: Tallies,
}

/// The rows that a batch writes.
#[derive(Default)]
struct Writes<'a> {
    log: Vec<(Tid, &'a Attempt)>,
    finish: Vec<(Tid, &'a Attempt, FinalState)>,
    /// With no due time, a delivery keeps its place.
    requeue: Vec<(Tid, Option<&'a Attempt>, Option<Time>)>,
}

/// Never waits for a user's transaction: a result whose row is locked is kept for a later round.
pub fn record(spi: &Spi, flight: &Flight) -> Option<Recorded> {
    let batch = next_batch(&flight.landed);
    if batch.is_empty() && flight.tallies.is_empty() {
        return None;
    }
    let args = [
        spi.array(batch.iter().map(|landed| landed.ticket.delivery)),
        spi.array(batch.iter().map(|landed| &*landed.ticket.owner)),
        spi.arg(flight.token),
    ];
    let (mut writes, mut tallies) = (Writes::default(), flight.tallies.clone());
    let take = |(mut row, landed): (Row<'_>, _)| {
        let (seen, locked): (Option<Tid>, Option<Tid>) = (row.get(), row.get());
        if let Some(place) = locked.filter(|_| seen == locked) {
            writes.add(place, landed, row.get(), &mut tallies);
        }
        // If neither is there, the delivery was erased while it was in flight.
        seen == locked
    };
    let done = spi.run(&LOCK, &args).zip(batch).map(take).collect();
    writes.run(spi);
    Some(Recorded { done, tallies: tallies.apply(spi, &flight.settings) })
}

fn next_batch(landed: &[Landed]) -> &[Landed] {
    let mut bytes = 0;
    let fits = |landed: &&Landed| {
        let before = bytes;
        bytes +=
            landed.attempt.as_ref().and_then(Attempt::response).map_or(0, |response| response.body.len());
        before < MAX_BATCH_BYTES
    };
    &landed[..landed.iter().take_while(fits).count()]
}

impl<'a> Writes<'a> {
    /// `restart` is set if a redelivery was asked for while this attempt was under way.
    fn add(
        &mut self,
        row: Tid,
        Landed { ticket, attempt }: &'a Landed,
        restart: bool,
        tallies: &mut Tallies,
    ) {
        let Some(attempt) = attempt else { return self.requeue.push((row, None, None)) };
        self.log.push((row, attempt));
        let next = ticket.retry.decide(attempt, ticket.earlier_attempts);
        if let Next::Finish(state) = next {
            tallies.count(ticket.grant.endpoint, &ticket.owner, state);
        }
        match next {
            _ if restart => self.requeue.push((row, Some(attempt), None)),
            Next::Finish(state) => self.finish.push((row, attempt, state)),
            Next::RetryIn(wait) => {
                self.requeue.push((row, Some(attempt), Some(Time::from(attempt.ended_at) + wait)))
            }
        }
    }

    fn run(&self, spi: &Spi) {
        let Self { log, finish, requeue } = self;
        if !log.is_empty() {
            let attempts = || log.iter().map(|&(_, attempt)| attempt);
            let args = [
                spi.array(log.iter().map(|&(row, _)| row)),
                spi.array(attempts().map(|_| Uuid::now_v7())),
                spi.array(attempts().map(|attempt| <&str>::from(attempt.outcome()))),
                spi.array(
                    attempts().map(|attempt| attempt.response().map(|response| i32::from(response.status))),
                ),
                spi.array(
                    attempts().map(|attempt| attempt.response().map(|response| response.body.as_str())),
                ),
                spi.array(attempts().map(Attempt::error)),
                spi.array(
                    attempts().map(|attempt| attempt.duration.map(|took| took.as_micros() as f64 / 1e6)),
                ),
                spi.array(attempts().map(|attempt| Time::from(attempt.ended_at))),
            ];
            spi.run(&LOG, &args);
        }
        if !finish.is_empty() {
            let args = [
                spi.array(finish.iter().map(|&(row, ..)| row)),
                spi.array(finish.iter().map(|&(_, attempt, _)| counted_at(attempt))),
                spi.array(finish.iter().map(|&(.., state)| <&str>::from(state))),
            ];
            spi.run(&FINISH, &args);
        }
        if !requeue.is_empty() {
            let args = [
                spi.array(requeue.iter().map(|&(row, ..)| row)),
                spi.array(requeue.iter().map(|&(_, attempt, _)| attempt.and_then(counted_at))),
                spi.array(requeue.iter().map(|&(.., due)| due)),
            ];
            spi.run(&REQUEUE, &args);
        }
    }
}

/// The time of an attempt that counts as one, which a cancellation does not.
fn counted_at(attempt: &Attempt) -> Option<Time> {
    (attempt.outcome() != Outcome::Canceled).then(|| attempt.ended_at.into())
}
