//! Starting, waking and stopping the background workers.
//!
//! One launcher per server starts a worker for a database when it has work. A worker leaves when
//! it has been idle for a while, or sooner if another database is waiting for its process slot.

mod launcher;
mod roster;
mod shift;

use std::sync::atomic::{AtomicU8, Ordering};

use pgrx::prelude::*;

pub use self::roster::{Duty, Roster};
pub use self::shift::Shift;
use crate::pg::hooks::{self, Command};
use crate::pg::{catalog, process, shared};

pub fn install() {
    shared::request();
    if !process::is_binary_upgrade() {
        launcher::register();
        hooks::on_command(|command| match command {
            Command::NeedsAlone(database) => shared::roster().dismiss(database),
            Command::CommitPrepared if catalog::find_extension().is_some() => wake_at_commit(Duty::Deliver),
            Command::CommitPrepared => {}
        });
    }
}

/// Wakes this database's worker once the current transaction has committed.
pub fn wake_at_commit(duty: Duty) {
    static WANTED: AtomicU8 = AtomicU8::new(0);

    WANTED.fetch_or(duty as u8, Ordering::Relaxed);
    hooks::on_transaction_end(|committed| {
        let wanted = WANTED.swap(0, Ordering::Relaxed);
        for duty in Duty::ALL.into_iter().filter(|&duty| committed && wanted & duty as u8 != 0) {
            shared::roster().wake_any(catalog::current_database(), duty);
        }
    });
}

#[pg_extern(sql = false)]
fn wake_worker(duty: &str) {
    wake_at_commit(duty.parse().expect("sql/ names only known duties"));
}
