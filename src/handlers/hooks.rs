//! The hook worker: it runs URL predicates, header sources and signers for the delivery worker.

use std::time::{Duration, Instant};

use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::process;
use crate::pg::spi::statement;
use crate::workers::{self, Rota, Shift};

statement!(TAKE = "take_hook_calls.sql");
statement!(ANSWER = "answer_hook_calls.sql");

/// After a longer turn an endpoint sits out, so that it takes at most a quarter of this worker's time.
const LONG_TURN: Duration = Duration::from_millis(500);

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_hooks_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, Duration::from_secs(60)) else { return };
    let mut rota = Rota::<Uuid>::default();
    workers::serve(shift, "waiting for deliveries with hooks", |shift, _| rota.step(shift, &TAKE, answer));
}

fn answer(shift: &mut Shift, endpoint: Uuid) -> Option<Duration> {
    process::report_activity(true, &format!("running the hooks of endpoint {endpoint}"));
    let began = Instant::now();
    shift.transaction(|spi| drop(spi.run(&ANSWER, &[spi.arg(endpoint)])));
    (began.elapsed() > LONG_TURN).then(|| began.elapsed() * 3)
}
