//! The server process as the engine's host.

use std::sync::Arc;

use angarium_core::error::Result;
use angarium_core::keyring::Keyring;
use angarium_core::metrics::{Metrics, inbound};
use angarium_engine::host::{Host, Log, Wake};
use angarium_engine::provided_keys;
use angarium_engine::settings::Settings;
use pgrx::PgLogLevel;
use uuid::Uuid;

use crate::pg::{error, process};
use crate::workers::wake;
use crate::{counters, keys, settings};

pub struct Extension;

impl Host for Extension {
    fn settings(&self) -> Arc<Settings> {
        settings::current()
    }

    /// Keys from a command or the environment seal. A key file beside them still opens what it has sealed.
    fn keys(&self) -> Result<Keyring> {
        let in_file = Keyring::read(&self.settings().key_file);
        let Some(mut keys) = provided_keys::read(self)? else { return in_file };
        in_file.into_iter().for_each(|older| keys.extend(older));
        Ok(keys)
    }

    fn keys_for_storing(&self) -> Result<Keyring> {
        keys::file::create_if_absent()?;
        // A key must reach a standby no later than what it seals.
        keys::copies::share(false)?;
        self.keys()
    }

    fn metrics(&self) -> &Metrics {
        counters::metrics()
    }

    fn count_inbound(&self, source: Uuid, event: inbound::Event<'_>) {
        counters::count_inbound(source, event);
    }

    fn log(&self, entry: Log) {
        match entry {
            Log::Info(line) => pgrx::log!("{line}"),
            Log::Warning(warning) => error::log(PgLogLevel::WARNING, warning),
        }
    }

    fn wake_at_commit(&self, worker: Wake) {
        wake::at_commit(worker);
    }

    fn is_canceled() -> bool {
        process::is_canceled()
    }

    fn stop_if_canceled(&self) {
        pgrx::check_for_interrupts!();
    }
}
