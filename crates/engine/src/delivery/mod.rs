//! The delivery worker: claim a batch, send it on the I/O thread, record what came of it.
//!
//! `docs/architecture.md` has the protocol of claims, recovery and ordering, and its invariants.

mod claim;
mod claiming;
mod discovery;
mod endpoint_cache;
mod endpoint_results;
mod handover;
mod hook_calls;
pub mod hook_worker;
mod hooks;
mod in_flight;
mod observation;
mod ordering;
mod pacer;
mod preview;
mod recording;
mod response_allowance;
mod update;
mod worker;

pub use self::preview::{Preview, preview};
pub use self::worker::{DeliveryWorker, Next};
