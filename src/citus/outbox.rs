//! A node's outbox. `sql/citus/outbox.sql` says what it is for.

use std::time::Duration;

use angarium_core::error::{Error, Result, SqlState};
use angarium_engine::routing::Event;
use angarium_engine::worker::{Activity, Progress, RoundRobin, Worker};
use angarium_engine::{args, queries};
use uuid::Uuid;

use crate::database::Session;

queries!("queries.sql": PUT_IN_OUTBOX, NEXT_DESTINATION, RELAY);

/// How long a destination whose node is down sits out, so that its tries take little from the others.
const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Leaves the event for this node's maintenance worker to dispatch. Returns the id that it will have.
pub fn put(event: &Event<'_>, chosen: Option<&[Uuid]>) -> Result<Uuid> {
    if chosen.is_some() {
        let message = "endpoints cannot be chosen in a trigger on a distributed table";
        return Err(Error::new(
            SqlState::FEATURE_NOT_SUPPORTED,
            message,
            "Dispatch from the coordinator, or leave endpoints out.",
        ));
    }
    let Event { name, payload, owner, idempotency_key, deliver_at, ordering_key } = *event;
    let (id, payload) = (Uuid::now_v7(), payload.json().unwrap_or_default());
    PUT_IN_OUTBOX.execute(
        &Session::CLIENT,
        args![id, name, payload, owner, idempotency_key, deliver_at, ordering_key],
    )?;
    Ok(id)
}

/// Relays one destination's batch.
pub fn relay(destinations: &mut RoundRobin<i64>, worker: &mut impl Worker) -> Progress {
    destinations.step(worker, &NEXT_DESTINATION, |worker, destination| {
        worker.show(Activity::Busy("relaying the outbox"));
        let relayed = worker.try_transaction(|tx| RELAY.execute(tx, args![destination]));
        relayed.is_err().then_some(WAIT_AFTER_FAILURE)
    })
}
