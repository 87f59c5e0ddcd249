//! Endpoints: registering them, and turning a row into something to send to.
//!
//! Every option is declared, checked and sealed in `spec.rs`, whether it comes from SQL or from the API.

mod address;
mod registering;
mod sending;
mod signing_secret;
mod spec;
mod stored;
pub mod url_predicate;

pub use self::address::{Authority, is_elsewhere};
pub use self::registering::{NewEndpoint, Registered, create, update};
pub use self::sending::{Endpoint, load_for_sending, target};
pub use self::signing_secret::{rotate_secret, signing_secret};
pub use self::spec::{EndpointSpec, print_filter};
pub use self::stored::{Status, StoredEndpoint};
