//! The key file. A relative path is in the data directory, which is every server process's working directory.

use std::path::{self, PathBuf};

use angarium_core::error::{Error, Result};
use angarium_core::keyring::Keyring;
use angarium_engine::provided_keys;
use pgrx::PgLogLevel;

use crate::pg::{error, process};
use crate::settings;

/// A standby never makes one, since it needs its primary's key.
pub fn create_if_absent() -> Result<()> {
    let settings = settings::current();
    let file = &settings.key_file;
    if !process::in_recovery()
        && !provided_keys::are_configured(&settings)
        && Keyring::create_if_absent(file)?
    {
        let message =
            format!("angarium created the key file {:?}", path::absolute(file).as_ref().unwrap_or(file));
        let hint = "Back it up: pg_dump leaves it out, and stored secrets cannot be read without it.";
        error::log(PgLogLevel::LOG, Error::warning(message, hint));
    }
    Ok(())
}

/// Its path within the data directory. One that is elsewhere is the operator's to move.
pub fn in_data_directory() -> Option<PathBuf> {
    let (settings, directory) = (settings::current(), std::env::current_dir().ok()?);
    let real = settings.key_file.canonicalize().unwrap_or_else(|_| directory.join(&settings.key_file));
    Some(real.strip_prefix(directory).ok()?.to_owned())
}
