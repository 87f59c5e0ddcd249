//! Ordered delivery. An endpoint's deliveries with one ordering key form a line.
//!
//! A delivery that falls due behind another is parked: it becomes due at infinity, where no claim
//! has to step over it. The transaction that ends a delivery makes the next in its line due.

use rustc_hash::FxHashSet;
use uuid::Uuid;

use crate::pg::datum::Tid;
use crate::pg::spi::{Spi, statement};

statement!(PARK = "park.sql");
statement!(PROMOTE = "promote.sql");
statement!(STALLED_LINES = "stalled_lines.sql");

/// Returns the ids of those that were parked. A user has the others locked.
pub fn park(spi: &Spi, rows: impl Iterator<Item = Tid>) -> FxHashSet<Uuid> {
    spi.run(&PARK, &[spi.array(rows)]).map(|mut row| row.get()).collect()
}

/// Returns false if a line stays stalled, because a user has its first delivery locked.
pub fn promote(spi: &Spi, lines: &[(Uuid, &str)]) -> bool {
    let columns = || [spi.column(lines, |(endpoint, _)| endpoint), spi.column(lines, |(_, key)| key)];
    lines.is_empty() || spi.run(&PROMOTE, &columns()).one().get()
}

pub fn promote_stalled(spi: &Spi) -> bool {
    promote(spi, &spi.run(&STALLED_LINES, &[]).map(|mut row| (row.get(), row.get())).collect::<Vec<_>>())
}
