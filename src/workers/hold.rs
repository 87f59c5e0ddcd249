//! When a database's workers have to leave everything as it is.

use crate::pg::process;
use crate::pg::spi::{Spi, statement};
use crate::server;

statement!(SCHEMA_VERSION = "schema_version.sql");
statement!(STANDING = "standing.sql");
statement!(WAS_LOADED = "was_loaded.sql");

pub const LIBRARY_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Hold {
    #[strum(to_string = "the schema is of another version; run ALTER EXTENSION angarium UPDATE")]
    OtherVersion,
    #[strum(to_string = "default_transaction_read_only is on")]
    ReadOnly,
    #[strum(to_string = "this machine is not in angarium.sending_hosts")]
    OtherHost,
    #[strum(to_string = "the database is a restored or cloned copy; to let it send, call angarium.resume()")]
    Copy,
    /// A restore that has just begun looks like this too.
    #[strum(to_string = "there is no endpoint or source yet")]
    Unused,
}

impl Hold {
    /// Another database's rows can arrive between any two transactions, so this is asked in each.
    pub fn was_loaded(spi: &Spi) -> bool {
        spi.run(&WAS_LOADED, &[]).one().get()
    }

    pub fn find(spi: &Spi) -> Option<Self> {
        if spi.run(&SCHEMA_VERSION, &[]).one().get::<&str>() != LIBRARY_VERSION {
            return Some(Self::OtherVersion);
        }
        match spi.run(&STANDING, &[]).one().get() {
            "copy" => Some(Self::Copy),
            "unused" => Some(Self::Unused),
            _ if server::unlisted_host().is_some() => Some(Self::OtherHost),
            _ => process::is_read_only().then_some(Self::ReadOnly),
        }
    }
}
