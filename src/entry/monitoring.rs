//! What `metrics()` and `health()` learn from this server, and waking its workers.

use angarium_core::error::Result;
use angarium_core::json;
use angarium_core::metrics::inbound::Count;
use angarium_core::metrics::prometheus::{self, Family};
use angarium_engine::host::Wake;
use angarium_engine::monitoring;
use angarium_engine::time::Time;
use pgrx::prelude::*;

use crate::database::Session;
use crate::pg::call::{Call, Returned, sql_functions};
use crate::pg::catalog;
use crate::pg::datum::to_sql;
use crate::workers::registry::{self, Pressure};
use crate::workers::{hold, wake};
use crate::{citus, counters, server};

sql_functions!(metrics, server_metrics);

fn metrics(_: &Call<'_>) -> Result<Returned> {
    let mut families = own_metrics()?;
    for (node, others) in citus::other_nodes_metrics()? {
        prometheus::merge(&mut families, &node, others);
    }
    families.extend(monitoring::database_metrics(&Session::DEFINER)?);
    Ok(Returned::value(families.iter().map(Family::to_string).collect::<String>()))
}

/// As JSON, for the server that reports for this one.
fn server_metrics(_: &Call<'_>) -> Result<Returned> {
    Ok(Returned::value(json::print(&own_metrics()?)))
}

fn own_metrics() -> Result<Vec<Family>> {
    counters::own_metrics()?;
    monitoring::server_metrics(
        &Session::DEFINER,
        registry::get().requests_in_flight(catalog::current_database()),
    )
}

#[pg_extern(sql = false)]
fn history_added() -> i64 {
    counters::metrics().history_added.get() as i64
}

#[pg_extern(sql = false)]
fn reset_metrics() {
    counters::metrics().reset();
}

#[allow(clippy::type_complexity)]
#[pg_extern(sql = false)]
fn inbound_counts() -> TableIterator<
    'static,
    (
        name!(source_id, pgrx::Uuid),
        name!(is_rejection, bool),
        name!(label, String),
        name!(count, i64),
        name!(seconds, f64),
        name!(last_at, Option<TimestampWithTimeZone>),
        name!(last_detail, String),
    ),
> {
    let row = |Count { key, count, seconds, last_at, last_detail }| {
        let last_at = Time::from(last_at).0.try_into().ok();
        (to_sql(key.source), key.is_rejection, key.label.text(), count, seconds, last_at, last_detail.text())
    };
    TableIterator::new(counters::inbound_counts().into_iter().map(row))
}

#[pg_extern(sql = false)]
fn server_state() -> TableIterator<'static, (name!(version, &'static str), name!(is_short, bool))> {
    TableIterator::once((hold::LIBRARY_VERSION, registry::get().pressure() == Pressure::Overdue))
}

#[pg_extern(sql = false)]
fn server_copied_at() -> Option<TimestampWithTimeZone> {
    Time::from(server::origin().copied_at?).0.try_into().ok()
}

#[pg_extern(sql = false)]
fn unlisted_host() -> Option<String> {
    server::unlisted_host()
}

#[pg_extern(sql = false)]
fn wake_worker(kind: &str) {
    wake::at_commit(Wake::Worker(kind.parse().expect("sql/ names only known kinds")));
}
