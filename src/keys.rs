//! Sealing and opening secrets from SQL.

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
    if !process::in_recovery() && Keyring::create_if_absent(&path)? {
        let path = std::path::absolute(&path).unwrap_or(path);
        let hint = "Back it up: pg_dump leaves it out, and stored secrets cannot be read without it.";
        error::log(
            PgLogLevel::LOG,
            Refusal::new(Kind::Unavailable, format!("angarium created the key file {path:?}"), hint),
        );
    }
    Ok(())
}

pub fn read() -> Result<Keyring, Refusal> {
    Keyring::read(&settings::key_file())
}

fn binding(row: pgrx::Uuid, purpose: &str) -> (Uuid, Purpose) {
    (datum::from_sql(row), purpose.parse().expect("sql/ names only known purposes"))
}

#[pg_extern(sql = false)]
fn seal(row: pgrx::Uuid, purpose: &str, plain: &str) -> Vec<u8> {
    let (row, purpose) = binding(row, purpose);
    ensure_key_file().and_then(|()| read()?.seal(row, purpose, plain)).or_raise()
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
    read().and_then(|_| Keyring::add_key(&settings::key_file())).or_raise();
}
