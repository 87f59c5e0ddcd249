//! The hook worker, which answers the delivery worker's calls. Endpoints take turns.

use std::time::{Duration, Instant};

use angarium_core::error::Result;
use angarium_core::json;
use angarium_core::keyring::Purpose;
use serde::Deserialize;
use uuid::Uuid;

use super::hooks::{self, Answer, Delivery};
use crate::database::Transaction;
use crate::endpoints::StoredEndpoint;
use crate::functions::{self, Cause, Failure, MAX_TRIES};
use crate::host::{Host, Wake, WorkerKind};
use crate::time::Time;
use crate::worker::{self, Activity, RoundRobin, Worker};
use crate::{args, queries};

queries!("hooks.sql": NEXT_ENDPOINT, LIST_CALLS, LOAD_ENDPOINT, LOAD_CLAIMED_DELIVERY, STORE_ANSWER);

const TURN: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
struct Call {
    id: Uuid,
    delivery_id: Uuid,
    owner: String,
    claimed_by: i64,
    tries: i32,
}

/// Returns the time at which to be started again.
pub fn run(worker: &mut impl Worker) -> Time {
    let mut endpoints = RoundRobin::default();
    worker::repeat(worker, "waiting for deliveries with hooks", |worker, _| {
        endpoints.step(worker, &NEXT_ENDPOINT, take_turn)
    })
}

fn take_turn(worker: &mut impl Worker, endpoint: Uuid) -> Option<Duration> {
    worker.show(Activity::Busy(&format!("running the hooks of endpoint {endpoint}")));
    let began = Instant::now();
    worker.transaction(|tx| answer_calls(tx, endpoint));
    RoundRobin::<Uuid>::penalty(began.elapsed())
}

fn answer_calls(tx: &impl Transaction, endpoint_id: Uuid) -> Result<()> {
    let began = Instant::now();
    let calls: Vec<Call> = LIST_CALLS.rows(tx, args![endpoint_id])?;
    let Some(first) = calls.first() else { return Ok(()) };
    let endpoint: Option<StoredEndpoint> =
        LOAD_ENDPOINT.optional_row(tx, args![endpoint_id, &first.owner])?;
    tx.check_constraints_now()?;

    // After one timeout the rest fail alike, so that other endpoints wait only once.
    let mut timeout = None;
    for call in &calls {
        let answer = match timeout.clone() {
            Some(failure) => Answer::Failed(failure),
            None if began.elapsed() > TURN && call.id != first.id => break,
            None => answer(tx, endpoint.as_ref(), call)?,
        };
        store(tx, call, &answer)?;
        if let Answer::Failed(failure @ Failure { cause: Cause::Timeout, .. }) = answer {
            timeout = Some(failure);
        }
    }
    tx.host().wake_at_commit(Wake::Worker(WorkerKind::Delivery));
    functions::release_advisory_locks(tx)
}

fn answer(tx: &impl Transaction, endpoint: Option<&StoredEndpoint>, call: &Call) -> Result<Answer> {
    let failed =
        |cause, why: &str| Answer::Failed(Failure { cause, message: why.to_owned(), reason: why.to_owned() });
    let delivery: Option<Delivery> =
        LOAD_CLAIMED_DELIVERY.optional_row(tx, args![call.delivery_id, &call.owner, call.claimed_by])?;
    match endpoint.zip(delivery) {
        None => Ok(failed(Cause::Error, "the delivery was withdrawn")),
        Some(_) if call.tries > MAX_TRIES => {
            Ok(failed(Cause::Timeout, "a hook failed: its worker stopped each time"))
        }
        Some((endpoint, delivery)) => hooks::ask(tx, endpoint, &delivery, Time::now()),
    }
}

fn store(tx: &impl Transaction, call: &Call, answer: &Answer) -> Result<()> {
    let (mut error, mut sealed) = (None, None);
    match answer {
        Answer::Send(headers) if headers.is_empty() => {}
        // They may hold a token.
        Answer::Send(headers) => {
            sealed = Some(tx.host().keys()?.seal(call.id, Purpose::Headers, &json::print(headers))?)
        }
        Answer::Blocked(why) | Answer::Failed(Failure { message: why, .. }) => error = Some(why),
    }
    let is_blocked = matches!(answer, Answer::Blocked(_));
    STORE_ANSWER.execute(tx, args![call.id, &call.owner, is_blocked, error, sealed.as_deref()])
}
