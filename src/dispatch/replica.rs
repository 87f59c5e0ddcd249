//! Writes that are no news: those that copy rows which were written before, somewhere else.

use std::cell::Cell;

use angarium_core::refusal::Refusal;
use pgrx::PgLogLevel;

use crate::pg::datum::Time;
use crate::pg::spi::{self, statement};
use crate::pg::{error, session, transaction};

statement!(IS_COPYING = "is_copying.sql");

thread_local! {
    /// When the last transaction that asked began, and its answer.
    static LAST: Cell<(Time, bool)> = const { Cell::new((Time::EARLIEST, false)) };
    static HAS_WARNED: Cell<bool> = const { Cell::new(false) };
}

/// True while a dump is restored, in a subscription's first copy of a table, and on a subscriber
/// that gets the publisher's events along with its rows.
pub fn is_repeating_old_writes() -> bool {
    if !session::is_logical_replication_worker() {
        if session::is_loading_dump() && !HAS_WARNED.replace(true) {
            let message = "angarium sends no events for rows that this session restores from a dump";
            let hint = "If these rows are new, run RESET ALL before writing them.";
            error::log(PgLogLevel::WARNING, Refusal::invalid(message, hint));
        }
        return session::is_loading_dump();
    }
    let began = transaction::began_at();
    if LAST.get().0 != began {
        LAST.set((began, spi::connect_as_superuser(|spi| spi.run(&IS_COPYING, &[]).one().get())));
    }
    LAST.get().1
}
