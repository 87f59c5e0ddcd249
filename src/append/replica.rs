//! Writes that are no news: those that copy rows which were written before, somewhere else.

use std::cell::Cell;

use angarium_core::error::Error;
use angarium_engine::{args, queries};
use pgrx::PgLogLevel;

use crate::database::Session;
use crate::pg::error::OrRaise;
use crate::pg::transaction::PerTransaction;
use crate::pg::{error, session};

queries!("replica.sql": IS_COPYING);

thread_local! {
    static IS_COPYING_NOW: PerTransaction<bool> = const { PerTransaction::new() };
    static HAS_WARNED: Cell<bool> = const { Cell::new(false) };
}

/// True while a dump is restored, in a subscription's first copy of a table, and on a subscriber
/// that gets the publisher's events along with its rows.
pub fn is_repeating_old_writes() -> bool {
    if session::is_logical_replication_worker() {
        let ask = || IS_COPYING.value(&Session::CLIENT, args![]).or_raise();
        return IS_COPYING_NOW.with(|answer| *answer.get_or_init(ask));
    }
    let is_loading = session::is_loading_dump();
    if is_loading && !HAS_WARNED.replace(true) {
        let message = "angarium sends no events for rows that this session restores from a dump";
        error::log(
            PgLogLevel::WARNING,
            Error::warning(
                message,
                "If these rows are new, run RESET ALL, and write them in a new transaction.",
            ),
        );
    }
    is_loading
}
