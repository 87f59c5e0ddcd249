//! What kind of session this is.

use std::ffi::CStr;

use pgrx::pg_sys;

// replication/logicalworker.h, which pgrx does not bind. It only compares a pointer.
unsafe extern "C" {
    safe fn IsLogicalWorker() -> bool;
}

pub fn is_logical_replication_worker() -> bool {
    IsLogicalWorker()
}

/// Every dump begins with these three settings, whichever program restores it. No application runs with all of them.
pub fn is_restoring_dump() -> bool {
    // SAFETY: plain reads on the main thread. The search path is always a C string.
    unsafe {
        !pg_sys::check_function_bodies
            && !pg_sys::row_security
            && CStr::from_ptr(pg_sys::namespace_search_path).is_empty()
    }
}
