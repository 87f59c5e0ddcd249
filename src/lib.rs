//! The extension: the host that runs angarium's engine inside PostgreSQL. `docs/architecture.md` is the map.
//!
//! The SQL declarations of the functions in `entry` are written by hand, in `sql/extension/`.

mod append;
mod before_update;
mod citus;
mod commands;
mod counters;
mod database;
mod entry;
mod host;
mod keys;
mod pg;
mod pg_upgrade;
mod server;
mod settings;
mod watch;
mod workers;

use angarium_core::error::Error;
use pgrx::prelude::*;

pgrx::pg_module_magic!(name, version);

/// Runs in the postmaster, before any fork: it must start no thread and seed no generator.
#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    if !pg::process::is_preloading() {
        pg::error::raise(Error::not_ready(
            "angarium is not in shared_preload_libraries",
            "Add angarium to shared_preload_libraries in postgresql.conf, and restart the server.",
        ));
    }
    settings::define();
    pg::callers::install();
    pg::log::install();
    counters::request_shared_memory();
    workers::registry::request_shared_memory();
    server::identify();
    if pg::process::is_binary_upgrade() {
        pg_upgrade::carry_files();
    } else {
        workers::launcher::register();
        commands::install();
    }
}
