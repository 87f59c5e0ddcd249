//! A time limit on code that a user wrote. SPI does not arm `statement_timeout`.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use pgrx::pg_sys;

use super::datum::Time;

// utils/timeout.h, which pgrx does not bind.
unsafe extern "C-unwind" {
    fn RegisterTimeout(id: c_int, handler: extern "C-unwind" fn()) -> c_int;
    fn enable_timeout_every(id: c_int, first: pg_sys::TimestampTz, interval_ms: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
}

/// Any id from USER_TIMEOUT up asks for a free one.
const ANY_USER_TIMEOUT: c_int = c_int::MAX;

/// PL/pgSQL can catch a cancellation, so it is repeated, and in the end a worker is stopped.
const REPEAT_MS: c_int = 100;
const CANCELS_BEFORE_EXIT: u32 = 20;

static ARMED: AtomicBool = AtomicBool::new(false);
static CANCELS: AtomicU32 = AtomicU32::new(0);

extern "C-unwind" fn on_timeout() {
    let give_up = CANCELS.fetch_add(1, SeqCst) >= CANCELS_BEFORE_EXIT;
    // SAFETY: these are the flags that Postgres's own signal handlers set.
    unsafe {
        (&raw mut pg_sys::QueryCancelPending).write_volatile(1);
        if give_up && !pg_sys::MyBgworkerEntry.is_null() {
            (&raw mut pg_sys::ProcDiePending).write_volatile(1);
        }
        (&raw mut pg_sys::InterruptPending).write_volatile(1);
    }
}

/// Cancels `work`, which must not unwind, after `limit`. Also returns whether the time ran out.
/// Inside another limit, only that one applies.
pub fn within<R>(limit: Duration, work: impl FnOnce() -> R) -> (R, bool) {
    // SAFETY: the handler only sets flags.
    static ID: LazyLock<c_int> = LazyLock::new(|| unsafe { RegisterTimeout(ANY_USER_TIMEOUT, on_timeout) });

    if ARMED.swap(true, SeqCst) {
        return (work(), false);
    }
    // SAFETY: the id is registered, and these calls raise no error.
    unsafe {
        enable_timeout_every(*ID, (Time::now() + limit).0, REPEAT_MS);
        let result = work();
        disable_timeout(*ID, false);
        ARMED.store(false, SeqCst);
        let ran_out = CANCELS.swap(0, SeqCst) > 0;
        if ran_out {
            pg_sys::QueryCancelPending = 0;
        }
        (result, ran_out)
    }
}
