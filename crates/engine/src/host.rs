//! What the engine asks of the program that it runs in, apart from the database.

use std::sync::Arc;

use angarium_core::error::{Error, Result};
use angarium_core::keyring::Keyring;
use angarium_core::metrics::{Metrics, inbound};
use uuid::Uuid;

use crate::settings::Settings;

pub trait Host {
    fn settings(&self) -> Arc<Settings>;

    /// The keys that open sealed values.
    fn keys(&self) -> Result<Keyring>;

    /// The keys for a value that is about to be stored. The host first sees to it that they will last as long.
    fn keys_for_storing(&self) -> Result<Keyring>;

    /// This database's counters.
    fn metrics(&self) -> &Metrics;

    /// Counts what has happened at a source. A flood of forged requests must write nothing to the database.
    fn count_inbound(&self, source: Uuid, event: inbound::Event<'_>);

    fn log(&self, entry: Log);

    /// Has a worker look for work, once the current transaction has committed.
    fn wake_at_commit(&self, worker: Wake);

    /// Whether the caller has given up on the call. Long computations ask this, on any stack.
    fn is_canceled() -> bool;

    /// Unwinds if the caller has given up on the call.
    fn stop_if_canceled(&self);
}

pub enum Log {
    Info(String),
    Warning(Error),
}

#[derive(Clone, Copy)]
pub enum Wake {
    Worker(WorkerKind),
    /// Only the delivery worker that serves this endpoint.
    DeliveryWorkerOf(Uuid),
}

/// The names are those that `angarium_internal.wake_worker` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum WorkerKind {
    #[strum(serialize = "deliver")]
    Delivery,
    /// Runs the users' functions that a delivery waits for.
    Hooks,
    /// Runs callbacks and prunes, which no delivery waits for. The schema of 0.1.0 calls it `chores`.
    #[strum(serialize = "maintenance", serialize = "chores")]
    Maintenance,
    /// Runs the async handlers of received messages.
    Inbox,
    /// Asks the filters that `dispatch` had no time for.
    Routing,
}
