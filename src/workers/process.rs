//! A background worker as the engine sees it: its transactions, its waits, and what it shows of itself.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use angarium_core::error::{Error, Result, SqlState};
use angarium_engine::host::WorkerKind;
use angarium_engine::installation;
use angarium_engine::time::Time;
use angarium_engine::worker::{Activity, ProcessSlot, Setback, Worker};
use pgrx::bgworkers::BackgroundWorker;
use pgrx::prelude::*;

use super::assignment::Assignment;
use super::hold::Hold;
use super::registry::{self, WorkerId};
use super::slot::Slot;
use crate::database::Session;
use crate::host::Extension;
use crate::keys::copies::FileWatcher;
use crate::pg::{catalog, hooks, process, transaction};

/// How often a worker asks whether it is held.
const HOLD_INTERVAL: Duration = Duration::from_secs(1);

/// A worker that gave up its slot while it was held comes back to look this late, unless it is woken.
const HOLD_RETURN: Duration = Duration::from_secs(300);

/// Statistics that were kept back are published after this long without a transaction.
const QUIET_SPELL: Duration = Duration::from_millis(400);

pub struct WorkerProcess {
    slot: Slot,
    extension: pg_sys::Oid,
    pub assignment: Assignment,
    /// Why its last transaction has not committed. `pg_stat_activity` shows that until one does.
    trouble: Option<Trouble>,
    next_hold_check: Instant,
    last_transaction: Instant,
    /// Only the database's first delivery worker has one.
    key_file: Option<FileWatcher>,
}

enum Trouble {
    Failed(Error),
    Held { why: Hold, since: Instant },
}

enum Ending<R> {
    Committed(R),
    Held(Hold),
    /// The extension was dropped, or its tables have moved. A new process will look afresh.
    Obsolete,
}

impl WorkerProcess {
    /// Takes the entry that the launcher has made for it. None if there is nothing to do here.
    pub fn begin(id: WorkerId) -> Option<Self> {
        process::handle_signals();
        hooks::on_exit(|| registry::get().vacate());
        // It connects first, so that DROP DATABASE does not wait for a worker that is blocked on its lock.
        process::connect(Some(id.database));
        let entry = registry::get().occupy(id)?;
        process::exit_on(&entry.is_dismissed);
        entry.clear_woken();
        let find_work =
            || catalog::lock_extension().map_or(Ok(None), |oid| Ok(Some(oid).zip(Assignment::take(id)?)));
        let Some((extension, assignment)) = transaction::run(find_work).ok()? else {
            entry.set_return(Time::LATEST);
            return None;
        };
        // After a restart the launcher sends only the first, to see whether the extension is here.
        let mut key_file = (id.kind == WorkerKind::Delivery && id.number == 0).then(FileWatcher::default);
        if let Some(key_file) = &mut key_file {
            key_file.check();
            WorkerId::all(id.database, id.kind).skip(1).for_each(|other| registry::get().wake(other));
        }
        let now = Instant::now();
        let slot = Slot { entry, started: now, idle_limit: assignment.idle_limit(id.kind) };
        Some(Self {
            slot,
            extension,
            assignment,
            trouble: None,
            next_hold_check: now,
            last_transaction: now,
            key_file,
        })
    }

    fn run_unless_held<R>(&mut self, work: impl FnOnce(&Session) -> Result<R>) -> Result<Ending<R>> {
        if !catalog::lock_extension_again(self.extension) || !self.assignment.is_still_valid()? {
            return Ok(Ending::Obsolete);
        }
        // Another database's rows can arrive between any two transactions, so that is asked in each.
        if Instant::now() >= self.next_hold_check || installation::has_foreign_rows(&Session::WORKER)? {
            if let Some(hold) = Hold::find()? {
                return Ok(Ending::Held(hold));
            }
            self.next_hold_check = Instant::now() + HOLD_INTERVAL;
        }
        work(&Session::WORKER).map(Ending::Committed)
    }

    fn note_failure(&mut self, error: Error) {
        let is_repeat = matches!(&self.trouble, Some(Trouble::Failed(last)) if last.message == error.message);
        if !is_repeat && error.state != SqlState::LOCK_NOT_AVAILABLE {
            warning!("angarium worker will try again: {}", error.message);
        }
        show_error(&error);
        self.trouble = Some(Trouble::Failed(error));
    }

    fn wait_out(&mut self, hold: Hold) {
        let since = match self.trouble {
            Some(Trouble::Held { why, since }) if why == hold => since,
            _ if hold == Hold::Unused => Instant::now(),
            _ => {
                warning!("{} is waiting: {hold}", BackgroundWorker::get_name());
                Instant::now()
            }
        };
        self.trouble = Some(Trouble::Held { why: hold, since });
        process::report_activity(false, &format!("waiting: {hold}"));
        if self.slot.should_exit(since.elapsed(), Time::LATEST) || self.slot.is_turn_over() {
            self.slot.entry.set_return(if hold == Hold::Unused {
                Time::LATEST
            } else {
                Time::now() + HOLD_RETURN
            });
            process::exit();
        } else if !self.is_woken() {
            process::wait(None, 2 * HOLD_INTERVAL);
        }
    }
}

/// `health()` finds the workers that are in trouble by the start of this text.
pub fn show_error(error: &Error) {
    process::report_activity(false, &format!("waiting after an error: {}", error.message));
}

impl Worker for WorkerProcess {
    type Transaction = Session;
    type Slot = Slot;

    fn host(&self) -> &Extension {
        &Extension
    }

    fn try_transaction<R>(&mut self, work: impl FnOnce(&Session) -> Result<R>) -> Result<R, Setback> {
        self.key_file.iter_mut().for_each(FileWatcher::check);
        self.slot.entry.clear_woken();
        let ending = transaction::run(|| self.run_unless_held(work));
        self.last_transaction = Instant::now();
        process::flush_statistics(false);
        match ending {
            Ok(Ending::Committed(result)) => {
                self.trouble = None;
                Ok(result)
            }
            Ok(Ending::Held(hold)) => {
                self.wait_out(hold);
                Err(Setback::Held)
            }
            Ok(Ending::Obsolete) => process::exit(),
            Err(error) => {
                self.note_failure(error);
                Err(Setback::Failed)
            }
        }
    }

    fn wait(&mut self, socket: Option<RawFd>, timeout: Duration) {
        process::wait(socket, timeout);
        if self.last_transaction.elapsed() > QUIET_SPELL && !self.is_woken() {
            process::flush_statistics(true);
        }
    }

    fn is_woken(&self) -> bool {
        self.slot.entry.is_woken()
    }

    fn reload_settings(&mut self) -> bool {
        process::reload_settings()
    }

    fn show(&mut self, activity: Activity<'_>) {
        match activity {
            _ if self.trouble.is_some() => {}
            Activity::Busy(text) => process::report_activity(true, text),
            Activity::Idle(text) => process::report_activity(false, text),
        }
    }

    fn slot(&self) -> Slot {
        self.slot
    }
}
