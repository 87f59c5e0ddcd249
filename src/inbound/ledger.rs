//! Counts of rejections and handler runs, by source. They live in shared memory, so that a flood
//! of forged requests writes nothing, and a caller's rollback loses nothing.

use std::hash::BuildHasher;

use pgrx::prelude::*;
use rustc_hash::FxBuildHasher;
use uuid::Uuid;

use crate::pg::catalog;
use crate::pg::datum::{Time, from_sql, to_sql};
use crate::pg::shared::LEDGER;

const LINES: usize = 4096;

/// A count has this many places to go. When all are taken, it replaces the longest unused.
const CHOICES: usize = 16;

/// Text cut to fit, and padded with NULs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Short([u8; 48]);

impl Short {
    fn new(text: &str) -> Self {
        let text = &text.as_bytes()[..text.floor_char_boundary(size_of::<Self>())];
        Self(std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)))
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').to_owned()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    database: pg_sys::Oid,
    source: Uuid,
    is_rejection: bool,
    label: Short,
}

#[derive(Clone, Copy)]
struct Line {
    key: Key,
    count: i64,
    seconds: f64,
    last_at: Time,
    last_detail: Short,
}

pub struct Ledger([Option<Line>; LINES]);

impl Default for Ledger {
    fn default() -> Self {
        Self([None; LINES])
    }
}

#[pg_extern(sql = false)]
fn count_run(source: pgrx::Uuid, outcome: &str, seconds: f64) {
    count(from_sql(source), false, outcome, seconds, "");
}

pub fn count(source: Uuid, is_rejection: bool, label: &str, seconds: f64, detail: &str) {
    let key = Key { database: catalog::current_database(), source, is_rejection, label: Short::new(label) };
    let first = FxBuildHasher.hash_one(key) as usize % (LINES / CHOICES) * CHOICES;
    let mut ledger = LEDGER.exclusive();
    let places = ledger.0[first..first + CHOICES].iter_mut();
    let place =
        places.min_by_key(|place| (place.is_none_or(|line| line.key != key), place.map(|line| line.last_at)));
    let Some(place) = place else { return };
    let (count, total) =
        place.filter(|line| line.key == key).map_or((0, 0.0), |line| (line.count, line.seconds));
    let last_detail = Short::new(detail);
    *place =
        Some(Line { key, count: count + 1, seconds: total + seconds, last_at: Time::now(), last_detail });
}

#[allow(clippy::type_complexity)]
#[pg_extern(sql = false)]
fn inbound_counts() -> TableIterator<
    'static,
    (
        name!(source_id, pgrx::Uuid),
        name!(is_rejection, bool),
        name!(label, String),
        name!(count, i64),
        name!(seconds, f64),
        name!(last_at, Option<TimestampWithTimeZone>),
        name!(last_detail, String),
    ),
> {
    let database = catalog::current_database();
    let lines: Vec<Line> =
        LEDGER.share().0.iter().flatten().filter(|line| line.key.database == database).copied().collect();
    TableIterator::new(lines.into_iter().map(|Line { key, count, seconds, last_at, last_detail }| {
        (
            to_sql(key.source),
            key.is_rejection,
            key.label.text(),
            count,
            seconds,
            last_at.0.try_into().ok(),
            last_detail.text(),
        )
    }))
}
