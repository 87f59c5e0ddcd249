//! All of angarium's behaviour, one module for each subject. `docs/architecture.md` is the map.
//!
//! The engine does not know where it runs. It is handed a [`database::Transaction`], in which it
//! runs named queries, and a [`host::Host`], which has the settings, keys, counters and log.

pub mod api;
pub mod database;
pub mod delivery;
pub mod endpoints;
mod functions;
pub mod host;
pub mod installation;
pub mod maintenance;
pub mod monitoring;
pub mod owners;
pub mod provided_keys;
pub mod receiving;
pub mod response;
pub mod routing;
mod secrets;
pub mod settings;
pub mod time;
pub mod worker;
