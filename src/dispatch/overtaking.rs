//! Keeping a row's events in the order of its writes, when triggers write the row again.
//!
//! Postgres fires a nested statement's triggers before the rest of the outer one's. So the event for
//! an update can be stored before that for the write which made the version that it replaced.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::routing;
use crate::pg::datum::Time;
use crate::pg::spi::{self, statement};
use crate::pg::trigger::{self, Record, Version};
use crate::pg::{citus, transaction};

statement!(REORDER = "reorder.sql");

thread_local! {
    /// When the transaction began; and for each version that a trigger has replaced, the events of all later ones.
    static LATER: RefCell<(Time, FxHashMap<Version, Vec<Uuid>>)> = RefCell::new((Time::EARLIEST, FxHashMap::default()));
}

/// `events` are those of one write, which replaced `old` with `new`.
pub fn restore_order(mut events: Vec<Uuid>, old: Option<Record<'_>>, new: Option<Record<'_>>) {
    let began = transaction::began_at();
    let later = LATER.with_borrow_mut(|(known_at, later)| {
        if *known_at != began {
            (*known_at, *later) = (began, FxHashMap::default());
        }
        new.and_then(|new| later.remove(&new.version())).unwrap_or_default()
    });
    let was_overtaken = !events.is_empty() && !later.is_empty();
    events.extend(later);
    // An outbox has no ordinals, and the schema of 0.1.0 no such function.
    if was_overtaken && !citus::is_internal_session() && routing::is_available() {
        spi::connect_as_superuser(|spi| drop(spi.run(&REORDER, &[spi.array(&events)])));
    }
    if let Some(old) =
        old.filter(|old| !events.is_empty() && old.is_from_this_transaction() && trigger::is_nested())
    {
        LATER.with_borrow_mut(|(_, later)| later.insert(old.version(), events));
    }
}
