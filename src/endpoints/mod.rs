//! Endpoints: checking what users declare, and turning a row into something to send to.

mod checks;
mod load;
mod preview;

pub use self::load::{Endpoint, Status, load};
