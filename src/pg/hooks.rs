//! Where Postgres calls angarium: at the end of a transaction, and at exit.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, XactEvent};

/// Calls `listener(true)` once a transaction's writes are visible, and `listener(false)` after
/// a rollback or a PREPARE. It must not fail. A process has one listener.
pub fn on_transaction_end(listener: fn(bool)) {
    static LISTENER: OnceLock<fn(bool)> = OnceLock::new();

    #[pg_guard]
    unsafe extern "C-unwind" fn callback(event: XactEvent::Type, _argument: *mut c_void) {
        let committed = match event {
            XactEvent::XACT_EVENT_COMMIT => true,
            XactEvent::XACT_EVENT_ABORT | XactEvent::XACT_EVENT_PREPARE => false,
            _ => return,
        };
        LISTENER.get().inspect(|listener| listener(committed));
    }

    LISTENER.get_or_init(|| {
        // SAFETY: the callback lives as long as the process, as libraries are never unloaded.
        unsafe { pg_sys::RegisterXactCallback(Some(callback), null_mut()) };
        listener
    });
}

/// Calls `listener` when this process exits, after its last transaction has ended.
pub fn on_exit(listener: fn()) {
    static LISTENER: OnceLock<fn()> = OnceLock::new();

    #[pg_guard]
    unsafe extern "C-unwind" fn callback(_code: c_int, _argument: pg_sys::Datum) {
        LISTENER.get().inspect(|listener| listener());
    }

    LISTENER.get_or_init(|| {
        // SAFETY: as in `on_transaction_end`.
        unsafe { pg_sys::on_shmem_exit(Some(callback), 0.into()) };
        listener
    });
}
