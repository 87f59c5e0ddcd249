//! What kind of session this is.

use std::ffi::CStr;

use pgrx::pg_sys;

use super::catalog;
use super::transaction::PerTransaction;

// replication/logicalworker.h, which pgrx does not bind. It only compares a pointer.
unsafe extern "C" {
    safe fn IsLogicalWorker() -> bool;
}

pub fn is_logical_replication_worker() -> bool {
    IsLogicalWorker()
}

thread_local! {
    static IS_LOADING: PerTransaction<bool> = const { PerTransaction::new() };
}

pub fn is_loading_dump() -> bool {
    IS_LOADING.with(|is_loading| *is_loading.get_or_init(|| false))
}

/// For a client's own COPY or INSERT under a dump's settings. It is noted now, as a trigger can have other settings.
pub(super) fn note_load_into(table: pg_sys::Oid) {
    // Anyone can make those settings, and not everyone who writes a table may silence it.
    if catalog::owns_table(table) {
        IS_LOADING.with(|is_loading| *is_loading.get_or_init(|| true) = true);
    }
}

/// Every dump begins with these three, whichever program restores it.
pub(super) fn has_dump_settings() -> bool {
    // SAFETY: plain reads on the main thread. The search path is always a C string.
    unsafe {
        !pg_sys::check_function_bodies
            && !pg_sys::row_security
            && CStr::from_ptr(pg_sys::namespace_search_path).is_empty()
    }
}
