//! Background workers: what one asks of the process that it runs in, and the loop that most of them share.

mod round_robin;

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use angarium_core::error::Result;

pub use self::round_robin::RoundRobin;
use crate::database::Transaction;
use crate::time::Time;

/// Work that was committed without waking a worker is found this late.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The wait after a transaction has failed, as it does on a full disk or a locked table.
const BACKOFF: Duration = Duration::from_secs(1);

/// The process or thread that a host has started for one kind of work, with its own connection.
pub trait Worker {
    type Transaction: Transaction;
    type Slot: ProcessSlot;

    fn host(&self) -> &<Self::Transaction as Transaction>::Host;

    /// Commits what `work` does, or rolls it back and logs why. A snapshot is held throughout, so that
    /// no row's `ctid` is given to another between two statements.
    ///
    /// If the host cannot tell whether a commit went through, it has to end the worker and start another.
    fn try_transaction<R>(
        &mut self,
        work: impl FnOnce(&Self::Transaction) -> Result<R>,
    ) -> Result<R, Setback>;

    /// Sleeps until the worker is woken, `socket` is readable or the time is up.
    fn wait(&mut self, socket: Option<RawFd>, timeout: Duration);

    /// Whether a commit has asked for this worker since its last transaction began.
    fn is_woken(&self) -> bool;

    /// Takes in new settings, if there are any, and says whether there were.
    fn reload_settings(&mut self) -> bool;

    /// Tells the operator what the worker is doing.
    fn show(&mut self, activity: Activity<'_>);

    fn slot(&self) -> Self::Slot;

    /// The same as `try_transaction`, but after a failure it waits a moment.
    fn transaction<R>(&mut self, work: impl FnOnce(&Self::Transaction) -> Result<R>) -> Option<R> {
        let result = self.try_transaction(work);
        if let Err(Setback::Failed) = result {
            self.pause(BACKOFF);
        }
        result.ok()
    }

    /// Sleeps for the whole of `span`, even if the worker is woken.
    fn pause(&mut self, span: Duration) {
        let start = Instant::now();
        while start.elapsed() < span {
            self.wait(None, span.saturating_sub(start.elapsed()));
        }
    }
}

/// Why a worker's transaction has not committed.
#[derive(Debug)]
pub enum Setback {
    Failed,
    /// No worker may write to this database for now, as when it is a restored copy. The host has waited already.
    Held,
}

pub enum Activity<'a> {
    Busy(&'a str),
    Idle(&'a str),
}

/// A worker's place among a limited number of processes. A host that has no such limit keeps the defaults.
pub trait ProcessSlot {
    /// Whether a worker with nothing to do should exit. The host starts it again for `next_work`.
    fn should_exit(&self, _idle_for: Duration, _next_work: Time) -> bool {
        false
    }

    /// Whether another worker has waited too long for a slot.
    fn is_wanted(&self) -> bool {
        false
    }

    /// Whether the slot is wanted, and this worker has had it for long enough.
    fn is_turn_over(&self) -> bool {
        false
    }

    /// Whether slots have run out lately.
    fn are_scarce(&self) -> bool {
        false
    }

    /// Asks to keep a wanted slot for requests that are slow. Only some workers at a time may.
    fn try_to_linger(&self) -> bool {
        true
    }

    fn stop_lingering(&self) {}

    /// While a worker is busy, new work wakes another of its kind.
    fn set_busy(&self, _is_busy: bool) {}

    fn report_requests_in_flight(&self, _count: usize) {}
}

/// What one step of a worker has found to do.
pub enum Progress {
    Busy,
    /// Nothing before this time, unless the worker is woken.
    IdleUntil(Time),
}

impl Progress {
    /// The progress of two tasks together.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::IdleUntil(one), Self::IdleUntil(other)) => Self::IdleUntil(one.min(other)),
            _ => Self::Busy,
        }
    }
}

/// Repeats `step`, which does one piece of work and is told whether the settings have changed.
/// When the worker should exit, this returns the time at which to start it again.
pub fn repeat<W: Worker>(
    worker: &mut W,
    idle_text: &str,
    mut step: impl FnMut(&mut W, bool) -> Progress,
) -> Time {
    let mut last_busy = Instant::now();
    loop {
        let has_new_settings = worker.reload_settings();
        match step(worker, has_new_settings) {
            Progress::Busy if worker.slot().is_turn_over() => return Time::now(),
            Progress::Busy => last_busy = Instant::now(),
            Progress::IdleUntil(next_work) => {
                worker.show(Activity::Idle(idle_text));
                if worker.slot().should_exit(last_busy.elapsed(), next_work) {
                    return next_work;
                } else if !worker.is_woken() {
                    worker.wait(None, next_work.since(Time::now()).min(POLL_INTERVAL));
                }
            }
        }
    }
}
