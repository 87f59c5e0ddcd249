//! A worker's time at its post: connecting, its transactions, and when to leave.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pgrx::bgworkers::BackgroundWorker;
use pgrx::prelude::*;

use super::hold::Hold;
use super::lingering::Lingering;
use super::roster::{Duty, Post, Pressure, Seat};
use super::share::Share;
use crate::keys::copies::Keeper;
use crate::pg::datum::Time;
use crate::pg::spi::{self, Spi};
use crate::pg::transaction::{self, Aborted};
use crate::pg::{catalog, hooks, process, shared};

/// A busy worker keeps its slot at least this long when databases have to take turns.
const TURN: Duration = Duration::from_secs(2);

/// The wait after a transaction has failed, as it does on a full disk or a locked table.
const BACKOFF: Duration = Duration::from_secs(1);

/// How often a worker asks whether it has to hold.
const HOLD_INTERVAL: Duration = Duration::from_secs(1);

/// A worker that gave up its slot while it was held comes back to look this late, unless it is woken.
const HOLD_RETURN: Duration = Duration::from_secs(300);

pub struct Shift {
    seat: &'static Seat,
    extension: pg_sys::Oid,
    pub share: Share,
    /// An idle worker leaves after this long, since its slot is one less for parallel queries.
    idle_limit: Duration,
    started: Instant,
    last_busy: Instant,
    last_error: Option<Aborted>,
    hold: Option<Hold>,
    free_until: Instant,
    key_keeper: Option<Keeper>,
}

impl Shift {
    /// Takes the seat that the launcher assigned. None if there is nothing to do here.
    pub fn begin(argument: pg_sys::Datum, idle_limit: Duration) -> Option<Self> {
        let post = Post::decode(argument.value() as u64)?;
        process::handle_signals();
        hooks::on_exit(|| shared::roster().vacate());
        // In this order, a worker that waits for the database's lock is not there to be dismissed.
        process::connect(Some(post.database));
        let seat = shared::roster().occupy(post)?;
        process::exit_on(&seat.dismissed);
        seat.clear_woken();
        let find_work = || Some((catalog::lock_extension()?, spi::connect(|spi| Share::take(spi, post))?));
        let Some((extension, share)) = transaction::run(find_work).ok()? else {
            seat.set_return(Time::LATEST);
            return None;
        };
        // After a restart the launcher sends only the first, to see whether the extension is here.
        let mut key_keeper = (post == Post::first(post.database, Duty::Deliver)).then(Keeper::default);
        if let Some(keeper) = &mut key_keeper {
            keeper.look();
            (1..post.duty.workers()).for_each(|number| shared::roster().wake(Post { number, ..post }));
        }
        Some(Self {
            seat,
            extension,
            share,
            // No commit on a Citus node knows which shard's worker to start, so those stay.
            idle_limit: if post.duty == Duty::Deliver && !matches!(share, Share::Endpoints(_)) {
                Duration::MAX
            } else {
                idle_limit
            },
            started: Instant::now(),
            last_busy: Instant::now(),
            last_error: None,
            hold: None,
            free_until: Instant::now(),
            key_keeper,
        })
    }

    /// False while its activity says why it waits.
    pub fn is_working(&self) -> bool {
        self.hold.is_none() && self.last_error.is_none()
    }

    /// Whether a commit has asked for this worker since its last transaction began.
    pub fn is_woken(&self) -> bool {
        self.seat.is_woken()
    }

    /// Runs `work` in a transaction. After an error, or under a hold, it waits a moment and returns None.
    /// If the extension was dropped or its tables have moved, the process exits, and a new one looks afresh.
    pub fn transaction<R>(&mut self, work: impl FnOnce(&Spi) -> R) -> Option<R> {
        let result = self.transaction_without_backoff(work);
        if result.is_none() && self.hold.is_none() {
            process::pause(BACKOFF);
        }
        result
    }

    pub fn transaction_without_backoff<R>(&mut self, work: impl FnOnce(&Spi) -> R) -> Option<R> {
        self.key_keeper.iter_mut().for_each(Keeper::look);
        self.seat.clear_woken();
        let outcome = transaction::run(|| {
            let unless_held = |spi: &Spi| {
                if Instant::now() >= self.free_until || Hold::was_loaded(spi) {
                    Hold::find(spi).map_or(Ok(()), Err)?;
                    self.free_until = Instant::now() + HOLD_INTERVAL;
                }
                Ok(work(spi))
            };
            (catalog::lock_extension_again(self.extension) && self.share.hold())
                .then(|| spi::connect_at_snapshot(unless_held))
        });
        match outcome {
            Ok(Some(Ok(result))) => {
                (self.last_error, self.hold) = (None, None);
                return Some(result);
            }
            Ok(Some(Err(hold))) => {
                self.wait_out(hold);
                return None;
            }
            Ok(None) => process::exit(),
            Err(error) => {
                let is_routine = error.code == PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE;
                if !is_routine && self.last_error.as_ref() != Some(&error) {
                    warning!("angarium worker will try again: {}", error.message);
                }
                process::report_activity(false, &format!("waiting after an error: {}", error.message));
                (self.last_error, self.hold) = (Some(error), None);
            }
        }
        None
    }

    fn wait_out(&mut self, hold: Hold) {
        let was_held = self.hold.replace(hold) == Some(hold);
        if !was_held && hold != Hold::Unused {
            warning!("{} is waiting: {hold}", BackgroundWorker::get_name());
        }
        process::report_activity(false, &format!("waiting: {hold}"));
        if self.may_rest(Time::LATEST) || self.is_over() {
            self.seat.set_return(if hold == Hold::Unused { Time::LATEST } else { Time::now() + HOLD_RETURN });
            process::exit();
        }
        if !self.is_woken() {
            process::wait(None, 2 * HOLD_INTERVAL);
        }
    }

    pub fn report_in_flight(&self, requests: usize) {
        self.seat.in_flight.store(requests as u64, Ordering::Relaxed);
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
        self.is_slot_wanted() && self.started.elapsed() > turn
    }

    pub fn is_slot_wanted(&self) -> bool {
        shared::roster().pressure() == Pressure::Overdue
    }

    pub fn lingering(&self) -> Lingering {
        Lingering(self.seat)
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
