//! The launcher, which fills posts with workers.

use std::collections::HashMap;
use std::time::Duration;

use angarium_core::refusal::{Kind, Refusal};
use pgrx::bgworkers::{BackgroundWorkerBuilder, BackgroundWorkerStatus, DynamicBackgroundWorker};
use pgrx::prelude::*;

use super::roster::{Duty, Post, Pressure, Roster};
use crate::pg::datum::Time;
use crate::pg::{catalog, error, memory, process, shared, transaction};
use crate::{keys, server};

/// A worker that fails is started again no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

/// How often a post that could not be filled is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// After waiting this long for a process slot, a database gets a busy worker's.
const PATIENCE: Duration = Duration::from_secs(2);

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(300);

pub fn register() {
    BackgroundWorkerBuilder::new("angarium launcher")
        .set_library("angarium")
        .set_function("angarium_launcher_main")
        // A connection lets it read pg_database, and receive the barriers that DROP DATABASE awaits.
        .enable_spi_access()
        .set_restart_time(Some(RESTART_INTERVAL))
        .load();
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_launcher_main(_argument: pg_sys::Datum) {
    process::handle_signals();
    process::connect(None);
    server::confirm();
    // Made before it is needed, so that every base backup and standby has it.
    keys::ensure_key_file().unwrap_or_else(|why| error::log(PgLogLevel::WARNING, why));

    let mut launcher = Launcher::new();
    loop {
        launcher.free_seats();
        launcher.take_requests();
        let retry = launcher.fill_due_posts();
        process::wait(None, retry.unwrap_or_else(|| launcher.time_to_next_post()));
    }
}

struct Launcher {
    roster: &'static Roster,
    /// The posts without a worker, and when each should get one.
    wanted: HashMap<Post, Time>,
    /// The workers that this launcher started. It may also inherit some from an earlier one.
    started: HashMap<Post, memory::Owning<DynamicBackgroundWorker>>,
    visit_all: bool,
    complain_after: Time,
}

impl Launcher {
    fn new() -> Self {
        let roster = shared::roster();
        roster.launcher.listen();
        Self {
            roster,
            wanted: HashMap::new(),
            started: HashMap::new(),
            visit_all: true,
            complain_after: Time::EARLIEST,
        }
    }

    fn want(&mut self, post: Post, at: Time) {
        let earliest = self.wanted.entry(post).or_insert(at);
        *earliest = at.min(*earliest);
    }

    fn free_seats(&mut self) {
        for seat in &self.roster.seats {
            let Some(post) = seat.post() else { continue };
            let has_left = match self.started.get(&post) {
                Some(worker) => matches!(worker.pid(), Err(BackgroundWorkerStatus::Stopped)),
                None => !seat.is_occupied(),
            };
            if has_left {
                self.started.remove(&post);
                let return_at = seat.free();
                if seat.is_woken() {
                    self.want(post, Time::now());
                } else if return_at != Time::LATEST {
                    self.want(post, return_at.max(Time::now()));
                }
            }
        }
    }

    fn take_requests(&mut self) {
        let now = Time::now();
        self.visit_all |= self.roster.take_overflow();
        if process::reload_settings() {
            // New settings can release work, as turning `enabled` on does.
            self.wanted.values_mut().for_each(|at| *at = now.min(*at));
        }
        for post in self.roster.take_requests() {
            self.want(post, now);
        }
    }

    /// Returns how soon to try again, if some post has to wait.
    fn fill_due_posts(&mut self) -> Option<Duration> {
        let now = Time::now();
        let mut pressure = Pressure::None;
        if self.visit_all || self.wanted.values().any(|&at| at <= now) {
            match transaction::run(|| self.fill_in_order(now)) {
                Ok(found) => pressure = found,
                Err(error) => warning!("angarium could not start workers: {}", error.message),
            }
            process::flush_statistics(false);
        }
        self.roster.set_pressure(pressure);
        (self.visit_all || self.wanted.values().any(|&at| at <= now)).then_some(RETRY_INTERVAL)
    }

    fn fill_in_order(&mut self, now: Time) -> Pressure {
        let databases = catalog::databases();
        shared::board().retain(|database| databases.contains_key(&database));
        if std::mem::take(&mut self.visit_all) {
            // Only a worker can see whether a database has the extension. If not, it leaves at once.
            for (&database, _) in databases.iter().filter(|(_, database)| database.accepts_connections) {
                let is_known = self.roster.senders(database).next().is_some();
                for number in 0..if is_known { Duty::Deliver.workers() } else { 1 } {
                    self.want(Post { database, duty: Duty::Deliver, number }, now);
                }
            }
        }
        let mut due: Vec<_> =
            self.wanted.iter().map(|(&post, &at)| (at, post)).filter(|(at, _)| *at <= now).collect();
        // A delivery worker that waits for hooks is using its own slot for nothing.
        due.sort_by_key(|&(at, post)| (post.duty != Duty::Hooks, at));
        for (at, post) in due {
            let delivers = self.roster.senders(post.database).next().is_some();
            let Some(database) =
                databases.get(&post.database).filter(|_| post.duty != Duty::Hooks || delivers)
            else {
                self.wanted.remove(&post);
                continue;
            };
            if !database.accepts_connections || catalog::is_locked(post.database) {
                self.wanted.insert(post, now + RESTART_INTERVAL);
                continue;
            }
            if self.roster.seat_of(post).is_some() {
                self.roster.wake(post);
            } else if !self.start(post, &database.name, now) {
                return self.out_of_slots(&database.name, now.since(at), now);
            }
            self.wanted.remove(&post);
        }
        Pressure::None
    }

    fn start(&mut self, post: Post, database: &str, now: Time) -> bool {
        let Some(seat) = self.roster.seats.iter().find(|seat| seat.post().is_none() && !seat.is_occupied())
        else {
            return false;
        };
        seat.assign(post, now + RESTART_INTERVAL);
        let (kind, function) = match post.duty {
            Duty::Deliver => ("angarium delivery worker", "angarium_delivery_main"),
            Duty::Hooks => ("angarium hook worker", "angarium_hooks_main"),
            Duty::Chores => ("angarium chore worker", "angarium_chores_main"),
            Duty::Inbox => ("angarium inbox worker", "angarium_inbox_main"),
            Duty::Route => ("angarium routing worker", "angarium_routing_main"),
        };
        let builder = BackgroundWorkerBuilder::new(&format!(
            "{kind} for {}",
            &database[..database.floor_char_boundary(63)]
        ))
        .set_type(kind)
        .set_library("angarium")
        .set_function(function)
        .set_argument(Some(post.encode().into()))
        .enable_spi_access()
        .set_notify_pid(process::id());
        match memory::Owning::new(|| builder.load_dynamic().ok()) {
            Some(worker) => self.started.insert(post, worker).is_none(),
            None => {
                seat.free();
                false
            }
        }
    }

    fn out_of_slots(&mut self, database: &str, waited: Duration, now: Time) -> Pressure {
        if waited < PATIENCE {
            return Pressure::Waiting;
        }
        self.roster.shortage.note(self.roster.seats.iter().filter(|seat| seat.post().is_some()).count());
        if now > self.complain_after {
            self.complain_after = now + COMPLAINT_INTERVAL;
            let message = format!("angarium has no free background worker slot for database {database:?}");
            let hint = "Raise max_worker_processes. Until then, databases take turns.";
            error::log(PgLogLevel::WARNING, Refusal::new(Kind::OverLimit, message, hint));
        }
        Pressure::Overdue
    }

    fn time_to_next_post(&self) -> Duration {
        self.wanted.values().min().map_or(Duration::MAX, |at| at.since(Time::now()))
    }
}
