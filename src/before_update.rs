//! Functions that only the schema of 0.1.0 declares.
//!
//! A server runs this library on that schema from its restart until `ALTER EXTENSION angarium UPDATE`.
//! Postgres passes arguments unchecked, so a function that needs others gets a new name, and its old
//! one stays here.

use pgrx::prelude::*;

#[pg_extern(sql = false)]
fn render_metrics(queue_rows: i64) -> String {
    crate::metrics::metrics_text(queue_rows, 0)
}
