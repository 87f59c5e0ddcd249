//! Running the functions that were registered with `on_event`.

use angarium_core::error::{Error, Result};
use angarium_core::json;
use serde::Deserialize;
use uuid::Uuid;

use crate::database::{Function, Transaction};
use crate::functions::{self, Call, Cause, Failure, MAX_TRIES};
use crate::host::{Host, Log};
use crate::time::Time;
use crate::worker::{Activity, Progress, Worker};
use crate::{args, queries};

queries!("queries.sql": TAKE_CALLBACK, LOAD_CALLBACK, DELETE_CALLBACK, FAIL_CALLBACK);

#[derive(Deserialize)]
struct Run {
    owner: String,
    name: String,
    handler: Function,
    argument: String,
    tries: i32,
}

enum Outcome {
    Succeeded,
    Failed,
    /// Its owner was deleted after it was taken.
    Erased,
}

pub fn run_next(worker: &mut impl Worker) -> Progress {
    let id: Uuid = match worker.transaction(|tx| TAKE_CALLBACK.optional_value(tx, args![])) {
        Some(Some(id)) => id,
        Some(None) => return Progress::IdleUntil(Time::LATEST),
        None => return Progress::Busy,
    };
    worker.show(Activity::Busy(&format!("running callback {id}")));
    match worker.transaction(|tx| run(tx, id)) {
        Some(Outcome::Succeeded) => worker.host().metrics().callbacks_succeeded.add(1),
        Some(Outcome::Failed) => worker.host().metrics().callbacks_failed.add(1),
        Some(Outcome::Erased) | None => {}
    }
    Progress::Busy
}

/// The callback's writes commit together with the removal of its run, so they take effect once.
fn run(tx: &impl Transaction, id: Uuid) -> Result<Outcome> {
    let Some(run) = LOAD_CALLBACK.optional_row::<Run>(tx, args![id])? else { return Ok(Outcome::Erased) };
    let result = if run.tries > MAX_TRIES {
        Err(Failure::new(&run.handler, Cause::Error, "its worker stopped each time"))
    } else {
        tx.check_constraints_now()?;
        Call::with_jsonb(&run.handler, &run.argument).run(tx)
    };
    functions::release_advisory_locks(tx)?;

    let Err(Failure { message, .. }) = result else {
        DELETE_CALLBACK.execute(tx, args![id, &run.owner])?;
        return Ok(Outcome::Succeeded);
    };
    FAIL_CALLBACK.execute(tx, args![id, &run.owner, &message])?;
    let warning = format!("angarium callback for {}: {}", run.name, json::print(&message));
    tx.host().log(Log::Warning(Error::warning(warning, "See angarium.callback_failures.")));
    Ok(Outcome::Failed)
}
