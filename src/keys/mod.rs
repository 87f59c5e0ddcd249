//! The key file, and its way to standbys.

pub mod copies;
pub mod file;
