//! The decisions of angarium that need no database and no network.

pub mod address;
pub mod attempt;
pub mod destination;
pub mod duration;
pub mod envelope;
pub mod error;
pub mod event;
mod files;
pub mod filter;
pub mod headers;
pub mod hosts;
pub mod inbound;
pub mod json;
pub mod keyring;
pub mod metrics;
pub mod oauth;
pub mod origin;
pub mod pasted;
pub mod redact;
pub mod reservation;
pub mod retry;
pub mod schedule;
pub mod schema;
pub mod signature;
pub mod text;

pub use http::{HeaderMap, Uri};
pub use ipnet::IpNet;

#[cfg(test)]
mod seeded {
    use proptest::test_runner::{Config, RngSeed};

    /// Property tests draw the same cases on every run.
    pub fn config() -> Config {
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
    }
}
