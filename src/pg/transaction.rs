//! Transactions in a background worker.

use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgSqlErrorCode, PgTryBuilder, check_for_interrupts, pg_sys};

/// An error that rolled a transaction back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub code: PgSqlErrorCode,
    pub message: String,
}

pub(super) fn catch<R>(work: impl FnOnce() -> R) -> Result<R, Aborted> {
    PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
        .catch_others(|error| {
            let (CaughtError::PostgresError(report)
            | CaughtError::ErrorReport(report)
            | CaughtError::RustPanic { ereport: report, .. }) = error;
            Err(Aborted { code: report.sql_error_code(), message: report.message().to_owned() })
        })
        .execute()
}

/// Runs `work`, which must not unwind, in a subtransaction that is rolled back if it fails.
pub(super) fn nested<R>(work: impl FnOnce() -> Result<R, Aborted>) -> Result<R, Aborted> {
    // SAFETY: the pattern of PL/pgSQL's exception blocks. A rollback restores the user and settings.
    unsafe {
        let (context, resources) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let result = work();
        match result {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, resources);
        result
    }
}

/// None if `work` raises an error. A cancellation is passed on.
pub fn attempt<R>(work: impl FnOnce() -> R) -> Option<R> {
    match nested(|| catch(work)) {
        Err(Aborted { code: code @ PgSqlErrorCode::ERRCODE_QUERY_CANCELED, message }) => {
            super::error::raise(code, message, "Run the statement again.")
        }
        result => result.ok(),
    }
}

/// Commits what `work` does, or rolls it back and returns the error.
///
/// One snapshot is held throughout, so vacuum cannot reuse a row's place between two statements.
pub fn run<R>(work: impl FnOnce() -> R) -> Result<R, Aborted> {
    let outcome = catch(|| {
        // SAFETY: workers call this outside any transaction.
        unsafe {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
            let result = work();
            pg_sys::PopActiveSnapshot();
            pg_sys::CommitTransactionCommand();
            result
        }
    });
    if outcome.is_err() {
        // SAFETY: this is how Postgres's own workers recover, with interrupts held off.
        unsafe {
            pg_sys::InterruptHoldoffCount += 1;
            // A lock timeout that fired late must not cancel whatever comes next.
            pg_sys::QueryCancelPending = 0;
            pg_sys::AbortOutOfAnyTransaction();
            pg_sys::InterruptHoldoffCount -= 1;
        }
    }
    // A shutdown ends the wait for a synchronous standby as if it had answered. Stop here then.
    check_for_interrupts!();
    outcome
}

/// Lets the current transaction commit without waiting for the disk.
pub fn commit_asynchronously() {
    super::guc::set_local(c"synchronous_commit", c"off");
}
