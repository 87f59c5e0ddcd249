//! Starting, waking and stopping the background workers.
//!
//! One launcher per server starts a worker for a database when it has work. A worker leaves when
//! it has been idle for a while, or sooner if another database is waiting for its process slot.

mod hold;
mod launcher;
mod lingering;
mod roster;
mod rota;
pub mod share;
mod shift;
mod steps;

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use pgrx::prelude::*;
use uuid::Uuid;

pub use self::launcher::register as register_launcher;
pub use self::lingering::Lingering;
pub use self::roster::{Duty, Roster};
use self::roster::{Post, Pressure};
pub use self::rota::Rota;
pub use self::shift::Shift;
pub use self::steps::{Progress, serve};
use crate::pg::{catalog, hooks, shared};

static WANTED_DUTIES: AtomicU8 = AtomicU8::new(0);
/// One bit for each delivery worker.
static WANTED_SENDERS: AtomicU64 = AtomicU64::new(0);

/// Wakes this database's workers for a duty once the current transaction has committed.
pub fn wake_at_commit(duty: Duty) {
    match duty {
        Duty::Deliver => WANTED_SENDERS.store(u64::MAX, Relaxed),
        _ => drop(WANTED_DUTIES.fetch_or(duty as u8, Relaxed)),
    }
    hooks::on_transaction_end(wake_wanted);
}

/// Wakes only the worker that sends to this endpoint.
pub fn wake_sender_at_commit(endpoint: Uuid) {
    WANTED_SENDERS.fetch_or(1 << share::worker_of(endpoint), Relaxed);
    hooks::on_transaction_end(wake_wanted);
}

fn wake_wanted(committed: bool) {
    let (duties, senders) = (WANTED_DUTIES.swap(0, Relaxed), WANTED_SENDERS.swap(0, Relaxed));
    if committed {
        let (roster, database) = (shared::roster(), catalog::current_database());
        for number in (0..Duty::Deliver.workers()).filter(|number| senders >> number & 1 == 1) {
            roster.wake(Post { database, duty: Duty::Deliver, number });
        }
        if senders == u64::MAX {
            let posts = roster.senders(database).filter_map(|seat| seat.post());
            posts.filter(|post| post.number >= share::MAX_WORKERS).for_each(|post| roster.wake(post));
        }
        Duty::ALL
            .into_iter()
            .filter(|&duty| duties & duty as u8 != 0)
            .for_each(|duty| roster.wake_any(database, duty));
    }
}

#[pg_extern(sql = false)]
fn server_state() -> TableIterator<'static, (name!(version, &'static str), name!(is_short, bool))> {
    let is_short = shared::roster().pressure() == Pressure::Overdue;
    TableIterator::once((hold::LIBRARY_VERSION, is_short))
}

#[pg_extern(sql = false)]
fn wake_worker(duty: &str) {
    wake_at_commit(duty.parse().expect("sql/ names only known duties"));
}
