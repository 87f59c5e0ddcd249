//! A host that runs the engine's delivery loop over a connection, and lets it down at random.
//! `tests/test_injected_faults.py` starts it, and checks what the receiver and the history say.
//!
//! Usage: `faulty_host URL KEY_FILE SEED ERROR_CHANCE CRASH_CHANCE`. It prints each fault's place, and
//! exits with 0 once the queue is empty.

mod connection;
mod faults;
mod values;

use std::error::Error;
use std::process;

use angarium_engine::delivery::DeliveryWorker;
use angarium_engine::settings::Settings;

use crate::connection::{Connection, FaultyWorker};
use crate::faults::Faults;

const SOCKETS: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let [url, key_file, seed, error_chance, crash_chance]: [String; 5] =
        std::env::args().skip(1).collect::<Vec<_>>().try_into().map_err(|_| "it takes five arguments")?;
    let settings = Settings::load(|name| match name {
        "key_file" => Some(key_file.clone()),
        "allow_http" => Some("on".to_owned()),
        _ => None,
    })?;
    let options = settings.network()?.client;
    let faults = Faults::new(seed.parse()?, error_chance.parse()?, crash_chance.parse()?);
    let connection = Connection::open(&url, settings, faults)?;

    let token = i64::from(process::id());
    let mut worker = DeliveryWorker::start(FaultyWorker(connection.clone()), token, options, SOCKETS)?;
    loop {
        worker.round();
        if connection.is_queue_empty()? {
            return Ok(());
        }
        worker.wait_for_work();
    }
}
