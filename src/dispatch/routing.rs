//! The routing worker, which chooses the endpoints that `dispatch` left undecided.
//!
//! An event that waits for it has a row in `unrouted`. While one with an ordering key does, later
//! events with that key wait there too, so that none reaches the queue ahead of it.

use std::time::{Duration, Instant};

use pgrx::prelude::*;
use uuid::Uuid;

use super::filter::{Effort, Filters};
use super::payload::Payload;
use super::recipients::{Recipients, Waiting};
use super::store::Stored;
use crate::pg::datum::JsonText;
use crate::pg::spi::{self, Spi, statement};
use crate::pg::table::{self, Index};
use crate::pg::{guc, process, transaction};
use crate::workers::{self, Duty, Rota, Shift};

statement!(POSTPONE = "routing/postpone.sql");
statement!(IS_WAITING = "routing/is_waiting.sql");
statement!(NEXT_OWNER = "routing/next_owner.sql");
statement!(TAKE = "routing/take.sql");
statement!(LOAD_EVENT = "routing/load_event.sql");
statement!(CONCLUDE = "routing/conclude.sql");

const LINES: Index<2> = Index {
    table: c"unrouted",
    name: c"unrouted_lines",
    columns: [c"owner", c"ordering_key"],
    condition: "true",
};

const TURN: Duration = Duration::from_millis(50);

/// After a longer turn an owner sits out, so that it takes at most a quarter of this worker's time.
const LONG_TURN: Duration = Duration::from_millis(500);

/// For an owner whose next event is locked, as it is during `delete_owner`.
const LOCKED_REST: Duration = Duration::from_millis(500);

/// False on the schema of 0.1.0, until the update.
pub(super) fn is_available() -> bool {
    table::exists(LINES.table)
}

pub(super) fn holds_back(owner: &str, ordering_key: &str) -> bool {
    is_available() && table::has_committed_row(&LINES, [owner, ordering_key])
}

pub(super) fn postpone(event: &Stored<'_>, recipients: &Recipients) {
    let is_wanted = recipients.delivery_count() > 0 || !recipients.off.is_empty();
    spi::connect_as_superuser(|spi| {
        let (id, owner, key) = (spi.arg(event.id), spi.arg(event.owner), spi.arg(event.ordering_key));
        let Waiting { decided, undecided, off } = &recipients.waiting;
        let [decided, undecided, off] = [decided, undecided, off].map(|ids| spi.array(ids));
        spi.run(
            &POSTPONE,
            &[id, owner, key, spi.arg(event.ordinal), decided, undecided, off, spi.arg(is_wanted)],
        );
    });
    workers::wake_at_commit(Duty::Route);
}

/// After a restart or a two-phase commit, no commit says that events wait.
pub fn wake_if_needed(spi: &Spi) {
    if spi.run(&IS_WAITING, &[]).one().get() {
        workers::wake_at_commit(Duty::Route);
    }
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_routing_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, Duration::from_secs(10)) else { return };
    // A plan may be made for empty tables, and has to stay right under a backlog.
    [c"enable_seqscan", c"jit"].iter().for_each(|setting| guc::pin(setting, c"off"));
    let mut owners = Rota::<String>::default();
    workers::serve(shift, "waiting for events to route", |shift, _| {
        owners.step(shift, &NEXT_OWNER, take_turn)
    });
}

fn take_turn(shift: &mut Shift, owner: String) -> Option<Duration> {
    process::report_activity(true, "asking endpoints' filters");
    let began = Instant::now();
    let routed = shift.transaction_without_backoff(|_| {
        // The claim that follows is flushed before anything is sent, and this with it.
        transaction::commit_asynchronously();
        let mut routed = 0;
        // Each event has a connection of its own, which frees its payload.
        while (routed == 0 || began.elapsed() < TURN) && spi::connect(|spi| route_next(spi, &owner)) {
            routed += 1;
        }
        routed
    });
    match routed {
        None | Some(0) => Some(LOCKED_REST),
        Some(_) => (began.elapsed() > LONG_TURN).then(|| began.elapsed() * 3),
    }
}

/// Returns false if the owner has no event that can be taken.
fn route_next(spi: &Spi, owner: &str) -> bool {
    let Some(mut row) = spi.run(&TAKE, &[spi.arg(owner)]).next() else { return false };
    let id: Uuid = row.get();
    let waiting = Waiting { decided: row.get(), undecided: row.get(), off: row.get() };
    let mut recipients = Recipients::default();
    if let Some(mut row) = spi.run(&LOAD_EVENT, &[spi.arg(id), spi.arg(owner)]).next() {
        let stored = Stored {
            id,
            owner,
            name: row.get(),
            created_at: row.get(),
            deliver_at: row.get(),
            payload_bytes: row.get(),
            ordering_key: row.get(),
            ordinal: row.get(),
        };
        let json: JsonText<'_> = row.get();
        let payload =
            Payload::own(str::from_utf8(&json).expect("the database's encoding is UTF8"), spi.memory());
        recipients =
            Recipients::routed(&stored, waiting, Filters::new(&payload, Effort::Full { turn: TURN }));
        stored.deliver_to(&recipients, false, spi.memory());
    }
    let (added, is_missed) =
        (spi.arg(recipients.delivery_count() as i32), spi.arg(!recipients.off.is_empty()));
    spi.run(
        &CONCLUDE,
        &[spi.arg(id), spi.arg(owner), spi.array(&recipients.waiting.undecided), added, is_missed],
    );
    true
}
