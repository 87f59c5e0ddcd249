//! Structures in shared memory.

use std::ffi::CStr;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicPtr, Ordering};

use pgrx::{PGRXSharedMemory, PgAtomic, PgLwLock, pg_sys};

/// A value that owns nothing on one process's heap.
#[derive(Default)]
pub struct Flat<T>(T);

// SAFETY: `atomics` and `locked` refuse a type that has anything to free. They cannot see a bare pointer,
// so the types that are shared have only numbers, atomics and latches, which are in shared memory too.
unsafe impl<T> PGRXSharedMemory for Flat<T> {}

impl<T> Deref for Flat<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Flat<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

pub type Atomics<T> = PgAtomic<Flat<T>>;
pub type Locked<T> = PgLwLock<Flat<T>>;

pub const fn atomics<T: Sync>(name: &'static CStr) -> Atomics<T> {
    assert!(!std::mem::needs_drop::<T>());
    // SAFETY: each of angarium's structures has a name of its own.
    unsafe { PgAtomic::new(name) }
}

pub const fn locked<T>(name: &'static CStr) -> Locked<T> {
    assert!(!std::mem::needs_drop::<T>());
    // SAFETY: as above.
    unsafe { PgLwLock::new(name) }
}

/// Has the server make room for these statics. It works only while libraries are preloaded.
macro_rules! request {
    ($($structure:ident),+) => {$(
        // pgrx's macro tests for Postgres versions that this crate has no feature for.
        #[allow(unexpected_cfgs, unsafe_code, clippy::undocumented_unsafe_blocks)]
        {
            pgrx::pg_shmem_init!($structure);
        }
    )+};
}
pub(crate) use request;

/// A way for any process to wake one other.
#[derive(Default)]
pub struct Latch(AtomicPtr<pg_sys::Latch>);

impl Latch {
    /// From now on, setting it wakes this process.
    pub fn own(&self) {
        // SAFETY: a background worker's latch is in its PGPROC, in shared memory.
        self.0.store(unsafe { pg_sys::MyLatch }, Ordering::SeqCst);
    }

    pub fn set(&self) {
        let latch = self.0.load(Ordering::SeqCst);
        if !latch.is_null() {
            // SAFETY: a PGPROC is never freed. If it has changed hands, its new owner wakes in vain.
            unsafe { pg_sys::SetLatch(latch) }
        }
    }
}
