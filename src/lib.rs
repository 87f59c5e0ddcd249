//! Webhooks inside PostgreSQL. `docs/architecture.md` is the map.
//!
//! The SQL declarations of the functions in this crate are written by hand, in `sql/`.

mod before_update;
mod chores;
mod commands;
mod delivery;
mod dispatch;
mod endpoints;
mod handlers;
mod inbound;
mod keys;
mod metrics;
mod owner;
mod pg;
mod pg_upgrade;
mod server;
mod settings;
mod signatures;
mod workers;

use pgrx::prelude::*;

pgrx::pg_module_magic!(name, version);

/// Runs in the postmaster, before any fork: it must start no thread and seed no generator.
#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    if !pg::process::is_preloading() {
        pg::error::raise(
            PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "angarium is not in shared_preload_libraries",
            "Add angarium to shared_preload_libraries in postgresql.conf, and restart the server.",
        );
    }
    settings::define();
    pg::callers::install();
    pg::log::install();
    pg::shared::request();
    server::identify();
    if pg::process::is_binary_upgrade() {
        pg_upgrade::carry_files();
    } else {
        workers::register_launcher();
        commands::install();
    }
}
