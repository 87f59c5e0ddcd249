//! Bringing the key file to the new data directory during `pg_upgrade`, which copies no such file.
//!
//! `pg_upgrade` starts the old server first, with its output going to a log inside the new data
//! directory. That is how the old server knows where to put its files.

use std::path::{Path, PathBuf};

use angarium_core::error::Error;
use angarium_core::keyring::Keyring;

use crate::pg::error::OrRaise;
use crate::{keys, server};

/// An error here stops the server, and so the upgrade, before anything has changed.
pub fn carry_files() {
    let key_file = keys::file::in_data_directory().filter(|file| file.exists());
    if let Some(new) = new_data_directory() {
        if !Path::new(".").canonicalize().is_ok_and(|own| own == new) {
            carry_to(&new, key_file.as_deref()).or_raise();
        }
    } else if key_file.is_some() {
        Err(stop("its new data directory was not found")).or_raise()
    }
}

fn new_data_directory() -> Option<PathBuf> {
    let log = Path::new("/dev/stderr").canonicalize().ok()?;
    Some(log.ancestors().find(|folder| folder.ends_with("pg_upgrade_output.d"))?.parent()?.to_owned())
}

fn carry_to(new: &Path, key_file: Option<&Path>) -> Result<(), Error> {
    if let Some(file) = key_file {
        Keyring::read(file)
            .and_then(|keys| keys.add_to_file(&new.join(file)))
            .map_err(|why| stop(&why.message))?;
    }
    // A copy that is held stays held.
    server::origin().write(new).map_err(|error| stop(&error.to_string()))
}

fn stop(why: &str) -> Error {
    let hint =
        "Move the key file out of the data directory, and set angarium.key_file to it in both clusters.";
    Error::not_ready(format!("angarium cannot carry its key file through pg_upgrade: {why}"), hint)
}
