//! Keeping a row's events in the order of its writes, when triggers write the row again.
//!
//! Postgres fires a nested statement's triggers before the rest of the outer one's. So the event for
//! an update can be stored before that for the write which made the version that it replaced.

use angarium_core::error::Result;
use angarium_engine::database::array;
use angarium_engine::{args, queries};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use crate::database::Session;
use crate::pg::transaction::PerTransaction;
use crate::pg::trigger::{self, Record, Version};
use crate::{before_update, citus};

queries!("nested_writes.sql": REORDER);

/// What has happened to a version of a row since a trigger replaced it.
struct LaterWrites {
    events: Vec<Uuid>,
    /// None if the row was deleted.
    latest: Option<Version>,
}

thread_local! {
    static REPLACED: PerTransaction<FxHashMap<Version, LaterWrites>> = const { PerTransaction::new() };
}

/// `events` are those of one write, which replaced `old` with `new`.
pub fn restore_order(mut events: Vec<Uuid>, old: Option<Record<'_>>, new: Option<Record<'_>>) -> Result<()> {
    let own_count = events.len();
    let may_have_overtaken = old.filter(|old| old.is_from_this_transaction() && trigger::is_nested());
    REPLACED.with(|replaced| {
        let (mut replaced, mut latest) = (replaced.get_or_init(FxHashMap::default), new.map(Record::version));
        while let Some(later) = latest.and_then(|version| replaced.remove(&version)) {
            events.extend(later.events);
            latest = later.latest;
        }
        replaced.extend(
            may_have_overtaken.map(|old| (old.version(), LaterWrites { events: events.clone(), latest })),
        );
    });
    let was_overtaken = own_count > 0 && events.len() > own_count;
    // An outbox has no ordinals.
    if was_overtaken && !citus::is_internal_session() && before_update::is_updated() {
        REORDER.execute(&Session::CLIENT, args![array(events)])?;
    }
    Ok(())
}
