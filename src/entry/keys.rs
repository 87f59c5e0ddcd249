//! The keys: which there are, and moving every secret to a new one.

use angarium_core::error::{Error, Result};
use angarium_core::keyring::{self, Keyring};
use angarium_engine::host::Host;
use angarium_engine::{maintenance, provided_keys};
use pgrx::prelude::*;

use crate::database::Session;
use crate::host::Extension;
use crate::keys::copies;
use crate::pg::call::{Call, Returned, sql_functions};
use crate::pg::error::OrRaise;
use crate::pg::transaction;

sql_functions!(rotate_key);

fn rotate_key(call: &Call<'_>) -> Result<Returned> {
    // A standby must keep its primary's file.
    transaction::require_writable(c"angarium.rotate_key()");
    let settings = Extension.settings();
    if call.get::<Option<bool>>("generate")? == Some(true) {
        if provided_keys::are_configured(&settings) {
            return Err(Error::not_ready(
                "the keys come from angarium.key_command or ANGARIUM_KEY, so angarium cannot add one",
                "Put a new key first there yourself, and call rotate_key(generate => false).",
            ));
        }
        // A file that cannot be read is left as it is.
        Extension.keys()?;
        Keyring::add_key(&settings.key_file)?;
    }
    let keys = Extension.keys_for_storing()?;
    maintenance::reseal_all(&Session::DEFINER, &keys)?;
    copies::share(true)?;
    Ok(Returned::value(keyring::show_key_id(keys.key_ids()[0])))
}

/// One row for each key, the sealing one first; or one that says why there is none.
#[pg_extern(sql = false)]
fn keys_in_file() -> TableIterator<'static, (name!(key_id, Option<String>), name!(problem, Option<String>))> {
    TableIterator::new(match Extension.keys() {
        Ok(keys) => keys.key_ids().into_iter().map(|id| (Some(keyring::show_key_id(id)), None)).collect(),
        Err(why) => vec![(None, Some(why.message))],
    })
}

#[pg_extern(sql = false)]
fn key_id_of(sealed: &[u8]) -> Option<String> {
    keyring::key_id_of(sealed).map(keyring::show_key_id)
}

#[pg_extern(sql = false)]
fn share_keys() {
    copies::share(false).or_raise();
}
