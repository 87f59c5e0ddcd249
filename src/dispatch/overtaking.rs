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

/// What became of a version of a row that a trigger replaced: the events since, and the version that they led to.
type Sequel = (Vec<Uuid>, Option<Version>);

thread_local! {
    /// With the time at which their transaction began.
    static SEQUELS: RefCell<(Time, FxHashMap<Version, Sequel>)> = RefCell::new((Time::EARLIEST, FxHashMap::default()));
}

/// `events` are those of one write, which replaced `old` with `new`.
pub fn restore_order(mut events: Vec<Uuid>, old: Option<Record<'_>>, new: Option<Record<'_>>) {
    let (began, own_count) = (transaction::began_at(), events.len());
    let may_overtake = old.filter(|old| old.is_from_this_transaction() && trigger::is_nested());
    SEQUELS.with_borrow_mut(|(known_at, sequels)| {
        if *known_at != began {
            (*known_at, *sequels) = (began, FxHashMap::default());
        }
        let mut latest = new.map(Record::version);
        while let Some((later_events, later_version)) = latest.and_then(|version| sequels.remove(&version)) {
            events.extend(later_events);
            latest = later_version;
        }
        sequels.extend(may_overtake.map(|old| (old.version(), (events.clone(), latest))));
    });
    // An outbox has no ordinals, and the schema of 0.1.0 no such function.
    if (1..events.len()).contains(&own_count) && !citus::is_internal_session() && routing::is_available() {
        spi::connect_as_superuser(|spi| drop(spi.run(&REORDER, &[spi.array(&events)])));
    }
}
