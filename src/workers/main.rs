//! Where a background worker begins: it connects, and hands itself to the engine's loop for its kind.

use std::ffi::CStr;
use std::time::Duration;

use angarium_engine::delivery::{DeliveryWorker, hook_worker};
use angarium_engine::host::WorkerKind;
use angarium_engine::time::Time;
use angarium_engine::worker::{Progress, RoundRobin, Worker};
use angarium_engine::{maintenance, receiving, routing};
use pgrx::prelude::*;

use super::assignment::Assignment;
use super::process::{WorkerProcess, show_error};
use super::registry::WorkerId;
use crate::pg::{error, guc, process};
use crate::{citus, settings};

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_worker_main(argument: pg_sys::Datum) {
    let Some(id) = WorkerId::decode(argument.value() as u64) else { return };
    let Some(mut worker) = WorkerProcess::begin(id) else { return };
    let slot = worker.slot();
    let is_distributed = matches!(worker.assignment, Assignment::Supervising);
    let return_at = match id.kind {
        WorkerKind::Delivery if is_distributed => citus::supervisor::run(&mut worker),
        WorkerKind::Delivery => deliver(worker),
        WorkerKind::Hooks => hook_worker::run(&mut worker),
        WorkerKind::Inbox => receiving::worker::run(&mut worker),
        WorkerKind::Routing => {
            // A plan may be made for empty tables, and has to stay right under a backlog.
            pin_all(&[c"enable_seqscan", c"jit"], c"off");
            routing::worker::run(&mut worker)
        }
        WorkerKind::Maintenance if is_distributed => {
            let mut destinations = RoundRobin::default();
            maintenance::run(&mut worker, |worker| citus::outbox::relay(&mut destinations, worker))
        }
        WorkerKind::Maintenance => maintenance::run(&mut worker, |_| Progress::IdleUntil(Time::LATEST)),
    };
    slot.entry.set_return(return_at);
}

fn deliver(worker: WorkerProcess) -> Time {
    // A plan is made once, perhaps for empty tables, and has to stay right at a million rows.
    // This worker's statements are written as walks over indexes, and nothing else is allowed.
    pin_all(&[c"enable_seqscan", c"enable_bitmapscan", c"enable_hashjoin", c"enable_mergejoin"], c"off");
    pin_all(&[c"enable_material", c"enable_memoize", c"jit"], c"off");
    pin_all(&[c"enable_indexscan", c"enable_tidscan", c"enable_nestloop"], c"on");
    guc::pin(c"plan_cache_mode", c"force_generic_plan");

    let options = loop {
        let why = match settings::current().network() {
            Ok(network) => break network.client,
            Err(why) => why,
        };
        show_error(&why);
        error::log(PgLogLevel::WARNING, why);
        while !process::reload_settings() {
            process::wait(None, Duration::from_secs(60));
        }
    };
    // No two processes have both the same time of start and the same low bits of their id.
    let token = Time::now().0 ^ i64::from(process::id()) << 52;
    let started = process::reserve_descriptors().and_then(|descriptors| {
        process::with_signals_blocked(|| DeliveryWorker::start(worker, token, options, descriptors))
    });
    started.unwrap_or_else(|error| pgrx::error!("angarium could not start its I/O thread: {error}")).run()
}

fn pin_all(settings: &[&CStr], value: &CStr) {
    settings.iter().for_each(|setting| guc::pin(setting, value));
}
