//! A worker's place among the server's `max_worker_processes`, which databases may have to take turns at.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use angarium_engine::time::Time;
use angarium_engine::worker::ProcessSlot;

use super::registry::{self, Entry, Pressure};
use crate::pg::process;

/// A busy worker keeps its slot at least this long.
const TURN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Slot {
    pub entry: &'static Entry,
    pub started: Instant,
    /// An idle worker exits after this long, since its slot is one less for parallel queries.
    pub idle_limit: Duration,
}

impl ProcessSlot for Slot {
    fn should_exit(&self, idle_for: Duration, next_work: Time) -> bool {
        let stays_idle = idle_for > self.idle_limit && next_work.since(Time::now()) > self.idle_limit;
        !self.entry.is_woken() && (stays_idle || registry::get().pressure() != Pressure::None)
    }

    fn is_wanted(&self) -> bool {
        registry::get().pressure() == Pressure::Overdue
    }

    fn is_turn_over(&self) -> bool {
        // Turns differ in length, or workers that each wait for a hook worker would all exit at once.
        let turn = TURN + TURN * (process::id() % 4) as u32 / 4;
        self.is_wanted() && self.started.elapsed() > turn
    }

    fn are_scarce(&self) -> bool {
        registry::get().is_short_of_slots()
    }

    fn try_to_linger(&self) -> bool {
        registry::get().try_to_linger(self.entry)
    }

    fn stop_lingering(&self) {
        self.entry.is_lingering.store(false, SeqCst);
    }

    fn set_busy(&self, is_busy: bool) {
        self.entry.is_busy.store(is_busy, SeqCst);
    }

    fn report_requests_in_flight(&self, count: usize) {
        self.entry.requests_in_flight.store(count as u64, SeqCst);
    }
}
