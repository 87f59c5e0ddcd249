//! What happens when Rust's heap has no more memory.
//!
//! Rust would abort, and Postgres would then restart every session on the server. Limits on input
//! should keep it from coming to that. If it does, only this process ends, as after any FATAL error.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_char, c_int};
use std::ptr::null;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{getpid, gettid};
use pgrx::{PgSqlErrorCode, pg_sys};

// pgrx's own way to report an error allocates.
unsafe extern "C" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(code: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

struct FatalWhenFull;

#[global_allocator]
static ALLOCATOR: FatalWhenFull = FatalWhenFull;

// SAFETY: it is the system's allocator, except that it does not return after a failure.
unsafe impl GlobalAlloc for FatalWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

fn or_exit(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() { exit(size) } else { block }
}

#[cold]
fn exit(size: usize) -> ! {
    if gettid() == getpid() {
        // SAFETY: this is the main thread. A FATAL error exits without unwinding or jumping.
        unsafe {
            errstart(pg_sys::FATAL as c_int, null());
            errcode(PgSqlErrorCode::ERRCODE_OUT_OF_MEMORY as c_int);
            errmsg_internal(c"out of memory: angarium could not get %zu bytes".as_ptr(), size);
            errfinish(c"allocator.rs".as_ptr(), line!() as c_int, c"exit".as_ptr());
        }
    }
    // Another thread may not call Postgres, so it has the main thread end the process.
    let _ = kill(getpid(), Signal::SIGTERM);
    loop {
        nix::unistd::pause();
    }
}
