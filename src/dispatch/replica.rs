//! Writes that are no news: those that copy rows which were written before, somewhere else.

use std::cell::Cell;

use crate::pg::datum::Time;
use crate::pg::spi::{self, statement};
use crate::pg::{session, transaction};

statement!(IS_COPYING = "is_copying.sql");

thread_local! {
    /// When the last transaction that asked began, and its answer.
    static LAST: Cell<(Time, bool)> = const { Cell::new((Time::EARLIEST, false)) };
}

/// True while a dump is restored, in a subscription's first copy of a table, and on a subscriber
/// that gets the publisher's events along with its rows.
pub fn is_repeating_old_writes() -> bool {
    if !session::is_logical_replication_worker() {
        return session::is_restoring_dump();
    }
    let began = transaction::began_at();
    if LAST.get().0 != began {
        LAST.set((began, spi::connect_as_superuser(|spi| spi.run(&IS_COPYING, &[]).one().get())));
    }
    LAST.get().1
}
