//! The inbox workers, which run async handlers. A source is served by one of them at a time.

use std::time::Duration;

use angarium_core::error::Result;
use angarium_core::retry::Schedule;
use serde::Deserialize;
use uuid::Uuid;

use super::handling::{self, Moment};
use super::outcome::Outcome;
use super::parsing;
use super::source::Source;
use crate::database::Transaction;
use crate::functions::{self, MAX_TRIES};
use crate::host::{Host, Wake, WorkerKind};
use crate::time::Time;
use crate::worker::{self, Activity, ProcessSlot, Progress, Worker};
use crate::{args, queries};

queries!("queries.sql": HAS_QUEUED, TAKE_MESSAGE, LOCK_QUEUED, LOCK_MESSAGE, SET_PAYLOAD, DEQUEUE, RETRY_MESSAGE);

/// It has a message with its source, or else the time at which one falls due, if any does.
#[derive(Deserialize)]
struct Taken {
    message: Option<Uuid>,
    source: Option<Uuid>,
    next_due: Option<Time>,
}

#[derive(Deserialize)]
struct Queued {
    id: Uuid,
    source_id: Uuid,
    owner: String,
    failures: usize,
    tries: i32,
}

#[derive(Deserialize)]
struct Locked {
    key: Option<String>,
    has_payload: bool,
}

/// After a restart, no commit has said that there are messages.
pub fn wake_if_needed(tx: &impl Transaction) -> Result<()> {
    if HAS_QUEUED.value(tx, args![])? {
        tx.host().wake_at_commit(Wake::Worker(WorkerKind::Inbox));
    }
    Ok(())
}

/// Returns the time at which to be started again.
pub fn run(worker: &mut impl Worker) -> Time {
    // Sources take turns in the order of their ids.
    let mut last_source = Uuid::nil();
    worker::repeat(worker, "waiting for messages", |worker, _| {
        // It is set before the queue is read, since what commits after that must not wait for this worker.
        worker.slot().set_busy(true);
        let progress = step(worker, &mut last_source);
        worker.slot().set_busy(false);
        progress
    })
}

fn step(worker: &mut impl Worker, last_source: &mut Uuid) -> Progress {
    match worker.transaction(|tx| TAKE_MESSAGE.row(tx, args![*last_source])) {
        Some(Taken { message: Some(message), source: Some(source), .. }) => {
            *last_source = source;
            worker.show(Activity::Busy(&format!("handling message {message}")));
            worker.transaction(|tx| handle_queued(tx, message));
            Progress::Busy
        }
        Some(Taken { next_due, .. }) => Progress::IdleUntil(next_due.unwrap_or(Time::LATEST)),
        None => Progress::Busy,
    }
}

fn handle_queued(tx: &impl Transaction, id: Uuid) -> Result<()> {
    let Some(queued) = LOCK_QUEUED.optional_row::<Queued>(tx, args![id])? else { return Ok(()) };
    let source = Source::with_id(tx, queued.source_id)?;
    let message = LOCK_MESSAGE.optional_row(tx, args![id, &queued.owner])?;
    let (mut outcome, mut retry_in) = (Outcome::Failed("its source was deleted".to_owned()), None);
    if let Some((source, message)) = source.zip(message) {
        outcome = try_to_handle(tx, &source, &queued, message)?;
        retry_in = time_to_retry(tx.host(), &source, &outcome, queued.failures)?;
    }
    let outcome = match outcome {
        Outcome::Failed(why) | Outcome::Deferred { why, .. } if retry_in.is_some() => {
            Outcome::Pending(Some(why))
        }
        Outcome::Deferred { why, .. } => Outcome::Failed(why),
        other => other,
    };

    handling::mark(tx, id, &queued.owner, &outcome)?;
    // This also frees the source for the other workers.
    functions::release_advisory_locks(tx)?;
    match retry_in {
        Some(wait) => RETRY_MESSAGE.execute(tx, args![id, &queued.owner, wait.as_secs_f64()]),
        None => DEQUEUE.execute(tx, args![id, &queued.owner]),
    }
}

fn try_to_handle(
    tx: &impl Transaction,
    source: &Source,
    queued: &Queued,
    mut message: Locked,
) -> Result<Outcome> {
    if queued.tries > MAX_TRIES {
        return Ok(Outcome::Failed("the handler's worker stopped each time".to_owned()));
    }
    // A replayed message that did not parse before gets another chance to.
    if !message.has_payload
        && let Some(contents) =
            handling::with_stored(tx, source, queued.id, |stored, _| parsing::parse(tx, stored))?
    {
        SET_PAYLOAD.execute(
            tx,
            args![queued.id, &queued.owner, contents.payload.clone().ok(), contents.key.as_deref()],
        )?;
        match contents.payload {
            Ok(_) => message.key = contents.key,
            Err(unparsed) => return Ok(unparsed),
        }
    }
    handling::handle(tx, source, queued.id, message.key.as_deref(), Moment::Background)
}

/// None if the message has ended, or its schedule has run out.
fn time_to_retry(
    host: &impl Host,
    source: &Source,
    outcome: &Outcome,
    earlier_failures: usize,
) -> Result<Option<Duration>> {
    let asked_for = match outcome {
        Outcome::Deferred { retry_after, .. } => {
            retry_after.map(|seconds| Duration::from_secs(seconds.into()))
        }
        Outcome::Failed(_) => None,
        _ => return Ok(None),
    };
    let settings = host.settings();
    let own: Option<Schedule> = source.options.retry_schedule.as_deref().map(str::parse).transpose()?;
    let wait = own
        .as_ref()
        .unwrap_or(&settings.handler_retry_schedule)
        .backoff(earlier_failures, settings.retry_jitter);
    Ok(wait.map(|wait| asked_for.unwrap_or(wait)))
}
