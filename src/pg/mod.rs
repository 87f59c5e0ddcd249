//! Safe wrappers for the parts of Postgres that pgrx leaves raw. All `unsafe` code is here.

#![allow(unsafe_code)]

pub mod catalog;
pub mod citus;
pub mod datum;
pub mod error;
pub mod guc;
pub mod hooks;
pub mod jsonpath;
pub mod memory;
pub mod process;
pub mod role;
pub mod shared;
pub mod spi;
pub mod table;
mod timeout;
pub mod transaction;
pub mod trigger;
pub mod value;
