//! Routing: storing an event, choosing its endpoints and queueing a delivery for each.
//!
//! It happens in the application's transaction. What would take too long there is left to the
//! routing worker, which goes on with the same code.

mod catalogue;
mod event;
mod filter;
mod payload;
mod recipients;
mod store;
mod unrouted;
pub mod worker;

pub use self::event::{Event, check_deliver_at, check_key};
pub use self::filter::{Effort, TRANSACTION_BUDGET};
pub use self::payload::{Payload, check_payload_size, payload_too_large};
pub use self::unrouted::wake_if_needed;
