//! One database's counters, and their Prometheus text.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use strum::VariantNames;

use crate::attempt::Outcome;
use crate::retry::FinalState;

/// Upper bounds of the duration histogram, in milliseconds.
const BUCKETS: [u64; 11] = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];

/// What a row of history takes beside its payload or body, with its index entries.
const ROW_BYTES: usize = 250;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// What is measured when the metrics are asked for.
pub struct Gauges {
    pub queue_rows: u64,
    pub in_flight: u64,
    pub history_bytes: u64,
}

/// Atomics only, so that it can live in shared memory.
#[derive(Default)]
pub struct Metrics {
    pub events: Counter,
    pub queued: Counter,
    pub history_added: Counter,
    attempts: [Counter; Outcome::VARIANTS.len()],
    finished: [Counter; FinalState::VARIANTS.len()],
    /// The last one has no upper bound.
    durations: [Counter; BUCKETS.len() + 1],
    duration_micros: Counter,
    /// Succeeded and failed.
    callbacks: [Counter; 2],
}

impl Metrics {
    pub fn count_attempts(&self, outcome: Outcome, count: u64) {
        self.attempts[outcome as usize].add(count);
    }

    pub fn count_duration(&self, took: Duration) {
        self.durations[BUCKETS.partition_point(|&bound| Duration::from_millis(bound) < took)].add(1);
        self.duration_micros.add(took.as_micros() as u64);
    }

    pub fn count_finished(&self, state: FinalState) {
        self.finished[state as usize].add(1);
    }

    pub fn count_history(&self, rows: usize, content_bytes: usize) {
        self.history_added.add((rows * ROW_BYTES + content_bytes) as u64);
    }

    pub fn count_callback(&self, failed: bool) {
        self.callbacks[usize::from(failed)].add(1);
    }

    pub fn reset(&self) {
        let single = [&self.events, &self.queued, &self.history_added, &self.duration_micros];
        let lists = [&self.attempts[..], &self.finished, &self.durations, &self.callbacks];
        lists.into_iter().flatten().chain(single).for_each(|counter| counter.set(0));
    }

    pub fn render(&self, out: &mut String, gauges: Gauges) -> fmt::Result {
        for (name, kind, help, value) in [
            (
                "events_total",
                "counter",
                "Events stored, also by transactions that rolled back.",
                self.events.get(),
            ),
            ("deliveries_queued_total", "counter", "Deliveries made for those events.", self.queued.get()),
            (
                "queue_deliveries",
                "gauge",
                "Deliveries that have not ended. Above 10,000 it is an estimate.",
                gauges.queue_rows,
            ),
            ("requests_in_flight", "gauge", "Requests that are under way.", gauges.in_flight),
            (
                "history_bytes",
                "gauge",
                "Disk space of events, deliveries, attempts and the inbox.",
                gauges.history_bytes,
            ),
            (
                "history_added_bytes_total",
                "counter",
                "About what was added to those, before compression.",
                self.history_added.get(),
            ),
        ] {
            header(out, name, kind, help)?;
            writeln!(out, "angarium_{name} {value}")?;
        }
        for (name, help, label, values, counters) in [
            ("attempts_total", "Attempts by outcome.", "outcome", Outcome::VARIANTS, &self.attempts[..]),
            (
                "deliveries_finished_total",
                "Deliveries by final state.",
                "state",
                FinalState::VARIANTS,
                &self.finished,
            ),
            (
                "callbacks_total",
                "Runs of on_event callbacks.",
                "outcome",
                &["succeeded", "failed"],
                &self.callbacks,
            ),
        ] {
            header(out, name, "counter", help)?;
            for (value, counter) in values.iter().zip(counters) {
                writeln!(out, "angarium_{name}{{{label}=\"{value}\"}} {}", counter.get())?;
            }
        }

        let name = "attempt_duration_seconds";
        header(out, name, "histogram", "Time from the look-up to the end of the response.")?;
        let bounds = BUCKETS.iter().map(|&millis| (millis as f64 / 1e3).to_string()).chain(["+Inf".into()]);
        let mut count = 0;
        for (bound, bucket) in bounds.zip(&self.durations) {
            count += bucket.get();
            writeln!(out, "angarium_{name}_bucket{{le=\"{bound}\"}} {count}")?;
        }
        writeln!(out, "angarium_{name}_sum {}", self.duration_micros.get() as f64 / 1e6)?;
        writeln!(out, "angarium_{name}_count {count}")
    }
}

fn header(out: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP angarium_{name} {help}\n# TYPE angarium_{name} {kind}")
}
