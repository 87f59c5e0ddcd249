//! Bringing the key file to standbys, which replicate only what is in the WAL.
//!
//! Each database keeps a copy of the file in a table that is not dumped. It is sealed under a secret
//! from the control file, so a standby can open it, and whoever has only the WAL or a dump cannot.

use std::path::Path;
use std::time::{Duration, Instant};

use angarium_core::error::{Error, Result};
use angarium_core::keyring::{KeyId, Keyring, Purpose};
use angarium_engine::database::{Row, array};
use angarium_engine::{args, provided_keys, queries};
use pgrx::PgLogLevel;
use uuid::Uuid;

use super::file;
use crate::pg::spi::{self, Snapshot};
use crate::pg::{catalog, error, process, table, transaction};
use crate::{server, settings};

queries!("copies.sql": LIST_COPIES, ADD_COPY, REMOVE_COPIES);

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

struct Copy {
    id: Uuid,
    is_own: bool,
    /// None if it is another cluster's, as after `pg_upgrade`.
    keys: Option<Keyring>,
}

/// Keeps the copy in step with the file, which an operator can change at any time.
#[derive(Default)]
pub struct FileWatcher {
    checked_at: Option<Instant>,
    /// The keys that the file had when they were last shared.
    shared: Option<Vec<KeyId>>,
}

impl FileWatcher {
    /// Call it between transactions. It does not wait for a standby that is away.
    pub fn check(&mut self) {
        if self.checked_at.is_some_and(|at| at.elapsed() < CHECK_INTERVAL) {
            return;
        }
        self.checked_at = Some(Instant::now());
        let in_file =
            Some(Keyring::read(&settings::current().key_file).map(|keys| keys.key_ids()).unwrap_or_default());
        let try_to_share = || {
            transaction::commit_asynchronously();
            catalog::lock_extension().map_or(Ok(()), |_| share(false))
        };
        if in_file != self.shared && transaction::run(try_to_share).is_ok() {
            self.shared = in_file;
        }
    }
}

/// Adds the keys of other servers' copies to the file, and on a primary brings the copy up to date.
/// A copy with a key that the file has lost stays, unless `forget_older`: a secret may still need it.
pub fn share(forget_older: bool) -> Result<()> {
    // The schema of 0.1.0 lacks it.
    if !table::exists("key_copies") {
        return Ok(());
    }
    let (wrapper, server) = (Keyring::derived_from(&process::cluster_secret()), server::origin().id);
    let copies = list(&wrapper, server)?;
    let file = file::in_data_directory().filter(|_| !provided_keys::are_configured(&settings::current()));
    if let Some(file) = &file {
        copies
            .iter()
            .filter(|copy| !copy.is_own)
            .flat_map(|copy| &copy.keys)
            .for_each(|keys| take_over(keys, file));
    }
    let Ok(keys) = file.as_deref().map(Keyring::read).transpose() else { return Ok(()) };
    if transaction::is_read_only() {
        return Ok(());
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
        spi::run(&REMOVE_COPIES, args![array(needless)], Snapshot::PerStatement, |_| Ok(()))?;
    }
    let Some(keys) = keys.filter(|_| current.is_none()) else { return Ok(()) };
    let id = Uuid::now_v7();
    let sealed = wrapper.seal(id, Purpose::Keys, &keys.to_text())?;
    spi::run(&ADD_COPY, args![id, server, &sealed[..]], Snapshot::PerStatement, |_| Ok(()))
}

fn list(wrapper: &Keyring, server: Uuid) -> Result<Vec<Copy>> {
    let mut copies = Vec::new();
    spi::run(&LIST_COPIES, args![], Snapshot::PerStatement, |row| {
        let id = row.get("id")?;
        let keys = wrapper
            .open(id, Purpose::Keys, row.get("sealed")?)
            .and_then(|keys| Keyring::from_list("a copy", &keys));
        copies.push(Copy { id, is_own: row.get::<Uuid>("server")? == server, keys: keys.ok() });
        Ok(())
    })?;
    Ok(copies)
}

fn take_over(keys: &Keyring, file: &Path) {
    match keys.add_to_file(file) {
        Ok(false) => {}
        Ok(true) => {
            let message = format!("angarium added its primary's keys to {file:?}");
            error::log(PgLogLevel::LOG, Error::warning(message, "Back the file up."));
        }
        Err(why) => error::log(PgLogLevel::WARNING, why),
    }
}
