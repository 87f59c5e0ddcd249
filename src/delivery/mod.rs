//! The delivery worker: claim a batch, send it on the I/O thread, record what came of it.

mod claim;
mod departure;
mod directory;
mod discover;
mod flight;
mod hooks;
mod observe;
mod order;
mod pace;
mod record;
mod responses;
mod supervise;
mod tally;

use std::time::{Duration, Instant};

use pgrx::prelude::*;

use self::departure::Departure;
use self::discover::Discovery;
use self::flight::Flight;
use self::pace::Pace;
use crate::pg::datum::Time;
use crate::pg::{error, guc, process, transaction};
use crate::settings::Settings;
use crate::workers::Shift;
use crate::workers::share::Share;

/// Long enough that a database with any regular traffic never waits for a process to start.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

/// Rows that were queued without waking the worker are found this late.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// How soon to look again at something that was locked, or waiting for a key.
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_delivery_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, IDLE_LIMIT) else { return };
    if shift.share == Share::Nothing {
        return supervise::run(shift);
    }
    pin_plans();
    let mut worker = Worker {
        flight: Flight::start(wait_for_usable_settings(), Departure::new(shift.lingering())),
        shift,
        discovery: Discovery::new(),
        pace: Pace::new(),
        is_following_lines: false,
    };
    loop {
        worker.round();
        if let Some(return_at) = worker.wait_for_work() {
            return worker.shift.end(return_at);
        }
    }
}

fn wait_for_usable_settings() -> Settings {
    loop {
        let why = match Settings::load() {
            Ok(settings) => return settings,
            Err(why) => why,
        };
        process::report_activity(false, &format!("waiting after an error: {}", why.message));
        error::log(PgLogLevel::WARNING, why);
        while !process::reload_settings() {
            process::wait(None, IDLE_LIMIT);
        }
    }
}

/// A plan is made once, perhaps for empty tables, and has to stay right at a million rows.
/// This worker's statements are written as walks over indexes, and nothing else is allowed.
fn pin_plans() {
    let off = [
        c"enable_seqscan",
        c"enable_bitmapscan",
        c"enable_hashjoin",
        c"enable_mergejoin",
        c"enable_material",
        c"enable_memoize",
        c"jit",
    ];
    let on = [c"enable_indexscan", c"enable_tidscan", c"enable_nestloop"];
    off.iter().for_each(|setting| guc::pin(setting, c"off"));
    on.iter().for_each(|setting| guc::pin(setting, c"on"));
    guc::pin(c"plan_cache_mode", c"force_generic_plan");
}

struct Worker {
    shift: Shift,
    flight: Flight,
    discovery: Discovery,
    pace: Pace,
    /// The last round ended ordered deliveries, and claimed more.
    is_following_lines: bool,
}

impl Worker {
    /// In one transaction, record the last results, learn what is new, and claim. Then send.
    fn round(&mut self) {
        // The next in a line waits for this round, and no further result could join its batch.
        if !(std::mem::take(&mut self.is_following_lines) && self.flight.has_all_results()) {
            process::pause(self.pace.delay_next_round(self.flight.unsent()));
        }
        if self.shift.is_working() {
            process::report_activity(true, "recording and claiming deliveries");
        }
        let may_claim = self.may_claim();
        let Self { shift, flight, discovery, .. } = self;
        let is_on_shard = matches!(shift.share, Share::Shard { .. });
        flight.collect();
        if !may_claim {
            // The hook worker may be the one that is waiting for this process slot.
            flight.recall(|_| true);
        }

        let committed = shift.transaction(|spi| {
            let recorded = record::record(spi, flight);
            if recorded.as_ref().is_some_and(|recorded| recorded.left_line_stalled) {
                discovery.recover_soon();
            }
            let (now, answers) = discovery.run(spi, flight);
            let claimed = if may_claim { claim::claim(spi, flight, now) } else { Vec::new() };
            // Flushing a claim also flushes the dispatch before it, so nothing is sent that a crash
            // could undo. Results alone need no flush: losing one costs a duplicate.
            // But a shard's move copies only what was written out.
            if claimed.is_empty() && !is_on_shard {
                transaction::commit_asynchronously();
            }
            (recorded, answers, claimed)
        });

        let Some((recorded, answers, claimed)) = committed else {
            flight.abandon_claim();
            return discovery.start_over();
        };
        if recorded.is_some() || !claimed.is_empty() {
            shift.note_work();
        }
        self.is_following_lines =
            !claimed.is_empty() && recorded.as_ref().is_some_and(|recorded| recorded.advanced_lines);
        flight.settle(recorded);
        flight.resume(answers);
        flight.send(claimed);
        process::flush_statistics(false);
    }

    fn may_claim(&self) -> bool {
        self.flight.settings.enabled && !self.flight.departure.is_leaving()
    }

    /// Returns when another round is due, or else with the time at which to be started again.
    fn wait_for_work(&mut self) -> Option<Time> {
        if self.shift.is_working() {
            process::report_activity(false, &self.flight.describe());
        }
        self.shift.report_in_flight(self.flight.scheduler.slots());
        let since = Instant::now();
        loop {
            if process::reload_settings() {
                // Its successor waits for usable ones.
                self.flight.reload(Settings::load().unwrap_or_else(|_| process::exit()));
                self.discovery.start_over();
            }
            self.flight.collect();
            let Flight { departure, scheduler, .. } = &mut self.flight;
            departure.update(scheduler, self.shift.is_slot_wanted(), self.shift.is_over());
            if departure.is_out_of_time() && !self.flight.has_news() {
                return Some(Time::now());
            }
            let mut next_work = self.discovery.next_work();
            let mut timeout = POLL_INTERVAL.saturating_sub(since.elapsed()).min(next_work.since(Time::now()));
            if self.flight.has_loose_ends() {
                timeout = timeout.min(RECHECK_INTERVAL.saturating_sub(since.elapsed()));
                next_work = next_work.min(Time::now() + POLL_INTERVAL);
            }
            let can_claim = self.may_claim() && self.flight.scheduler.can_claim();
            // While sending is off, the next poll is soon enough, and commits are spared the signal.
            let is_called = self.shift.is_woken() && self.flight.settings.enabled;
            if can_claim || timeout.is_zero() || self.flight.has_news() || is_called {
                return None;
            }
            if let Some(return_at) = self.time_to_leave(next_work) {
                return Some(return_at);
            }
            // Statistics that the last round held back must not wait for the next busy spell.
            if since.elapsed() >= RECHECK_INTERVAL {
                process::flush_statistics(true);
            }
            let timeout = timeout.min(POLL_INTERVAL / 2).min(self.flight.scheduler.next_wake());
            let timeout = timeout.min(self.flight.departure.next_look());
            process::wait(Some(self.flight.doorbell()), timeout);
        }
    }

    fn time_to_leave(&self, next_work: Time) -> Option<Time> {
        let Flight { scheduler, settings, tallies, departure, .. } = &self.flight;
        match scheduler.claimed() {
            _ if !tallies.is_empty() => None,
            0 if settings.enabled && !scheduler.is_idle() => departure.is_leaving().then(Time::now),
            0 => self.shift.may_rest(next_work).then_some(next_work),
            _ => None,
        }
    }
}
