//! What angarium does about other commands in its database.

use angarium_engine::database::array;
use angarium_engine::host::{Wake, WorkerKind};
use angarium_engine::{args, queries};
use pgrx::pg_sys::Oid;

use crate::database::Session;
use crate::pg::catalog;
use crate::pg::commands::{self, Command, Listener};
use crate::pg::error::OrRaise;
use crate::workers::{registry, wake};
use crate::{before_update, citus};

queries!("commands.sql": NOTE_LOAD, NOTE_NAMES, BEFORE_DDL, AFTER_DDL);

/// DDL acts on the catalogs as they are now, which the transaction's snapshot may not show.
const DDL: Session = Session::CLIENT.at_latest_commit();

/// For a command that is followed up, though it endangers no watch.
const NO_WATCHES: &str = "[]";

pub fn install() {
    commands::listen(Listener { before, after });
}

/// Only the extension's own tables are trusted.
fn is_installed() -> bool {
    catalog::has_extension(c"angarium")
        && !catalog::is_running_extension_script()
        && before_update::is_updated()
}

/// Returns the watches that the command may break, as JSON.
fn before(command: Command) -> Option<String> {
    let number = |table: Oid| i64::from(table.to_u32());
    let save_watches = |table: Option<Oid>, columns: &[String]| {
        BEFORE_DDL.value(&DDL, args![table.map(number), array(columns)]).or_raise()
    };
    match command {
        Command::NeedsAlone(database) => registry::get().dismiss(database),
        Command::CommitPrepared if catalog::has_extension(c"angarium") => {
            wake::at_commit(Wake::Worker(WorkerKind::Delivery))
        }
        Command::CommitPrepared => {}
        // Citus repeats on each node what the coordinator has done.
        _ if !is_installed() || citus::is_internal_session() => {}
        Command::Loads => NOTE_LOAD.execute(&Session::CLIENT, args![]).or_raise(),
        Command::Renames(table) => NOTE_NAMES.execute(&Session::CLIENT, args![table.map(number)]).or_raise(),
        Command::ChangesOwners => return Some(NO_WATCHES.to_owned()),
        Command::ChangesColumns(table, columns) => return save_watches(Some(table), &columns),
        Command::Cascades => return save_watches(None, &[]),
    }
    None
}

fn after(watches: &str) {
    // The command may have dropped the extension.
    if is_installed() {
        AFTER_DDL.execute(&DDL, args![watches]).or_raise();
    }
}
