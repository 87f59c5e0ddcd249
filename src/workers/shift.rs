//! A worker's time at its post: connecting, its transactions, and when to leave.

use std::time::{Duration, Instant};

use pgrx::prelude::*;

use super::roster::{Post, Pressure, Seat};
use crate::pg::datum::Time;
use crate::pg::spi::{self, Spi};
use crate::pg::transaction::{self, Aborted};
use crate::pg::{catalog, hooks, process, shared};

/// A busy worker keeps its slot at least this long when databases have to take turns.
const TURN: Duration = Duration::from_secs(2);

/// The wait after a transaction has failed, as it does on a full disk or a locked table.
const BACKOFF: Duration = Duration::from_secs(1);

pub struct Shift {
    seat: &'static Seat,
    extension: pg_sys::Oid,
    /// An idle worker leaves after this long, since its slot is one less for parallel queries.
    idle_limit: Duration,
    started: Instant,
    last_busy: Instant,
    last_error: Option<Aborted>,
}

impl Shift {
    /// Takes the seat that the launcher assigned. None if there is nothing to do here.
    pub fn begin(argument: pg_sys::Datum, idle_limit: Duration) -> Option<Self> {
        let post = Post::decode(argument.value() as u64)?;
        process::handle_signals();
        hooks::on_exit(|| shared::roster().vacate());
        let seat = shared::roster().occupy(post)?;
        process::connect(Some(post.database));
        seat.clear_woken();
        let Some(extension) = transaction::run(catalog::lock_extension).ok()? else {
            seat.set_return(Time::LATEST);
            return None;
        };
        Some(Self {
            seat,
            extension,
            idle_limit,
            started: Instant::now(),
            last_busy: Instant::now(),
            last_error: None,
        })
    }

    /// Whether a commit has asked for this worker since its last transaction began.
    pub fn is_woken(&self) -> bool {
        self.seat.is_woken()
    }

    /// Runs `work` in a transaction. After an error it waits a moment and returns None.
    /// If the extension was dropped, the process exits, and a new one sees what has replaced it.
    pub fn transaction<R>(&mut self, work: impl FnOnce(&Spi) -> R) -> Option<R> {
        self.seat.clear_woken();
        let outcome = transaction::run(|| {
            (catalog::lock_extension() == Some(self.extension)).then(|| spi::connect_at_snapshot(work))
        });
        match outcome {
            Ok(Some(result)) => {
                self.last_error = None;
                return Some(result);
            }
            Ok(None) => process::exit(),
            Err(error) => {
                let is_routine = error.code == PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE;
                if !is_routine && self.last_error.as_ref() != Some(&error) {
                    warning!("angarium worker will try again: {}", error.message);
                }
                process::report_activity(false, &format!("waiting after an error: {}", error.message));
                self.last_error = Some(error);
            }
        }
        process::pause(BACKOFF);
        None
    }

    /// While a worker is busy, a commit wakes a colleague in its place.
    pub fn set_busy(&self, busy: bool) {
        self.seat.set_busy(busy);
    }

    pub fn note_work(&mut self) {
        self.last_busy = Instant::now();
    }

    /// Whether to start nothing new, so that another database can have this process slot.
    pub fn is_over(&self) -> bool {
        // Turns differ in length, or workers that each wait for a hook worker would all leave at once.
        let turn = TURN + TURN * (process::id() % 4) as u32 / 4;
        shared::roster().pressure() == Pressure::Overdue && self.started.elapsed() > turn
    }

    /// Whether an idle worker, whose next work is at `next_work`, should give up its slot.
    pub fn may_rest(&self, next_work: Time) -> bool {
        let stays_idle =
            self.last_busy.elapsed() > self.idle_limit && next_work.since(Time::now()) > self.idle_limit;
        !self.is_woken() && (stays_idle || shared::roster().pressure() != Pressure::None)
    }

    pub fn end(self, return_at: Time) {
        self.seat.set_return(return_at);
    }
}
