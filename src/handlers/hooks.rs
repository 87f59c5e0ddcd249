//! The hook worker: it runs URL predicates, header sources and signers for the delivery worker.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pgrx::prelude::*;
use uuid::Uuid;

use super::Progress;
use crate::pg::datum::Time;
use crate::pg::spi::statement;
use crate::pg::{process, transaction};
use crate::workers::Shift;

statement!(TAKE = "take_hook_calls.sql");
statement!(ANSWER = "answer_hook_calls.sql");

/// After a longer turn an endpoint sits out, so that it takes at most a quarter of this worker's time.
const LONG_TURN: Duration = Duration::from_millis(500);

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_hooks_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, Duration::from_secs(60)) else { return };
    // Endpoints take turns in the order of their ids.
    let mut last = Uuid::nil();
    let mut resting = HashMap::<Uuid, Time>::new();
    super::serve(shift, "waiting for deliveries with hooks", |shift, _| {
        resting.retain(|_, until| *until > Time::now());
        let taken = shift.transaction(|spi| {
            transaction::commit_asynchronously();
            spi.run(&TAKE, &[spi.arg(last), spi.array(resting.keys())]).one().get::<Option<Uuid>>()
        });
        match taken {
            Some(Some(endpoint)) => {
                last = endpoint;
                shift.note_work();
                process::report_activity(true, &format!("running the hooks of endpoint {endpoint}"));
                let began = Instant::now();
                shift.transaction(|spi| drop(spi.run(&ANSWER, &[spi.arg(endpoint)])));
                if began.elapsed() > LONG_TURN {
                    resting.insert(endpoint, Time::now() + began.elapsed() * 3);
                }
                Progress::Busy
            }
            Some(None) => Progress::IdleUntil(resting.values().copied().min().unwrap_or(Time::LATEST)),
            None => Progress::Busy,
        }
    });
}
