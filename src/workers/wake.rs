//! Waking this database's workers once the current transaction has committed.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use angarium_engine::host::{Wake, WorkerKind};
use strum::VariantArray;
use uuid::Uuid;

use super::registry::{self, WorkerId};
use crate::pg::{catalog, hooks};
use crate::settings;

/// One bit for each kind.
static WANTED_KINDS: AtomicU8 = AtomicU8::new(0);
/// One bit for each delivery worker's number.
static WANTED_DELIVERY_WORKERS: AtomicU64 = AtomicU64::new(0);

const EVERY_WORKER: u64 = u64::MAX;

pub fn at_commit(wake: Wake) {
    match wake {
        Wake::DeliveryWorkerOf(endpoint) => {
            WANTED_DELIVERY_WORKERS.fetch_or(1 << delivery_worker_of(endpoint), Relaxed);
        }
        Wake::Worker(WorkerKind::Delivery) => WANTED_DELIVERY_WORKERS.store(EVERY_WORKER, Relaxed),
        Wake::Worker(kind) => drop(WANTED_KINDS.fetch_or(1 << kind as u8, Relaxed)),
    }
    hooks::on_transaction_end(wake_wanted);
}

/// The delivery worker that serves an endpoint. An id ends in random bits.
pub fn delivery_worker_of(endpoint: Uuid) -> u8 {
    (endpoint.as_u128() as u16 % settings::current().workers as u16) as u8
}

fn wake_wanted(has_committed: bool) {
    let (kinds, senders) = (WANTED_KINDS.swap(0, Relaxed), WANTED_DELIVERY_WORKERS.swap(0, Relaxed));
    if !has_committed || (kinds, senders) == (0, 0) {
        return;
    }
    let (registry, database) = (registry::get(), catalog::current_database());
    WorkerId::all(database, WorkerKind::Delivery)
        .filter(|id| senders >> id.number & 1 == 1)
        .for_each(|id| registry.wake(id));
    if senders == EVERY_WORKER {
        let running = registry.senders(database).filter_map(|entry| entry.id());
        running.filter(|id| id.shard_number().is_some()).for_each(|id| registry.wake(id));
    }
    for &kind in WorkerKind::VARIANTS.iter().filter(|&&kind| kinds >> kind as u8 & 1 == 1) {
        registry.wake_any(database, kind);
    }
}
