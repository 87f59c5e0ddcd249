//! The launcher, which starts workers when they are wanted.

use std::collections::HashMap;
use std::time::Duration;

use angarium_core::error::Error;
use angarium_engine::host::WorkerKind;
use angarium_engine::time::Time;
use pgrx::bgworkers::{BackgroundWorkerBuilder, BackgroundWorkerStatus, DynamicBackgroundWorker};
use pgrx::prelude::*;

use super::registry::{self, Pressure, Registry, WorkerId};
use crate::pg::{catalog, error, memory, process, transaction};
use crate::{counters, keys, server};

/// A worker that fails is started again no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

/// How often a worker that could not be started is tried again.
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
    keys::file::create_if_absent().unwrap_or_else(|why| error::log(PgLogLevel::WARNING, why));

    let mut launcher = Launcher::new();
    loop {
        launcher.free_entries();
        launcher.take_requests();
        let retry = launcher.start_due_workers();
        process::wait(None, retry.unwrap_or_else(|| launcher.time_to_next_start()));
    }
}

struct Launcher {
    registry: &'static Registry,
    /// The workers that do not run, and when each should.
    wanted: HashMap<WorkerId, Time>,
    /// The workers that this launcher started. It may also inherit some from an earlier one.
    started: HashMap<WorkerId, memory::Owning<DynamicBackgroundWorker>>,
    visit_all: bool,
    complain_after: Time,
}

impl Launcher {
    fn new() -> Self {
        let registry = registry::get();
        registry.launcher.own();
        Self {
            registry,
            wanted: HashMap::new(),
            started: HashMap::new(),
            visit_all: true,
            complain_after: Time::EARLIEST,
        }
    }

    fn want(&mut self, id: WorkerId, at: Time) {
        let earliest = self.wanted.entry(id).or_insert(at);
        *earliest = at.min(*earliest);
    }

    fn free_entries(&mut self) {
        for entry in &self.registry.entries {
            let Some(id) = entry.id() else { continue };
            let has_exited = match self.started.get(&id) {
                Some(worker) => matches!(worker.pid(), Err(BackgroundWorkerStatus::Stopped)),
                None => !entry.is_occupied(),
            };
            if has_exited {
                self.started.remove(&id);
                let return_at = entry.free();
                if entry.is_woken() {
                    self.want(id, Time::now());
                } else if return_at != Time::LATEST {
                    self.want(id, return_at.max(Time::now()));
                }
            }
        }
    }

    fn take_requests(&mut self) {
        let now = Time::now();
        self.visit_all |= self.registry.take_overflow();
        if process::reload_settings() {
            // New settings can release work, as turning `enabled` on does.
            self.wanted.values_mut().for_each(|at| *at = now.min(*at));
        }
        for id in self.registry.take_requests() {
            self.want(id, now);
        }
    }

    /// Returns how soon to try again, if some worker has to wait.
    fn start_due_workers(&mut self) -> Option<Duration> {
        let now = Time::now();
        let mut pressure = Pressure::None;
        if self.visit_all || self.wanted.values().any(|&at| at <= now) {
            match transaction::run(|| Ok(self.start_in_order(now))) {
                Ok(found) => pressure = found,
                Err(error) => warning!("angarium could not start workers: {}", error.message),
            }
            process::flush_statistics(false);
        }
        self.registry.set_pressure(pressure);
        (self.visit_all || self.wanted.values().any(|&at| at <= now)).then_some(RETRY_INTERVAL)
    }

    fn start_in_order(&mut self, now: Time) -> Pressure {
        let databases = catalog::databases();
        counters::forget_dropped_databases(|database| databases.contains_key(&database));
        if std::mem::take(&mut self.visit_all) {
            // Only a worker can see whether a database has the extension. If not, it exits at once.
            for (&database, _) in databases.iter().filter(|(_, database)| database.accepts_connections) {
                let is_known = self.registry.senders(database).next().is_some();
                let senders = WorkerId::all(database, WorkerKind::Delivery);
                senders.take(if is_known { usize::MAX } else { 1 }).for_each(|id| self.want(id, now));
            }
        }
        let mut due: Vec<_> =
            self.wanted.iter().map(|(&id, &at)| (at, id)).filter(|(at, _)| *at <= now).collect();
        // A delivery worker that waits for hooks is using its own slot for nothing.
        due.sort_by_key(|&(at, id)| (id.kind != WorkerKind::Hooks, at));
        for (at, id) in due {
            let delivers = self.registry.senders(id.database).next().is_some();
            let Some(database) =
                databases.get(&id.database).filter(|_| id.kind != WorkerKind::Hooks || delivers)
            else {
                self.wanted.remove(&id);
                continue;
            };
            if !database.accepts_connections || catalog::is_locked(id.database) {
                self.wanted.insert(id, now + RESTART_INTERVAL);
                continue;
            }
            if self.registry.entry_of(id).is_some() {
                self.registry.wake(id);
            } else if !self.start(id, &database.name, now) {
                return self.out_of_slots(&database.name, now.since(at), now);
            }
            self.wanted.remove(&id);
        }
        Pressure::None
    }

    fn start(&mut self, id: WorkerId, database: &str, now: Time) -> bool {
        let Some(entry) =
            self.registry.entries.iter().find(|entry| entry.id().is_none() && !entry.is_occupied())
        else {
            return false;
        };
        entry.assign(id, now + RESTART_INTERVAL);
        let kind = match id.kind {
            WorkerKind::Delivery => "angarium delivery worker",
            WorkerKind::Hooks => "angarium hook worker",
            WorkerKind::Maintenance => "angarium chore worker",
            WorkerKind::Inbox => "angarium inbox worker",
            WorkerKind::Routing => "angarium routing worker",
        };
        let builder = BackgroundWorkerBuilder::new(&format!(
            "{kind} for {}",
            &database[..database.floor_char_boundary(63)]
        ))
        .set_type(kind)
        .set_library("angarium")
        .set_function("angarium_worker_main")
        .set_argument(Some(id.encode().into()))
        .enable_spi_access()
        .set_notify_pid(process::id());
        match memory::Owning::new(|| builder.load_dynamic().ok()) {
            Some(worker) => {
                self.started.insert(id, worker);
                true
            }
            None => {
                entry.free();
                false
            }
        }
    }

    fn out_of_slots(&mut self, database: &str, waited: Duration, now: Time) -> Pressure {
        if waited < PATIENCE {
            return Pressure::Waiting;
        }
        if now > self.complain_after {
            self.complain_after = now + COMPLAINT_INTERVAL;
            let message = format!("angarium has no free background worker slot for database {database:?}");
            let hint = "Raise max_worker_processes. Until then, databases take turns.";
            error::log(PgLogLevel::WARNING, Error::over_limit(message, hint));
        }
        Pressure::Overdue
    }

    fn time_to_next_start(&self) -> Duration {
        self.wanted.values().min().map_or(Duration::MAX, |at| at.since(Time::now()))
    }
}
