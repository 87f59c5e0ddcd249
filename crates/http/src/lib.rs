//! Sending signed requests: DNS, TLS, the connection pool, and the thread that drives them.
//!
//! This crate does not link pgrx, so nothing on the I/O thread can call into Postgres.

mod client;
mod connection;
mod http2;
mod pool;
mod proxy;
mod quota;
pub mod request;
mod resolver;
mod sender;
mod tls;
mod tokens;

pub use self::client::ClientOptions;
pub use self::pool::DESCRIPTORS_PER_REQUEST;
pub use self::proxy::Proxy;
pub use self::resolver::{Nameservers, look_up_blocking};
pub use self::sender::{Job, Report, SendQueue, Sender};
pub use self::tls::{Identity, read_ca_file};
