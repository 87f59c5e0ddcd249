//! Each database's counters in shared memory, and `metrics()`.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use angarium_core::metrics::{Gauges, Metrics};
use pgrx::prelude::*;

use crate::pg::{catalog, error, shared};

/// The databases that can have counters at once.
const DATABASES: usize = 1024;

pub struct Board {
    /// Zero marks a free place.
    databases: [AtomicU32; DATABASES],
    metrics: [Metrics; DATABASES],
}

impl Default for Board {
    fn default() -> Self {
        Self {
            databases: std::array::from_fn(|_| 0.into()),
            metrics: std::array::from_fn(|_| Metrics::default()),
        }
    }
}

impl Board {
    fn of(&self, database: pg_sys::Oid) -> Option<&Metrics> {
        let database = database.to_u32();
        let take = |place: &AtomicU32| {
            place
                .compare_exchange(0, database, SeqCst, SeqCst)
                .map_or_else(|holder| holder == database, |_| true)
        };
        let held = self.databases.iter().position(|place| place.load(SeqCst) == database);
        held.or_else(|| self.databases.iter().position(take)).map(|index| &self.metrics[index])
    }

    /// Frees the places of databases that are gone.
    pub fn retain(&self, exists: impl Fn(pg_sys::Oid) -> bool) {
        for (place, metrics) in self.databases.iter().zip(&self.metrics) {
            let database = place.load(SeqCst);
            if database != 0 && !exists(database.into()) {
                metrics.reset();
                place.store(0, SeqCst);
            }
        }
    }
}

/// This database's counters. If the board is full, ones that no one reads.
pub fn current() -> &'static Metrics {
    static UNREAD: LazyLock<Metrics> = LazyLock::new(Metrics::default);
    shared::board().of(catalog::current_database()).unwrap_or_else(|| &UNREAD)
}

#[pg_extern(sql = false)]
pub fn metrics_text(queue_rows: i64, history_bytes: i64) -> String {
    let Some(metrics) = shared::board().of(catalog::current_database()) else {
        error::raise(
            PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format!("angarium keeps counters for at most {DATABASES} databases"),
            "Query angarium.endpoint_stats in this one.",
        )
    };
    let mut text = String::new();
    let in_flight =
        shared::roster().senders(catalog::current_database()).map(|seat| seat.in_flight.load(SeqCst)).sum();
    let gauges =
        Gauges { queue_rows: queue_rows.max(0) as u64, in_flight, history_bytes: history_bytes as u64 };
    metrics.render(&mut text, gauges).expect("writing to a string cannot fail");
    text
}

#[pg_extern(sql = false)]
fn history_added() -> i64 {
    current().history_added.get() as i64
}

#[pg_extern(sql = false)]
fn reset_metrics() {
    current().reset();
}
