//! What angarium does about other commands in its database.

use crate::pg::commands::{self, Command, Listener};
use crate::pg::spi::{self, Spi, statement};
use crate::pg::{catalog, citus, shared, table};
use crate::workers::{self, Duty};

statement!(NOTE_LOAD = "note_load.sql");
statement!(NOTE_NAMES = "note_names.sql");
statement!(BEFORE_DDL = "before_ddl.sql");
statement!(AFTER_DDL = "after_ddl.sql");

pub fn install() {
    commands::listen(Listener { before, after });
}

/// Only the extension's own tables are trusted, and those of 0.1.0 lack what the statements need.
fn is_installed() -> bool {
    catalog::has_extension(c"angarium")
        && !catalog::is_running_extension_script()
        && table::exists(c"watched")
}

fn before(command: Command) -> Option<String> {
    let (table, columns) = match command {
        Command::NeedsAlone(database) => {
            shared::roster().dismiss(database);
            return None;
        }
        Command::CommitPrepared => {
            if catalog::has_extension(c"angarium") {
                workers::wake_at_commit(Duty::Deliver);
            }
            return None;
        }
        // Citus repeats on each node what the coordinator has done.
        _ if !is_installed() || citus::is_internal_session() => return None,
        Command::Loads => {
            spi::connect_as_superuser(|spi| drop(spi.run(&NOTE_LOAD, &[])));
            return None;
        }
        Command::Renames(table) => {
            spi::connect_as_superuser(|spi| drop(spi.run(&NOTE_NAMES, &[spi.arg(table)])));
            return None;
        }
        Command::ChangesOwners => return Some("[]".to_owned()),
        Command::ChangesColumns(table, columns) => (Some(table), columns),
        Command::Cascades => (None, Vec::new()),
    };
    at_latest_commit(|spi| spi.run(&BEFORE_DDL, &[spi.arg(table), spi.array(&columns)]).one().get())
}

fn after(watches: &str) {
    // The command may have dropped the extension.
    if is_installed() {
        at_latest_commit(|spi| drop(spi.run(&AFTER_DDL, &[spi.arg(watches)])));
    }
}

/// DDL acts on the catalogs as they are now, which the transaction's snapshot may not show.
fn at_latest_commit<R>(work: impl FnOnce(&Spi) -> R) -> R {
    spi::connect_as_superuser(|spi| spi.at_latest_commit(work))
}
