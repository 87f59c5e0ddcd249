//! One database's counters.

pub mod inbound;
pub mod prometheus;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use strum::VariantNames;

use self::prometheus::Family;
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
    pub requests_in_flight: u64,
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
    pub callbacks_succeeded: Counter,
    pub callbacks_failed: Counter,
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

    pub fn reset(&self) {
        let totals = [&self.events, &self.queued, &self.history_added, &self.duration_micros];
        let callbacks = [&self.callbacks_succeeded, &self.callbacks_failed];
        let lists = [&self.attempts[..], &self.finished, &self.durations];
        lists.into_iter().flatten().chain(totals).chain(callbacks).for_each(|counter| counter.set(0));
    }

    pub fn families(&self, gauges: Gauges) -> Vec<Family> {
        let counter = |name, help, counter: &Counter| Family::counter(name, help).of(counter.get() as f64);
        let gauge = |name, help, value: u64| Family::gauge(name, help).of(value as f64);
        let bounds = BUCKETS.iter().map(|&millis| (millis as f64 / 1e3).to_string()).chain(["+Inf".into()]);
        vec![
            counter("events_total", "Events stored, also by transactions that rolled back.", &self.events),
            counter("deliveries_queued_total", "Deliveries made for those events.", &self.queued),
            gauge(
                "queue_deliveries",
                "Deliveries that have not ended. Above 10,000 it is an estimate.",
                gauges.queue_rows,
            ),
            gauge("requests_in_flight", "Requests that are under way.", gauges.requests_in_flight),
            gauge(
                "history_bytes",
                "Disk space of events, deliveries, attempts and the inbox.",
                gauges.history_bytes,
            ),
            counter(
                "history_added_bytes_total",
                "About what was added to those, before compression.",
                &self.history_added,
            ),
            labelled(
                Family::counter("attempts_total", "Attempts by outcome."),
                "outcome",
                Outcome::VARIANTS.iter().zip(&self.attempts),
            ),
            labelled(
                Family::counter("deliveries_finished_total", "Deliveries by final state."),
                "state",
                FinalState::VARIANTS.iter().zip(&self.finished),
            ),
            labelled(
                Family::counter("callbacks_total", "Runs of on_event callbacks."),
                "outcome",
                ["succeeded", "failed"].iter().zip([&self.callbacks_succeeded, &self.callbacks_failed]),
            ),
            Family::histogram(
                "attempt_duration_seconds",
                "Time from the look-up to the end of the response.",
                bounds.zip(self.durations.iter().map(Counter::get)),
                self.duration_micros.get() as f64 / 1e6,
            ),
        ]
    }
}

fn labelled<'a>(
    mut family: Family,
    label: &str,
    counters: impl Iterator<Item = (&'a &'a str, &'a Counter)>,
) -> Family {
    counters.for_each(|(value, counter)| family.add(&[(label, value)], counter.get() as f64));
    family
}
