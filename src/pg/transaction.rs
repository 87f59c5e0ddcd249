//! Transactions in a background worker.

use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgSqlErrorCode, PgTryBuilder, check_for_interrupts, pg_sys};

use super::datum::Time;
use super::timeout::{self, Exceeded, Limit};

/// An error that rolled a transaction back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub code: PgSqlErrorCode,
    pub message: String,
}

impl Aborted {
    /// Whether the same input would fail again: a data exception, or one of Postgres's limits.
    pub fn is_about_the_data(&self) -> bool {
        use PgSqlErrorCode::{ERRCODE_DATA_EXCEPTION, ERRCODE_PROGRAM_LIMIT_EXCEEDED};
        // A code's low twelve bits are its class.
        [ERRCODE_DATA_EXCEPTION as i32, ERRCODE_PROGRAM_LIMIT_EXCEEDED as i32]
            .contains(&(self.code as i32 & 0xfff))
    }
}

fn catch<R>(work: impl FnOnce() -> R) -> Result<R, Aborted> {
    PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
        .catch_others(|error| {
            let (CaughtError::PostgresError(report)
            | CaughtError::ErrorReport(report)
            | CaughtError::RustPanic { ereport: report, .. }) = error;
            Err(Aborted { code: report.sql_error_code(), message: report.message().to_owned() })
        })
        .execute()
}

pub enum Stopped {
    Error(Aborted),
    Timeout,
    OutOfMemory,
}

/// Runs `work` in a subtransaction, which is rolled back if it fails or passes the limit.
pub fn attempt<'a, R>(limit: impl Into<Limit<'a>>, work: impl FnOnce() -> R) -> Result<R, Stopped> {
    // SAFETY: the pattern of PL/pgSQL's exception blocks. A rollback restores the user and settings.
    unsafe {
        let (context, resources) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let (result, exceeded) = timeout::within(limit.into(), || catch(work));
        match result {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, resources);

        let is_client = pg_sys::MyBgworkerEntry.is_null();
        result.map_err(|error| match exceeded {
            Some(Exceeded::Time) => Stopped::Timeout,
            Some(Exceeded::Memory) => Stopped::OutOfMemory,
            None if error.code != PgSqlErrorCode::ERRCODE_QUERY_CANCELED || !is_client => {
                Stopped::Error(error)
            }
            // What was canceled is the session's statement or an outer function, so it is not the work's failure.
            None | Some(Exceeded::Outer) => {
                super::error::raise(error.code, error.message, "Run the statement again.")
            }
        })
    }
}

/// Commits what `work` does, or rolls it back and returns the error.
///
/// One snapshot is held throughout, so vacuum cannot reuse a row's place between two statements.
pub fn run<R>(work: impl FnOnce() -> R) -> Result<R, Aborted> {
    super::process::exit_if_asked();
    let outcome = catch(|| {
        // SAFETY: workers call this outside any transaction.
        unsafe {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
            let result = work();
            pg_sys::PopActiveSnapshot();
            // A cancellation would end the wait for a synchronous standby as if it had answered.
            super::process::ignoring_cancellation(|| pg_sys::CommitTransactionCommand());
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

/// Has the current transaction wait for the disk, also where the session would not.
pub fn commit_durably() {
    if super::guc::get(c"synchronous_commit").is_some_and(|mode| mode == "off") {
        super::guc::set_local(c"synchronous_commit", c"on");
    }
}

/// It tells one transaction of a session from the next.
pub fn began_at() -> Time {
    // SAFETY: a plain read of this backend's state.
    Time(unsafe { pg_sys::GetCurrentTransactionStartTimestamp() })
}

/// Whether BEGIN was given, or several statements were sent at once.
pub fn is_block() -> bool {
    // SAFETY: a plain read of this backend's state.
    unsafe { pg_sys::IsTransactionBlock() }
}

pub fn is_read_only() -> bool {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::XactReadOnly }
}
