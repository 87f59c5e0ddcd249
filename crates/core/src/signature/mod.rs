//! Signing requests and checking their signatures.

pub mod standard;
