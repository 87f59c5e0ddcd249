//! The routing worker, which chooses the endpoints that `dispatch` left undecided. Owners take turns.

use std::time::{Duration, Instant};

use angarium_core::error::Result;
use serde::Deserialize;
use uuid::Uuid;

use super::filter::{Effort, Filters};
use super::recipients::{Postponed, Recipients};
use super::store::StoredEvent;
use crate::database::{CommitMode, Row, Transaction, array};
use crate::time::Time;
use crate::worker::{self, Activity, RoundRobin, Worker};
use crate::{args, queries};

queries!("queries.sql": NEXT_OWNER, TAKE_UNROUTED, LOAD_EVENT, MAY_NODES_LAG, CONCLUDE_ROUTING);

const TURN: Duration = Duration::from_millis(50);

/// How long an owner sits out when its next event cannot be taken, as during `delete_owner`.
const WAIT_FOR_EVENT: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Taken {
    event_id: Uuid,
}

/// Returns the time at which to be started again.
pub fn run(worker: &mut impl Worker) -> Time {
    let mut owners = RoundRobin::default();
    worker::repeat(worker, "waiting for events to route", |worker, _| {
        owners.step(worker, &NEXT_OWNER, take_turn)
    })
}

fn take_turn(worker: &mut impl Worker, owner: String) -> Option<Duration> {
    worker.show(Activity::Busy("asking endpoints' filters"));
    let began = Instant::now();
    let routed = worker.try_transaction(|tx| {
        // The claim that follows is flushed before anything is sent, and this with it.
        tx.set_commit_mode(CommitMode::Asynchronous)?;
        let mut routed = 0;
        while (routed == 0 || began.elapsed() < TURN) && route_next(tx, &owner)? {
            routed += 1;
        }
        Ok(routed)
    });
    match routed {
        Ok(1..) => RoundRobin::<String>::penalty(began.elapsed()),
        _ => Some(WAIT_FOR_EVENT),
    }
}

/// Returns false if the owner has no event that can be taken.
fn route_next(tx: &impl Transaction, owner: &str) -> Result<bool> {
    let mut taken: Option<(Taken, Postponed)> = None;
    tx.run(&TAKE_UNROUTED, args![owner], |row| {
        taken = Some((row.read()?, row.read()?));
        Ok(())
    })?;
    let Some((Taken { event_id }, postponed)) = taken else { return Ok(false) };

    let recipients = match route(tx, event_id, owner, &postponed)? {
        Some(recipients) => recipients,
        // An event that is stored on another node can show later than its row in `unrouted`.
        None if MAY_NODES_LAG.value(tx, args![])? => return Ok(false),
        // If it is still missing now, it was erased, and has no recipients.
        None => route(tx, event_id, owner, &postponed)?.unwrap_or_default(),
    };

    let undecided = array(recipients.postponed.undecided.iter().copied());
    let (added, is_missed) = (recipients.delivery_count() as i32, !recipients.off.is_empty());
    CONCLUDE_ROUTING.execute(tx, args![event_id, owner, undecided, added, is_missed])?;
    Ok(true)
}

/// Chooses the recipients and queues their deliveries. None if the event is not to be found.
fn route(tx: &impl Transaction, id: Uuid, owner: &str, postponed: &Postponed) -> Result<Option<Recipients>> {
    let mut chosen = None;
    tx.run(&LOAD_EVENT, args![id, owner], |row| {
        let event: StoredEvent<'_> = row.read()?;
        let payload = Ok(row.get::<&str>("payload")?);
        let filters = Filters::new(&payload, &|| Effort::Full { turn: TURN });
        let recipients = chosen.insert(Recipients::routed(tx, owner, event.created_at, postponed, filters)?);
        event.deliver_to(tx, recipients, false).map(drop)
    })?;
    Ok(chosen)
}
