//! Which workers run, in shared memory. Backends, the launcher and the workers find each other here.
//!
//! It holds only atomics and has no lock, so using it at a commit can neither wait nor fail.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU8, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use angarium_engine::host::WorkerKind;
use angarium_engine::settings::MAX_WORKERS;
use angarium_engine::time::Time;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;
use strum::VariantArray;

use crate::pg::process;
use crate::pg::shared::{self, Atomics, Latch};
use crate::settings;

/// Workers at once. More databases than this take turns, as they do for process slots.
const MAX_ENTRIES: usize = 256;

/// Requests that the launcher has not read yet. When they overflow, it visits every database.
const MAX_REQUESTS: usize = 256;

/// How long a dismissed worker has to exit by itself. One that runs a user's function may not.
const NOTICE: Duration = Duration::from_secs(1);

/// Slots count as short for this long after a worker last had to wait for one.
const SHORTAGE: Duration = Duration::from_secs(30);

static REGISTRY: Atomics<Registry> = shared::atomics(c"angarium workers");

pub fn request_shared_memory() {
    shared::request!(REGISTRY);
}

pub fn get() -> &'static Registry {
    REGISTRY.get()
}

/// At most one process at a time has an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkerId {
    pub database: Oid,
    pub kind: WorkerKind,
    /// Those from `MAX_WORKERS` up are the delivery workers of Citus's shards.
    pub number: u8,
}

impl WorkerId {
    /// All that a database can have of a kind. Each inbox worker serves one source at a time.
    pub fn all(database: Oid, kind: WorkerKind) -> impl Iterator<Item = Self> {
        let count = match kind {
            WorkerKind::Delivery => settings::current().workers as u8,
            WorkerKind::Inbox => 4,
            WorkerKind::Hooks | WorkerKind::Maintenance | WorkerKind::Routing => 1,
        };
        (0..count).map(move |number| Self { database, kind, number })
    }

    pub fn for_shard(database: Oid, shard: i32) -> Option<Self> {
        Some(Self {
            database,
            kind: WorkerKind::Delivery,
            number: MAX_WORKERS.checked_add(shard.try_into().ok()?)?,
        })
    }

    pub fn shard_number(self) -> Option<i32> {
        self.number.checked_sub(MAX_WORKERS).map(i32::from)
    }

    /// It is never zero, which stands for no worker, since no database has that OID.
    pub fn encode(self) -> u64 {
        u64::from(self.database.to_u32()) << 16 | u64::from(self.number) << 8 | self.kind as u64
    }

    pub fn decode(word: u64) -> Option<Self> {
        let kind = *WorkerKind::VARIANTS.get(usize::from(word as u8)).filter(|_| word != 0)?;
        Some(Self { database: Oid::from((word >> 16) as u32), kind, number: (word >> 8) as u8 })
    }
}

/// How badly other databases need a process slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Pressure {
    None,
    /// Idle workers should exit.
    Waiting,
    /// Busy workers should take turns as well.
    Overdue,
}

/// The launcher assigns an entry and frees it. In between, one worker occupies it.
#[derive(Default)]
pub struct Entry {
    id: AtomicU64,
    pid: AtomicI32,
    /// Set at a commit, and cleared by the worker before it looks for work.
    is_woken: AtomicBool,
    /// Set while the worker runs a user's function, so that new work goes to another.
    pub is_busy: AtomicBool,
    /// Set when a command needs the database to itself.
    pub is_dismissed: AtomicBool,
    pub is_lingering: AtomicBool,
    pub requests_in_flight: AtomicU64,
    latch: Latch,
    /// When the launcher should start the worker again, after it has exited.
    return_at: AtomicI64,
}

impl Entry {
    pub fn id(&self) -> Option<WorkerId> {
        WorkerId::decode(self.id.load(SeqCst))
    }

    pub fn is_occupied(&self) -> bool {
        self.pid.load(SeqCst) != 0
    }

    pub fn assign(&self, id: WorkerId, return_at: Time) {
        self.set_return(return_at);
        [&self.is_busy, &self.is_dismissed, &self.is_lingering, &self.is_woken]
            .iter()
            .for_each(|flag| flag.store(false, SeqCst));
        self.requests_in_flight.store(0, SeqCst);
        self.id.store(id.encode(), SeqCst);
    }

    /// Returns when the worker is wanted again. Whoever wakes it after this asks the launcher.
    pub fn free(&self) -> Time {
        self.id.store(0, SeqCst);
        Time(self.return_at.load(SeqCst))
    }

    /// Fails if the entry was freed, or another process has it.
    fn occupy(&self, id: WorkerId) -> bool {
        if self.pid.compare_exchange(0, process::id(), SeqCst, SeqCst).is_err() {
            return false;
        }
        let is_still_assigned = self.id() == Some(id);
        if is_still_assigned {
            self.latch.own()
        } else {
            self.pid.store(0, SeqCst)
        }
        is_still_assigned
    }

    pub fn is_woken(&self) -> bool {
        self.is_woken.load(SeqCst)
    }

    pub fn clear_woken(&self) {
        self.is_woken.store(false, SeqCst);
    }

    pub fn set_return(&self, at: Time) {
        self.return_at.store(at.0, SeqCst);
    }
}

pub struct Registry {
    pub entries: [Entry; MAX_ENTRIES],
    pub launcher: Latch,
    requests: [AtomicU64; MAX_REQUESTS],
    has_overflowed: AtomicBool,
    pressure: AtomicU8,
    /// Until when slots count as short, and how many workers there was room for.
    short_until: AtomicI64,
    room: AtomicUsize,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            entries: std::array::from_fn(|_| Entry::default()),
            launcher: Latch::default(),
            requests: std::array::from_fn(|_| 0.into()),
            has_overflowed: false.into(),
            pressure: (Pressure::None as u8).into(),
            short_until: 0.into(),
            room: 0.into(),
        }
    }
}

impl Registry {
    pub fn entry_of(&self, id: WorkerId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id.load(SeqCst) == id.encode())
    }

    /// The database's delivery workers.
    pub fn senders(&self, database: Oid) -> impl Iterator<Item = &Entry> {
        let sends = move |id: WorkerId| (id.database, id.kind) == (database, WorkerKind::Delivery);
        self.entries.iter().filter(move |entry| entry.id().is_some_and(sends))
    }

    pub fn requests_in_flight(&self, database: Oid) -> u64 {
        self.senders(database).map(|entry| entry.requests_in_flight.load(SeqCst)).sum()
    }

    /// Wakes the first worker of a kind that is not busy, or else all of them.
    pub fn wake_any(&self, database: Oid, kind: WorkerKind) {
        let is_free = |&id: &WorkerId| !self.entry_of(id).is_some_and(|entry| entry.is_busy.load(SeqCst));
        match WorkerId::all(database, kind).find(is_free) {
            Some(free) => self.wake(free),
            None => WorkerId::all(database, kind).for_each(|id| self.wake(id)),
        }
    }

    /// Wakes the worker, or asks the launcher to start it.
    pub fn wake(&self, id: WorkerId) {
        if let Some(entry) = self.entry_of(id) {
            if !entry.is_woken.swap(true, SeqCst) {
                entry.latch.set();
            }
            // The launcher reads `is_woken` after it has freed an entry, so one of the two sees the other.
            if entry.id() == Some(id) {
                return;
            }
        }
        let takes_it = |request: &AtomicU64| match request.compare_exchange(0, id.encode(), SeqCst, SeqCst) {
            Ok(_) => true,
            Err(earlier) => earlier == id.encode(),
        };
        if !self.requests.iter().any(takes_it) {
            self.has_overflowed.store(true, SeqCst);
        }
        self.launcher.set();
    }

    pub fn take_requests(&self) -> impl Iterator<Item = WorkerId> {
        self.requests.iter().filter_map(|request| WorkerId::decode(request.swap(0, SeqCst)))
    }

    pub fn take_overflow(&self) -> bool {
        self.has_overflowed.swap(false, SeqCst)
    }

    pub fn occupy(&self, id: WorkerId) -> Option<&Entry> {
        self.entry_of(id).filter(|entry| entry.occupy(id))
    }

    /// Gives up whichever entry this process occupies.
    pub fn vacate(&self) {
        let own = self.entries.iter().find(|entry| entry.pid.load(SeqCst) == process::id());
        own.inspect(|entry| entry.pid.store(0, SeqCst));
        self.launcher.set();
    }

    pub fn pressure(&self) -> Pressure {
        Pressure::from_repr(self.pressure.load(SeqCst)).unwrap_or(Pressure::None)
    }

    pub fn set_pressure(&self, pressure: Pressure) {
        if pressure == Pressure::Overdue {
            self.room.store(self.entries.iter().filter(|entry| entry.id().is_some()).count(), SeqCst);
            self.prolong_shortage();
        }
        if self.pressure.swap(pressure as u8, SeqCst) != pressure as u8 {
            self.entries.iter().filter(|entry| entry.is_occupied()).for_each(|entry| entry.latch.set());
        }
    }

    pub fn is_short_of_slots(&self) -> bool {
        Time::now().0 <= self.short_until.load(SeqCst)
    }

    fn prolong_shortage(&self) {
        self.short_until.store((Time::now() + SHORTAGE).0, SeqCst);
    }

    /// Up to half of the workers that there is room for may linger.
    pub fn try_to_linger(&self, entry: &Entry) -> bool {
        // The flag is set first and counted then, so that two cannot both take the last place.
        if entry.is_lingering.swap(true, SeqCst) {
            return true;
        }
        let lingering =
            self.entries.iter().filter(|each| each.is_occupied() && each.is_lingering.load(SeqCst)).count();
        let is_granted = lingering <= (self.room.load(SeqCst) / 2).max(1);
        if !is_granted {
            entry.is_lingering.store(false, SeqCst);
            self.prolong_shortage();
        }
        is_granted
    }

    /// Stops a database's workers, and waits briefly until they have gone. They are asked first,
    /// since Postgres logs a signaled worker's end as an error.
    pub fn dismiss(&self, database: Oid) {
        let entries =
            || self.entries.iter().filter(|entry| entry.id().is_some_and(|id| id.database == database));
        let pids = || {
            let asked = entries().filter(|entry| entry.is_dismissed.load(SeqCst));
            asked.map(|entry| entry.pid.load(SeqCst)).filter(|&pid| pid > 0)
        };
        let wait_until_gone = |limit| {
            let start = Instant::now();
            while pids().next().is_some() && start.elapsed() < limit {
                process::wait(None, Duration::from_millis(2));
            }
        };
        for entry in entries() {
            entry.is_dismissed.store(true, SeqCst);
            entry.latch.set();
        }
        wait_until_gone(NOTICE);
        // It fails only for a worker that has just gone.
        pids().for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGTERM));
        wait_until_gone(4 * NOTICE);
    }
}
