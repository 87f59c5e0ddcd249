//! What `metrics()` reports, beside the counters that the host keeps.

use angarium_core::error::Result;
use angarium_core::metrics::Gauges;
use angarium_core::metrics::prometheus::Family;
use serde::Deserialize;

use crate::database::Transaction;
use crate::host::Host;
use crate::{args, queries};

queries!("queries.sql": MEASURE_STORAGE, COUNT_BROKEN, LIST_INBOUND_COUNTS);

#[derive(Deserialize)]
struct Storage {
    queue_rows: u64,
    history_bytes: u64,
}

#[derive(Deserialize)]
struct Broken {
    watches: f64,
    functions: f64,
}

#[derive(Deserialize)]
struct InboundCount {
    source: String,
    is_rejection: bool,
    label: String,
    count: f64,
    seconds: f64,
}

/// What one server has sent and stores.
pub fn server_metrics(tx: &impl Transaction, requests_in_flight: u64) -> Result<Vec<Family>> {
    let Storage { queue_rows, history_bytes } = MEASURE_STORAGE.row(tx, args![])?;
    Ok(tx.host().metrics().families(Gauges { queue_rows, requests_in_flight, history_bytes }))
}

/// What is the same for the whole database: its registrations, and what it has received.
pub fn database_metrics(tx: &impl Transaction) -> Result<Vec<Family>> {
    let Broken { watches, functions } = COUNT_BROKEN.row(tx, args![])?;
    let mut rejections = Family::counter("rejections_total", "Inbound requests that did not verify.");
    let mut runs = Family::counter("handler_runs_total", "Runs of inbound handlers.");
    let mut run_seconds = Family::counter("handler_seconds_total", "Time that those runs took.");
    for InboundCount { source, is_rejection, label, count, seconds } in
        LIST_INBOUND_COUNTS.rows(tx, args![])?
    {
        if is_rejection {
            rejections.add(&[("source", &source), ("reason", &label)], count);
        } else {
            runs.add(&[("source", &source), ("outcome", &label)], count);
            run_seconds.add(&[("source", &source), ("outcome", &label)], seconds);
        }
    }
    Ok(vec![
        Family::gauge(
            "broken_watches",
            "Watches that were lost, are disabled or lack a column that they need.",
        )
        .of(watches),
        Family::gauge("broken_functions", "Registered functions that can no longer be called.").of(functions),
        rejections,
        runs,
        run_seconds,
    ])
}
