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
    /// The role that is restoring a dump's rows in this transaction.
    static LOADER: PerTransaction<Option<pg_sys::Oid>> = const { PerTransaction::new() };
}

fn loader() -> Option<pg_sys::Oid> {
    LOADER.with(|loader| *loader.get_or_init(|| None))
}

fn set_loader(role: Option<pg_sys::Oid>) {
    LOADER.with(|loader| *loader.get_or_init(|| None) = role);
}

pub fn is_loading_dump() -> bool {
    loader().is_some()
}

/// For a client's own COPY or INSERT under a dump's settings. It is noted now, as a trigger can have other settings.
pub(super) fn note_load_into(table: pg_sys::Oid) {
    // Anyone can make those settings, and not everyone who writes a table may silence it.
    if catalog::owns_table(table) {
        // SAFETY: a plain read of this backend's state.
        set_loader(Some(unsafe { pg_sys::GetUserId() }));
    }
}

/// Ends the load before another's triggers fire, since owning one table gives no right to silence the rest.
pub(super) fn note_write_to(table: pg_sys::Oid) {
    if loader().is_some_and(|loader| catalog::may_fire_others_triggers(loader, table)) {
        set_loader(None);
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
