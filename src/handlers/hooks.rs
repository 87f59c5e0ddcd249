//! The hook worker: it runs URL predicates, header sources and signers for the delivery worker.

use std::time::Duration;

use pgrx::prelude::*;
use uuid::Uuid;

use super::Progress;
use crate::pg::datum::Time;
use crate::pg::spi::statement;
use crate::pg::{process, transaction};
use crate::workers::Shift;

statement!(TAKE = "take_hook_calls.sql");
statement!(ANSWER = "answer_hook_calls.sql");

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_hooks_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, Duration::from_secs(60)) else { return };
    // Endpoints take turns in the order of their ids.
    let mut last = Uuid::nil();
    super::serve(shift, "waiting for deliveries with hooks", |shift, _| {
        let taken = shift.transaction(|spi| {
            transaction::commit_asynchronously();
            spi.run(&TAKE, &[spi.arg(last)]).one().get::<Option<Uuid>>()
        });
        match taken {
            Some(Some(endpoint)) => {
                last = endpoint;
                shift.note_work();
                process::report_activity(true, &format!("running the hooks of endpoint {endpoint}"));
                shift.transaction(|spi| drop(spi.run(&ANSWER, &[spi.arg(endpoint)])));
                Progress::Busy
            }
            Some(None) => Progress::IdleUntil(Time::LATEST),
            None => Progress::Busy,
        }
    });
}
