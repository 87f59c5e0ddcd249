//! How much of each response's body goes into the log.
//!
//! The receiver chooses its bodies, so each endpoint has an allowance for them, which refills over a
//! day. The start of a body is always kept, since that is where an error says what it is.

use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::record::Entry;
use crate::pg::spi::{Spi, statement};
use crate::settings::Settings;

statement!(TAKE_ALLOWANCE = "take_allowance.sql");

const ALWAYS_KEPT_BYTES: usize = 256;

/// A retry that fails most often has the same page as the first attempt, which is kept whole.
const FAILED_RETRY_BYTES: usize = 1024;

/// Cuts the entries' bodies to what their endpoints may still store.
pub fn apply_allowances(spi: &Spi, entries: &mut [Entry<'_>], settings: &Settings) {
    let Some(per_day) = settings.response_bytes_per_day else { return };
    let mut wanted = FxHashMap::<Uuid, (&str, i64)>::default();
    for entry in entries.iter_mut() {
        if entry.is_failed_retry() {
            entry.cut_body(FAILED_RETRY_BYTES);
        }
        if let extra @ 1.. = extra_bytes(entry) {
            wanted.entry(entry.ticket.grant.endpoint).or_insert((&entry.ticket.owner, 0)).1 += extra as i64;
        }
    }
    if wanted.is_empty() {
        return;
    }
    let args = [
        spi.array(wanted.keys()),
        spi.array(wanted.values().map(|&(owner, _)| owner)),
        spi.array(wanted.values().map(|&(_, bytes)| bytes)),
        spi.arg(per_day as i64),
    ];
    let mut granted: FxHashMap<Uuid, usize> =
        spi.run(&TAKE_ALLOWANCE, &args).map(|mut row| (row.get(), row.get::<i64>() as usize)).collect();
    for entry in entries {
        let left = granted.entry(entry.ticket.grant.endpoint).or_default();
        let extra = extra_bytes(entry).min(*left);
        *left -= extra;
        entry.cut_body(ALWAYS_KEPT_BYTES + extra);
    }
}

fn extra_bytes(entry: &Entry<'_>) -> usize {
    entry.body.map_or(0, str::len).saturating_sub(ALWAYS_KEPT_BYTES)
}
