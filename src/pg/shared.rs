//! The shared memory in which backends, the launcher and the workers find each other,
//! and count what they do.
//!
//! The roster holds only atomics and has no lock, so using it at commit can neither wait nor fail.

use std::sync::atomic::{AtomicPtr, Ordering};

use pgrx::prelude::*;
use pgrx::{PGRXSharedMemory, PgAtomic, PgLwLock, pg_shmem_init};

use crate::inbound::Ledger;
use crate::metrics::Board;
use crate::workers::Roster;

// SAFETY: a roster is atomics only, and its pointers are latches, which are in shared memory too.
unsafe impl PGRXSharedMemory for Roster {}

// SAFETY: no other structure has this name.
static ROSTER: PgAtomic<Roster> = unsafe { PgAtomic::new(c"angarium roster") };

// SAFETY: a board is atomics only.
unsafe impl PGRXSharedMemory for Board {}

// SAFETY: no other structure has this name.
static BOARD: PgAtomic<Board> = unsafe { PgAtomic::new(c"angarium metrics") };

// SAFETY: a ledger is plain data, without pointers.
unsafe impl PGRXSharedMemory for Ledger {}

// SAFETY: no other structure has this name.
pub static LEDGER: PgLwLock<Ledger> = unsafe { PgLwLock::new(c"angarium inbound counts") };

// The macro tests for Postgres versions that this crate has no feature for.
#[allow(unexpected_cfgs, clippy::undocumented_unsafe_blocks)]
pub fn request() {
    pg_shmem_init!(ROSTER);
    pg_shmem_init!(BOARD);
    pg_shmem_init!(LEDGER);
}

pub fn roster() -> &'static Roster {
    ROSTER.get()
}

pub fn board() -> &'static Board {
    BOARD.get()
}

/// A way for any process to wake one other.
#[derive(Default)]
pub struct Bell(AtomicPtr<pg_sys::Latch>);

impl Bell {
    /// From now on, ringing wakes this process.
    pub fn listen(&self) {
        // SAFETY: a background worker's latch is in its PGPROC, in shared memory.
        self.0.store(unsafe { pg_sys::MyLatch }, Ordering::SeqCst);
    }

    pub fn ring(&self) {
        let latch = self.0.load(Ordering::SeqCst);
        if !latch.is_null() {
            // SAFETY: a PGPROC is never freed. If it has changed hands, its new owner wakes in vain.
            unsafe { pg_sys::SetLatch(latch) }
        }
    }
}
