//! The permit to keep a process slot for requests that are slow. See `delivery/departure.rs`.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Duration;

use super::roster::Seat;
use crate::pg::datum::Time;
use crate::pg::shared;

/// Slots count as short for this long after a worker last had to wait.
const MEMORY: Duration = Duration::from_secs(30);

/// What is known of the last time that process slots ran out.
#[derive(Default)]
pub struct Shortage {
    lasts_until: AtomicI64,
    slots: AtomicUsize,
}

impl Shortage {
    /// `slots` is how many workers there were room for.
    pub fn note(&self, slots: usize) {
        self.slots.store(slots, SeqCst);
        self.prolong();
    }

    fn prolong(&self) {
        self.lasts_until.store((Time::now() + MEMORY).0, SeqCst);
    }
}

pub struct Lingering(pub(super) &'static Seat);

impl Lingering {
    pub fn take(&self) -> bool {
        let roster = shared::roster();
        // Set first and counted then, so that two cannot both take the last one.
        if self.0.lingers.swap(true, SeqCst) {
            return true;
        }
        let holders =
            roster.seats.iter().filter(|seat| seat.is_occupied() && seat.lingers.load(SeqCst)).count();
        let is_granted = holders <= (roster.shortage.slots.load(SeqCst) / 2).max(1);
        if !is_granted {
            self.give_back();
            roster.shortage.prolong();
        }
        is_granted
    }

    /// Whether interrupted deliveries may be sent again, which needs the permit while slots are short.
    pub fn allows_repeats(&self) -> bool {
        Time::now().0 > shared::roster().shortage.lasts_until.load(SeqCst) || self.take()
    }

    pub fn give_back(&self) {
        self.0.lingers.store(false, SeqCst);
    }
}
