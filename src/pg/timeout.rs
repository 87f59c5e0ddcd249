//! Limits on code that a user wrote. SPI does not arm `statement_timeout`.
//!
//! A limit works by canceling the query. PL/pgSQL can catch that, but only by rolling a
//! subtransaction back, and each such rollback raises the cancellation again. Code in another
//! language that still goes on has its process ended.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicUsize};
use std::time::Duration;

use angarium_engine::time::Time;
use pgrx::pg_sys::{self, SubTransactionId, SubXactEvent};

use super::memory::Memory;

// utils/timeout.h, which pgrx does not bind.
unsafe extern "C-unwind" {
    fn RegisterTimeout(id: c_int, handler: extern "C-unwind" fn()) -> c_int;
    fn enable_timeout_every(id: c_int, first: pg_sys::TimestampTz, interval_ms: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
}

/// Any id from USER_TIMEOUT up asks for a free one.
const ANY_USER_TIMEOUT: c_int = c_int::MAX;

/// How often memory is looked at, and a cancellation repeated.
const TICK: Duration = Duration::from_millis(5);

/// How long code may ignore its cancellation before the process is ended.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub time: Duration,
    /// A context, and the most bytes that it may hold.
    pub memory: Option<(&'a Memory, usize)>,
}

impl From<Duration> for Limit<'_> {
    fn from(time: Duration) -> Self {
        Self { time, memory: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceeded {
    Time,
    Memory,
    /// A limit around this one has run out, so its cancellation has to be passed on.
    Outer,
}

/// The limits in force. The signal handler reads them, so they change only while it is off.
#[derive(Clone, Copy)]
struct Armed {
    deadline: Time,
    size_counter: *mut usize,
    max_size: usize,
}

static DEADLINE: AtomicI64 = AtomicI64::new(Time::LATEST.0);
static SIZE_COUNTER: AtomicPtr<usize> = AtomicPtr::new(null_mut());
static MAX_SIZE: AtomicUsize = AtomicUsize::new(0);
static CANCELS: AtomicUsize = AtomicUsize::new(0);

extern "C-unwind" fn on_tick() {
    let (now, deadline, counter) = (Time::now(), Time(DEADLINE.load(SeqCst)), SIZE_COUNTER.load(SeqCst));
    // SAFETY: `within` borrows the context for as long as its counter is set.
    let is_too_large = !counter.is_null() && unsafe { counter.read_volatile() } > MAX_SIZE.load(SeqCst);
    if now >= deadline || is_too_large {
        // Ticks are counted, since a process that was stalled has not ignored anything.
        if CANCELS.fetch_add(1, SeqCst) as u128 > GRACE.as_millis() / TICK.as_millis() {
            // SAFETY: the flag that Postgres's own handler of SIGTERM sets.
            unsafe { (&raw mut pg_sys::ProcDiePending).write_volatile(1) };
        }
        cancel();
    }
}

fn cancel() {
    // SAFETY: the flags that Postgres's own handler of SIGINT sets.
    unsafe {
        (&raw mut pg_sys::QueryCancelPending).write_volatile(1);
        (&raw mut pg_sys::InterruptPending).write_volatile(1);
    }
}

extern "C-unwind" fn on_subtransaction(
    event: SubXactEvent::Type,
    _: SubTransactionId,
    _: SubTransactionId,
    _: *mut c_void,
) {
    if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB && CANCELS.load(SeqCst) > 0 {
        cancel();
    }
}

// SAFETY: both handlers only set flags, and live as long as the process.
static TIMER: LazyLock<c_int> = LazyLock::new(|| unsafe {
    pg_sys::RegisterSubXactCallback(Some(on_subtransaction), null_mut());
    RegisterTimeout(ANY_USER_TIMEOUT, on_tick)
});

impl Armed {
    /// Turns the timer off, and returns the limits that it kept.
    fn take() -> Self {
        // SAFETY: the id is registered, and this raises no error.
        unsafe { disable_timeout(*TIMER, false) };
        Self {
            deadline: Time(DEADLINE.swap(Time::LATEST.0, SeqCst)),
            size_counter: SIZE_COUNTER.swap(null_mut(), SeqCst),
            max_size: MAX_SIZE.load(SeqCst),
        }
    }

    fn arm(self) {
        DEADLINE.store(self.deadline.0, SeqCst);
        SIZE_COUNTER.store(self.size_counter, SeqCst);
        MAX_SIZE.store(self.max_size, SeqCst);
        let first =
            if self.size_counter.is_null() { self.deadline } else { self.deadline.min(Time::now() + TICK) };
        if first != Time::LATEST {
            // SAFETY: as in `take`.
            unsafe { enable_timeout_every(*TIMER, first.0, TICK.as_millis() as c_int) };
        }
    }
}

/// Cancels `work`, which must not unwind, when it passes the limit or one around it.
pub(super) fn within<R>(limit: Limit<'_>, work: impl FnOnce() -> R) -> (R, Option<Exceeded>) {
    let outer = Armed::take();
    let deadline = outer.deadline.min(Time::now() + limit.time);
    let own_memory = limit.memory.map(|(memory, most)| (memory.size_counter(), most));
    let (size_counter, max_size) = own_memory.unwrap_or((outer.size_counter, outer.max_size));
    Armed { deadline, size_counter, max_size }.arm();

    let result = work();

    Armed::take();
    let exceeded = match Time::now() {
        _ if CANCELS.load(SeqCst) == 0 => None,
        now if now >= outer.deadline => Some(Exceeded::Outer),
        now if now >= deadline => Some(Exceeded::Time),
        _ => Some(Exceeded::Memory),
    };
    if matches!(exceeded, Some(Exceeded::Time | Exceeded::Memory)) {
        CANCELS.store(0, SeqCst);
        // SAFETY: the cancellation was this limit's own.
        unsafe { (&raw mut pg_sys::QueryCancelPending).write_volatile(0) };
    }
    outer.arm();
    (result, exceeded)
}
