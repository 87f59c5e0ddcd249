//! Counts of rejections and handler runs, by source. The table has a fixed size and no pointers, so it can
//! live in shared memory: a flood of forged requests then writes nothing, and a rollback loses nothing.

use std::hash::BuildHasher;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxBuildHasher;
use uuid::Uuid;

const CAPACITY: usize = 4096;

/// A count has this many places to go. When all are taken, it replaces the one that was unused for longest.
const PLACES_PER_KEY: usize = 16;

pub enum Event<'a> {
    Rejection { reason: &'a str, detail: &'a str },
    HandlerRun { outcome: &'a str, took: Duration },
}

/// Text that is cut to fit, and padded with NULs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ShortText([u8; 48]);

impl ShortText {
    fn new(text: &str) -> Self {
        let text = &text.as_bytes()[..text.floor_char_boundary(size_of::<Self>())];
        Self(std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').to_owned()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    database: u32,
    pub source: Uuid,
    pub is_rejection: bool,
    /// The reason, or the outcome.
    pub label: ShortText,
}

#[derive(Clone, Copy)]
pub struct Count {
    pub key: Key,
    pub count: i64,
    pub seconds: f64,
    pub last_at: Timestamp,
    pub last_detail: ShortText,
}

pub struct Counts([Option<Count>; CAPACITY]);

impl Default for Counts {
    fn default() -> Self {
        Self([None; CAPACITY])
    }
}

impl Counts {
    pub fn add(&mut self, database: u32, source: Uuid, event: Event<'_>) {
        let (is_rejection, label, took, detail) = match event {
            Event::Rejection { reason, detail } => (true, reason, Duration::ZERO, detail),
            Event::HandlerRun { outcome, took } => (false, outcome, took, ""),
        };
        let key = Key { database, source, is_rejection, label: ShortText::new(label) };
        let first = FxBuildHasher.hash_one(key) as usize % (CAPACITY / PLACES_PER_KEY) * PLACES_PER_KEY;
        // Its own place comes first, then a free one, and then the oldest.
        let rank = |place: &&mut Option<Count>| {
            (place.is_none_or(|old| old.key != key), place.map(|old| old.last_at))
        };
        let Some(place) = self.0[first..first + PLACES_PER_KEY].iter_mut().min_by_key(rank) else { return };
        let (count, seconds) =
            place.filter(|old| old.key == key).map_or((0, 0.0), |old| (old.count, old.seconds));
        let (last_at, last_detail) = (Timestamp::now(), ShortText::new(detail));
        *place = Some(Count {
            key,
            count: count + 1,
            seconds: seconds + took.as_secs_f64(),
            last_at,
            last_detail,
        });
    }

    pub fn of_database(&self, database: u32) -> Vec<Count> {
        self.0.iter().flatten().filter(|count| count.key.database == database).copied().collect()
    }
}
