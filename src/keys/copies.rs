//! Bringing the key file to standbys, which replicate only what is in the WAL.
//!
//! Each database keeps a copy of the file in a table that is not dumped. It is sealed under a secret
//! from the control file, so a standby can open it, and whoever has only the WAL or a dump cannot.

use angarium_core::keyring::{Keyring, Purpose};
use angarium_core::refusal::{Kind, Refusal};
use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::spi::{self, Spi, statement};
use crate::pg::{catalog, error, process, table, transaction};
use crate::server;

statement!(LIST = "list_copies.sql");
statement!(ADD = "add_copy.sql");
statement!(REMOVE = "remove_copies.sql");

struct Copy {
    id: Uuid,
    is_own: bool,
    /// None if it is another cluster's, as after `pg_upgrade`.
    keys: Option<Keyring>,
}

#[pg_extern(sql = false)]
fn share_keys(forget_older: bool) {
    spi::connect(|spi| share(spi, forget_older));
}

/// For a worker that starts, as after a promotion. A standby that is away must not hold it up.
pub fn share_at_start() {
    // If a lock is in the way, the next worker tries again.
    let _ = transaction::run(|| {
        transaction::commit_asynchronously();
        catalog::lock_extension().inspect(|_| share_keys(false));
    });
}

/// Adds the keys of other servers' copies to the file, and on a primary brings the copy up to date.
/// A copy with a key that the file has lost stays, unless `forget_older`: a secret may still need it.
fn share(spi: &Spi, forget_older: bool) {
    if !table::exists(c"key_copies") {
        return;
    }
    let (wrapper, server) = (Keyring::derived_from(&process::cluster_secret()), server::origin().id);
    let open = |id, sealed| Keyring::from_list("a copy", &wrapper.open(id, Purpose::Keys, sealed).ok()?).ok();
    let copies: Vec<Copy> = (spi.run(&LIST, &[]))
        .map(|mut row| {
            let id = row.get();
            Copy { id, is_own: row.get::<Uuid>() == server, keys: open(id, row.get()) }
        })
        .collect();

    let file = super::file_in_data_directory().filter(|_| !super::provided::is_configured());
    if let Some(file) = &file {
        copies
            .iter()
            .filter(|copy| !copy.is_own)
            .flat_map(|copy| &copy.keys)
            .for_each(|keys| take_over(keys, file));
    }
    let Ok(keys) = file.as_deref().map(Keyring::read).transpose() else { return };
    if transaction::is_read_only() {
        return;
    }

    let is_current = |copy: &&Copy| {
        copy.is_own && copy.keys.as_ref().map(Keyring::key_ids) == keys.as_ref().map(Keyring::key_ids)
    };
    let current = copies.iter().find(is_current).map(|copy| copy.id);
    let is_needless = |copy: &&Copy| match copy.keys.as_ref().zip(keys.as_ref()) {
        Some((copied, keys)) => Some(copy.id) != current && (forget_older || copied.is_within(keys)),
        None => true,
    };
    let needless: Vec<Uuid> = copies.iter().filter(is_needless).map(|copy| copy.id).collect();
    if !needless.is_empty() {
        spi.run(&REMOVE, &[spi.array(needless)]);
    }
    let id = Uuid::now_v7();
    let seal = |keys: Keyring| wrapper.seal(id, Purpose::Keys, &keys.to_text()).ok();
    if let Some(sealed) = keys.filter(|_| current.is_none()).and_then(seal) {
        spi.run(&ADD, &[spi.arg(id), spi.arg(server), spi.arg(&sealed[..])]);
    }
}

fn take_over(keys: &Keyring, file: &std::path::Path) {
    match keys.add_to_file(file) {
        Ok(false) => {}
        Ok(true) => {
            let message = format!("angarium added its primary's keys to {file:?}");
            error::log(PgLogLevel::LOG, Refusal::new(Kind::Unavailable, message, "Back the file up."));
        }
        Err(why) => error::log(PgLogLevel::WARNING, why),
    }
}
