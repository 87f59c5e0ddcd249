//! When a database's workers have to leave everything as it is.

use angarium_core::error::Result;
use angarium_engine::installation::{self, Standing};
use angarium_engine::{args, queries};

use crate::database::Session;
use crate::pg::process;
use crate::server;

queries!("hold.sql": READ_SCHEMA_VERSION);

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
    #[strum(to_string = "there is no endpoint or source yet")]
    Unused,
}

impl Hold {
    pub fn find() -> Result<Option<Self>> {
        if READ_SCHEMA_VERSION.value::<String>(&Session::WORKER, args![])? != LIBRARY_VERSION {
            return Ok(Some(Self::OtherVersion));
        }
        Ok(match installation::standing(&Session::WORKER)? {
            Standing::Copy => Some(Self::Copy),
            Standing::Unused => Some(Self::Unused),
            Standing::Original if server::unlisted_host().is_some() => Some(Self::OtherHost),
            Standing::Original => process::is_read_only().then_some(Self::ReadOnly),
        })
    }
}
