//! Receiving: sources, and a request's way from its signature to its handler.
//!
//! `receive.rs` is that way, from top to bottom. A vendor is a row in `presets.rs`, and a source's
//! options are declared in `options.rs`.

mod challenge;
mod handling;
mod message;
mod options;
mod outcome;
mod parsing;
mod presets;
mod receive;
mod registering;
mod routes;
mod selectors;
mod source;
mod stored;
mod verification;
pub mod worker;

pub use self::options::verifier;
pub use self::receive::{Request, admit, receive, try_receive};
pub use self::registering::{NewSource, create_source, rotate_source_secret, signed_request, update_source};
pub use self::stored::StoredSource;
pub use self::worker::wake_if_needed;
