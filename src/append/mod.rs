//! Appending an event in the application's transaction, for `dispatch` and for watches.

pub mod owner;
pub mod payload;
mod replica;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use angarium_core::error::Result;
use angarium_engine::routing::{Effort, Event, TRANSACTION_BUDGET};
use uuid::Uuid;

use crate::database::Session;
use crate::pg::transaction::PerTransaction;
use crate::{before_update, citus};

thread_local! {
    static FILTER_BUDGET: PerTransaction<Rc<Cell<Duration>>> = const { PerTransaction::new() };
}

/// Returns the id of the event, or of the first one that had its idempotency key.
pub fn append(event: &Event<'_>, chosen: Option<&[Uuid]>) -> Result<Option<Uuid>> {
    let tx = &Session::CLIENT;
    if replica::is_repeating_old_writes() {
        return Ok(None);
    }
    event.check(tx)?;
    match chosen {
        _ if citus::is_internal_session() => citus::outbox::put(event, chosen).map(Some),
        Some(endpoints) => event.dispatch_to(tx, endpoints),
        None => event.dispatch(tx, &filter_effort, Uuid::now_v7),
    }
}

pub fn filter_effort() -> Effort {
    // Until the update there is no routing worker to leave anything to.
    if !before_update::is_updated() {
        return Effort::Full { turn: Duration::MAX };
    }
    Effort::Brief(
        FILTER_BUDGET.with(|budget| budget.get_or_init(|| Rc::new(TRANSACTION_BUDGET.into())).clone()),
    )
}
