//! Safe wrappers for the parts of Postgres that pgrx leaves raw. All `unsafe` code is here.

#![allow(unsafe_code)]

mod allocator;
pub mod call;
pub mod callers;
pub mod catalog;
pub mod commands;
pub mod datum;
pub mod error;
pub mod guc;
pub mod hooks;
pub mod jsonb;
pub mod log;
pub mod memory;
#[cfg(misuse)]
mod misuse;
pub mod parser;
pub mod process;
pub mod role;
pub mod session;
pub mod shared;
pub mod spi;
mod statements;
pub mod table;
mod text_size;
pub mod timeout;
pub mod transaction;
pub mod trigger;
pub mod tuple;
pub mod value;
