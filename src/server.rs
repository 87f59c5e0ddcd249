//! Whether this server is a physical copy, or runs on a machine that may not send.

use std::path::Path;
use std::sync::OnceLock;

use angarium_core::origin::{self, Origin};
use pgrx::prelude::*;

use crate::pg::datum::Time;
use crate::settings;

/// Set in the postmaster, and inherited by every process.
static ORIGIN: OnceLock<Origin> = OnceLock::new();

/// The working directory is the data directory.
pub fn identify() {
    let (origin, written) = Origin::identify(Path::new("."), Path::new("standby.signal").exists());
    if let Err(error) = written {
        warning!("angarium could not write angarium.server in the data directory: {error}");
    }
    ORIGIN.get_or_init(|| origin);
}

pub fn origin() -> Origin {
    *ORIGIN.get().expect("the library is preloaded")
}

#[pg_extern(sql = false)]
fn server_copied_at() -> Option<TimestampWithTimeZone> {
    Time::from(origin().copied_at?).0.try_into().ok()
}

/// This machine's name, if `angarium.sending_hosts` leaves it out.
#[pg_extern(sql = false)]
pub fn unlisted_host() -> Option<String> {
    let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    (!origin::is_listed_host(&settings::sending_hosts(), &host)).then_some(host)
}
