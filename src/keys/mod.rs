//! Where the keys come from, and sealing and opening secrets from SQL.

pub mod copies;
mod provided;

use std::path::PathBuf;

use angarium_core::keyring::{Keyring, Purpose};
use angarium_core::refusal::{Kind, Refusal};
use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::error::{self, OrRaise};
use crate::pg::{datum, process};
use crate::settings;

/// Makes the key file if there is none. A standby never does: it needs its primary's key.
pub fn ensure_key_file() -> Result<(), Refusal> {
    let path = settings::key_file();
    if !process::in_recovery() && !provided::is_configured() && Keyring::create_if_absent(&path)? {
        let path = std::path::absolute(&path).unwrap_or(path);
        let hint = "Back it up: pg_dump leaves it out, and stored secrets cannot be read without it.";
        error::log(
            PgLogLevel::LOG,
            Refusal::new(Kind::Unavailable, format!("angarium created the key file {path:?}"), hint),
        );
    }
    Ok(())
}

/// Keys from a command or the environment seal. A key file beside them still opens what it sealed.
pub fn read() -> Result<Keyring, Refusal> {
    let in_file = Keyring::read(&settings::key_file());
    let Some(mut keys) = provided::read()? else { return in_file };
    in_file.into_iter().for_each(|older| keys.extend(older));
    Ok(keys)
}

/// The key file's path within the data directory. One that is elsewhere is the operator's to move.
pub fn file_in_data_directory() -> Option<PathBuf> {
    let (file, directory) = (settings::key_file(), std::env::current_dir().ok()?);
    let real = file.canonicalize().unwrap_or_else(|_| directory.join(&file));
    Some(real.strip_prefix(directory).ok()?.to_owned())
}

fn binding(row: pgrx::Uuid, purpose: &str) -> (Uuid, Purpose) {
    (datum::from_sql(row), purpose.parse().expect("sql/ names only known purposes"))
}

#[pg_extern(sql = false)]
fn seal(row: pgrx::Uuid, purpose: &str, plain: &str) -> Vec<u8> {
    let (row, purpose) = binding(row, purpose);
    let sealed = ensure_key_file().and_then(|()| read()?.seal(row, purpose, plain)).or_raise();
    // The key must reach a standby no later than what it sealed.
    copies::share_keys(false);
    sealed
}

#[pg_extern(sql = false)]
fn unseal(row: pgrx::Uuid, purpose: &str, sealed: &[u8]) -> String {
    let (row, purpose) = binding(row, purpose);
    read().and_then(|keys| keys.open(row, purpose, sealed)).or_raise()
}

/// One row for each key, the sealing one first; or one that says why there is none.
#[pg_extern(sql = false)]
fn keys_in_file() -> TableIterator<'static, (name!(key_id, Option<String>), name!(problem, Option<String>))> {
    let in_hex = |id| (Some(format!("{:016x}", u64::from_be_bytes(id))), None);
    TableIterator::new(match read() {
        Ok(keys) => keys.key_ids().into_iter().map(in_hex).collect(),
        Err(why) => vec![(None, Some(why.message))],
    })
}

#[pg_extern(sql = false)]
fn add_key() {
    if provided::is_configured() {
        error::raise(
            PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "the keys come from angarium.key_command or ANGARIUM_KEY, so angarium cannot add one",
            "Put a new key first there yourself, and call rotate_key(generate => false).",
        );
    }
    read().and_then(|_| Keyring::add_key(&settings::key_file())).or_raise();
}
