//! Transactions and savepoints.

use std::cell::{RefCell, RefMut};
use std::ffi::CStr;

use angarium_core::error::{Result, SqlState};
use angarium_engine::database::Stopped;
use pgrx::{check_for_interrupts, pg_sys};

use super::error::{self, catch};
use super::timeout::{self, Exceeded, Limit};

/// Runs `work` in a subtransaction, which is rolled back if it fails or passes the limit.
pub fn savepoint<'a, R>(limit: impl Into<Limit<'a>>, work: impl FnOnce() -> Result<R>) -> Result<R, Stopped> {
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
            None if error.state != SqlState::QUERY_CANCELED || !is_client => Stopped::Error(error),
            // What was canceled is the session's statement or an outer function, so it is not the work's failure.
            None | Some(Exceeded::Outer) => error::raise(error),
        })
    }
}

/// Commits what `work` does, or rolls it back and returns the error.
///
/// One snapshot is held throughout, so vacuum cannot reuse a row's place between two statements.
pub fn run<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    super::process::exit_if_asked();
    let outcome = catch(|| {
        // SAFETY: workers call this outside any transaction.
        unsafe {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
            let result = work()?;
            pg_sys::PopActiveSnapshot();
            // A cancellation would end the wait for a synchronous standby as if it had answered.
            super::process::ignoring_cancellation(|| pg_sys::CommitTransactionCommand());
            Ok(result)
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

/// A value that each transaction of a session begins without.
pub struct PerTransaction<T>(RefCell<Option<(pg_sys::LocalTransactionId, T)>>);

impl<T> PerTransaction<T> {
    pub const fn new() -> Self {
        Self(RefCell::new(None))
    }

    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> RefMut<'_, T> {
        let current = local_id();
        RefMut::map(self.0.borrow_mut(), |kept| {
            kept.take_if(|(made_in, _)| *made_in != current);
            &mut kept.get_or_insert_with(|| (current, init())).1
        })
    }
}

/// Its time of start would not do: all the transactions of one message from the client have the same.
fn local_id() -> pg_sys::LocalTransactionId {
    // SAFETY: a process that runs transactions has its PGPROC, and only it writes this field.
    unsafe {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        return (*pg_sys::MyProc).lxid;
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        return (*pg_sys::MyProc).vxid.lxid;
    }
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

pub fn require_writable(command: &CStr) {
    // SAFETY: it raises, or does nothing.
    unsafe { pg_sys::PreventCommandIfReadOnly(command.as_ptr()) }
}
