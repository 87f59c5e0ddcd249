//! Each database's counters, in shared memory.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use angarium_core::error::{Error, Result};
use angarium_core::metrics::{Metrics, inbound};
use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::catalog;
use crate::pg::shared::{self, Atomics, Locked};

/// The databases that can have counters at once.
const MAX_DATABASES: usize = 1024;

static TABLE: Atomics<MetricsTable> = shared::atomics(c"angarium metrics");
static INBOUND: Locked<inbound::Counts> = shared::locked(c"angarium inbound counts");

pub fn request_shared_memory() {
    shared::request!(TABLE, INBOUND);
}

struct MetricsTable {
    /// Zero marks a free place.
    databases: [AtomicU32; MAX_DATABASES],
    metrics: [Metrics; MAX_DATABASES],
}

impl Default for MetricsTable {
    fn default() -> Self {
        Self {
            databases: std::array::from_fn(|_| 0.into()),
            metrics: std::array::from_fn(|_| Metrics::default()),
        }
    }
}

/// This database's counters. It takes a free place for them if it has none.
pub fn own_metrics() -> Result<&'static Metrics> {
    let (table, database) = (TABLE.get(), catalog::current_database().to_u32());
    let take = |place: &AtomicU32| {
        place.compare_exchange(0, database, SeqCst, SeqCst).map_or_else(|has| has == database, |_| true)
    };
    let held = table.databases.iter().position(|place| place.load(SeqCst) == database);
    held.or_else(|| table.databases.iter().position(take)).map(|index| &table.metrics[index]).ok_or_else(
        || {
            let message = format!("angarium keeps counters for at most {MAX_DATABASES} databases");
            Error::over_limit(message, "Query angarium.endpoint_stats in this one.")
        },
    )
}

/// The same, or if the table is full, counters that no one reads.
pub fn metrics() -> &'static Metrics {
    static UNREAD: LazyLock<Metrics> = LazyLock::new(Metrics::default);
    own_metrics().unwrap_or_else(|_| &UNREAD)
}

pub fn forget_dropped_databases(exists: impl Fn(pg_sys::Oid) -> bool) {
    let table = TABLE.get();
    for (place, metrics) in table.databases.iter().zip(&table.metrics) {
        let database = place.load(SeqCst);
        if database != 0 && !exists(database.into()) {
            metrics.reset();
            place.store(0, SeqCst);
        }
    }
}

pub fn count_inbound(source: Uuid, event: inbound::Event<'_>) {
    INBOUND.exclusive().add(catalog::current_database().to_u32(), source, event);
}

pub fn inbound_counts() -> Vec<inbound::Count> {
    INBOUND.share().of_database(catalog::current_database().to_u32())
}
