//! Bringing the key file to standbys, which replicate only what is in the WAL.
//!
//! Each database keeps a copy of the file in a table that is not dumped. It is sealed under a secret
//! from the control file, so a standby can open it, and whoever has only the WAL or a dump cannot.

use std::time::{Duration, Instant};

use angarium_core::keyring::{Keyring, Purpose};
use angarium_core::refusal::{Kind, Refusal};
use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::spi::{self, Spi, statement};
use crate::pg::{catalog, error, process, table, transaction};
use crate::{server, settings};

statement!(LIST = "list_copies.sql");
statement!(ADD = "add_copy.sql");
statement!(REMOVE = "remove_copies.sql");

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

struct Copy {
    id: Uuid,
    is_own: bool,
    /// None if it is another cluster's, as after `pg_upgrade`.
    keys: Option<Keyring>,
}

#[pg_extern(sql = false)]
pub fn share_keys(forget_older: bool) {
    spi::connect(|spi| share(spi, forget_older));
}

/// Keeps the copy in step with the file, which an operator can change at any time.
#[derive(Default)]
pub struct Keeper {
    looked_at: Option<Instant>,
    /// The keys that the file had when they were last shared.
    shared: Option<Vec<[u8; 8]>>,
}

impl Keeper {
    /// Call it between transactions. A standby that is away does not hold it up.
    pub fn look(&mut self) {
        if self.looked_at.is_some_and(|at| at.elapsed() < LOOK_INTERVAL) {
            return;
        }
        self.looked_at = Some(Instant::now());
        let in_file =
            Some(Keyring::read(&settings::key_file()).map(|keys| keys.key_ids()).unwrap_or_default());
        let try_to_share = || {
            transaction::commit_asynchronously();
            catalog::lock_extension().inspect(|_| share_keys(false));
        };
        if in_file != self.shared && transaction::run(try_to_share).is_ok() {
            self.shared = in_file;
        }
    }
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
