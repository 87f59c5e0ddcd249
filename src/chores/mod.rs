//! The chore worker: it runs callbacks, prunes history, finishes erasures and relays a Citus node's outbox, in turns.

mod relay;
mod retention;

use std::time::Duration;

use pgrx::prelude::*;
use uuid::Uuid;

use self::retention::Pruner;
use crate::metrics;
use crate::pg::datum::Time;
use crate::pg::process;
use crate::pg::spi::{Spi, statement};
use crate::settings::Retention;
use crate::workers::share::Share;
use crate::workers::{self, Duty, Progress, Rota, Shift};

statement!(CHORES_WAITING = "chores_waiting.sql");
statement!(FINISH_ERASURES = "finish_erasures.sql");
statement!(TAKE_CALLBACK = "take_callback.sql");
statement!(RUN_CALLBACK = "run_callback.sql");

/// After a restart or a two-phase commit, no commit says that there are chores.
pub fn wake_if_needed(spi: &Spi) {
    if spi.run(&CHORES_WAITING, &[]).one().get() {
        workers::wake_at_commit(Duty::Chores);
    }
}

pub fn wake_for_retention() {
    if Retention::load().shortest().is_some() {
        workers::wake_at_commit(Duty::Chores);
    }
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_chores_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, Duration::from_secs(5)) else { return };
    let mut pruner = Pruner::new();
    let mut next_erasure = Time::EARLIEST;
    let mut outbox_lines = Rota::default();
    workers::serve(shift, "waiting for callbacks", |shift, reloaded| {
        if reloaded {
            pruner = Pruner::new();
        }
        let mut others = pruner.step(shift).or(finish_erasures(shift, &mut next_erasure));
        if shift.share == Share::Nothing {
            others = others.or(relay::step(&mut outbox_lines, shift));
        }
        if run_next_callback(shift) { Progress::Busy } else { others }
    });
}

/// While some erasure waits for older transactions, this looks once a second. Otherwise it looks at each step.
fn finish_erasures(shift: &mut Shift, next_look: &mut Time) -> Progress {
    if Time::now() >= *next_look {
        if shift.transaction_without_backoff(|spi| spi.run(&FINISH_ERASURES, &[]).one().get()) == Some(false)
        {
            return Progress::IdleUntil(Time::LATEST);
        }
        *next_look = Time::now() + Duration::from_secs(1);
    }
    Progress::IdleUntil(*next_look)
}

/// Returns whether there may be more. A run is counted in a transaction of its own before it
/// starts, so that a callback which kills this process is not started for ever.
fn run_next_callback(shift: &mut Shift) -> bool {
    let taken = shift.transaction(|spi| spi.run(&TAKE_CALLBACK, &[]).one().get::<Option<Uuid>>());
    let Some(Some(run)) = taken else { return taken.is_none() };
    shift.note_work();
    process::report_activity(true, &format!("running callback {run}"));
    if let Some(Some(failed)) = shift.transaction(|spi| spi.run(&RUN_CALLBACK, &[spi.arg(run)]).one().get()) {
        metrics::current().count_callback(failed);
    }
    true
}
