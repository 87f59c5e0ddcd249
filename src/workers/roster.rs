//! Who works where, in shared memory.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU8, AtomicU64};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgrx::pg_sys::Oid;

use super::lingering::Shortage;
use crate::pg::datum::Time;
use crate::pg::process;
use crate::pg::shared::Bell;

/// Workers at once. More databases than this take turns, as they do for process slots.
const SEATS: usize = 256;

/// Requests that the launcher has not read yet. When they overflow, it visits every database.
const REQUESTS: usize = 256;

/// How long a dismissed worker has to leave by itself. One that runs a user's function may not.
const NOTICE: Duration = Duration::from_secs(1);

/// A kind of worker. The values are bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Duty {
    Deliver = 1,
    /// Users' functions that a delivery waits for.
    Hooks = 2,
    /// Callbacks and pruning, which no delivery waits for.
    Chores = 4,
    /// Async handlers of received messages.
    Inbox = 8,
    /// Filters that `dispatch` had no time for.
    Route = 16,
}

impl Duty {
    pub const ALL: [Self; 5] = [Self::Deliver, Self::Hooks, Self::Chores, Self::Inbox, Self::Route];

    /// How many can work at it in one database. Each inbox worker serves one source at a time.
    pub fn workers(self) -> u8 {
        match self {
            Self::Deliver => crate::settings::workers(),
            Self::Inbox => 4,
            Self::Hooks | Self::Chores | Self::Route => 1,
        }
    }
}

/// A duty in a database. At most one process holds a post.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Post {
    pub database: Oid,
    pub duty: Duty,
    pub number: u8,
}

impl Post {
    pub fn first(database: Oid, duty: Duty) -> Self {
        Self { database, duty, number: 0 }
    }

    /// Never zero, which stands for no post.
    pub fn encode(self) -> u64 {
        u64::from(self.database.to_u32()) << 16 | u64::from(self.number) << 8 | self.duty as u64
    }

    pub fn decode(word: u64) -> Option<Self> {
        let duty = Duty::ALL.into_iter().find(|&duty| duty as u8 == word as u8)?;
        Some(Self { database: Oid::from((word >> 16) as u32), duty, number: (word >> 8) as u8 })
    }
}

/// How badly other databases need a process slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// Idle workers should leave.
    Waiting,
    /// Busy workers should take turns as well.
    Overdue,
}

/// The launcher assigns a seat and frees it. In between, one worker occupies it.
#[derive(Default)]
pub struct Seat {
    post: AtomicU64,
    pid: AtomicI32,
    /// Set at a commit, and cleared by the worker before it looks for work.
    woken: AtomicBool,
    /// Set while the worker runs a user's function, so that new work goes to a colleague.
    busy: AtomicBool,
    /// Set when a command needs the database to itself.
    pub dismissed: AtomicBool,
    pub in_flight: AtomicU64,
    pub(super) lingers: AtomicBool,
    bell: Bell,
    /// When the launcher should fill the post again after this worker has gone.
    return_at: AtomicI64,
}

impl Seat {
    pub fn post(&self) -> Option<Post> {
        Post::decode(self.post.load(SeqCst))
    }

    pub fn is_occupied(&self) -> bool {
        self.pid.load(SeqCst) != 0
    }

    pub fn assign(&self, post: Post, return_at: Time) {
        self.set_return(return_at);
        self.set_busy(false);
        self.dismissed.store(false, SeqCst);
        self.in_flight.store(0, SeqCst);
        self.lingers.store(false, SeqCst);
        self.woken.store(false, SeqCst);
        self.post.store(post.encode(), SeqCst);
    }

    /// Returns when the post is wanted again. Whoever wakes it after this asks the launcher.
    pub fn free(&self) -> Time {
        self.post.store(0, SeqCst);
        Time(self.return_at.load(SeqCst))
    }

    /// Fails if the seat was freed, or another process sits there.
    fn occupy(&self, post: Post) -> bool {
        if self.pid.compare_exchange(0, process::id(), SeqCst, SeqCst).is_err() {
            return false;
        }
        let still_ours = self.post() == Some(post);
        if still_ours {
            self.bell.listen();
        } else {
            self.pid.store(0, SeqCst);
        }
        still_ours
    }

    pub fn is_woken(&self) -> bool {
        self.woken.load(SeqCst)
    }

    pub fn clear_woken(&self) {
        self.woken.store(false, SeqCst);
    }

    pub fn set_busy(&self, busy: bool) {
        self.busy.store(busy, SeqCst);
    }

    pub fn set_return(&self, at: Time) {
        self.return_at.store(at.0, SeqCst);
    }
}

pub struct Roster {
    pub seats: [Seat; SEATS],
    pub launcher: Bell,
    requests: [AtomicU64; REQUESTS],
    overflowed: AtomicBool,
    pressure: AtomicU8,
    pub(super) shortage: Shortage,
}

impl Default for Roster {
    fn default() -> Self {
        Self {
            seats: std::array::from_fn(|_| Seat::default()),
            launcher: Bell::default(),
            requests: std::array::from_fn(|_| AtomicU64::new(0)),
            overflowed: AtomicBool::new(false),
            pressure: AtomicU8::new(Pressure::None as u8),
            shortage: Shortage::default(),
        }
    }
}

impl Roster {
    pub fn seat_of(&self, post: Post) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.post.load(SeqCst) == post.encode())
    }

    pub fn senders(&self, database: Oid) -> impl Iterator<Item = &Seat> {
        let sends = move |post: Post| (post.database, post.duty) == (database, Duty::Deliver);
        self.seats.iter().filter(move |seat| seat.post().is_some_and(sends))
    }

    /// Wakes the first of a duty's workers that is not busy, or else all of them.
    pub fn wake_any(&self, database: Oid, duty: Duty) {
        let posts = || (0..duty.workers()).map(|number| Post { database, duty, number });
        match posts().find(|&post| !self.seat_of(post).is_some_and(|seat| seat.busy.load(SeqCst))) {
            Some(free) => self.wake(free),
            None => posts().for_each(|post| self.wake(post)),
        }
    }

    /// Wakes the post's worker, or asks the launcher for one.
    pub fn wake(&self, post: Post) {
        if let Some(seat) = self.seat_of(post) {
            if !seat.woken.swap(true, SeqCst) {
                seat.bell.ring();
            }
            // The launcher reads `woken` after freeing a seat, so one of the two sees the other.
            if seat.post() == Some(post) {
                return;
            }
        }
        let file = |request: &AtomicU64| match request.compare_exchange(0, post.encode(), SeqCst, SeqCst) {
            Ok(_) => true,
            Err(filed) => filed == post.encode(),
        };
        if !self.requests.iter().any(file) {
            self.overflowed.store(true, SeqCst);
        }
        self.launcher.ring();
    }

    pub fn take_requests(&self) -> impl Iterator<Item = Post> {
        self.requests.iter().filter_map(|request| Post::decode(request.swap(0, SeqCst)))
    }

    pub fn take_overflow(&self) -> bool {
        self.overflowed.swap(false, SeqCst)
    }

    pub fn occupy(&self, post: Post) -> Option<&Seat> {
        self.seat_of(post).filter(|seat| seat.occupy(post))
    }

    /// Gives up whichever seat this process occupies.
    pub fn vacate(&self) {
        let own = self.seats.iter().find(|seat| seat.pid.load(SeqCst) == process::id());
        own.inspect(|seat| seat.pid.store(0, SeqCst));
        self.launcher.ring();
    }

    pub fn pressure(&self) -> Pressure {
        [Pressure::None, Pressure::Waiting, Pressure::Overdue][usize::from(self.pressure.load(SeqCst))]
    }

    pub fn set_pressure(&self, pressure: Pressure) {
        if self.pressure.swap(pressure as u8, SeqCst) != pressure as u8 {
            self.seats.iter().filter(|seat| seat.is_occupied()).for_each(|seat| seat.bell.ring());
        }
    }

    /// Stops a database's workers, and waits briefly until they have gone. They are asked first,
    /// since Postgres logs a signaled worker's end as an error.
    pub fn dismiss(&self, database: Oid) {
        let seats =
            || self.seats.iter().filter(|seat| seat.post().is_some_and(|post| post.database == database));
        let pids = || {
            let asked = seats().filter(|seat| seat.dismissed.load(SeqCst));
            asked.map(|seat| seat.pid.load(SeqCst)).filter(|&pid| pid > 0)
        };
        let wait_until_gone = |limit| {
            let start = Instant::now();
            while pids().next().is_some() && start.elapsed() < limit {
                process::pause(Duration::from_millis(2));
            }
        };
        for seat in seats() {
            seat.dismissed.store(true, SeqCst);
            seat.bell.ring();
        }
        wait_until_gone(NOTICE);
        // It fails only for a worker that has just gone.
        pids().for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGTERM));
        wait_until_gone(4 * NOTICE);
    }
}
