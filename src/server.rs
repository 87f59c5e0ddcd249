//! Whether this server is a physical copy, or runs on a machine that may not send.

use std::path::Path;
use std::sync::OnceLock;

use angarium_core::origin::{self, Origin};
use pgrx::prelude::*;

use crate::settings;

/// Set in the postmaster, and inherited by every process. The flag says whether the file has it.
static ORIGIN: OnceLock<(Origin, bool)> = OnceLock::new();

/// The working directory is the data directory.
pub fn identify() {
    let is_standby = Path::new("standby.signal").exists();
    let (origin, is_recorded) = Origin::identify(Path::new("."), is_standby);
    // A start that fails, or `postgres -C`, must not mark what may yet become a standby.
    let can_wait = !is_standby && origin.copied_at.is_some();
    ORIGIN.get_or_init(|| (origin, is_recorded || !can_wait));
    if !is_recorded && !can_wait {
        record();
    }
}

/// For when the server has come up as a primary.
pub fn confirm() {
    if ORIGIN.get().is_some_and(|(_, is_recorded)| !is_recorded) {
        record();
    }
}

fn record() {
    if let Err(error) = origin().write(Path::new(".")) {
        warning!("angarium could not write angarium.server in the data directory: {error}");
    }
}

pub fn origin() -> Origin {
    ORIGIN.get().expect("the library is preloaded").0
}

/// This machine's name, if `angarium.sending_hosts` leaves it out.
pub fn unlisted_host() -> Option<String> {
    let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    (!origin::is_listed_host(settings::current().sending_hosts.as_deref().unwrap_or_default(), &host))
        .then_some(host)
}
