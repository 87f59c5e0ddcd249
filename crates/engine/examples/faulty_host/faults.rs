//! The seeded choice of where to fail.

use std::process;

use angarium_core::error::{Error, Result};

const CRASHED: i32 = 3;

pub struct Faults {
    chance: fastrand::Rng,
    error_chance: f64,
    crash_chance: f64,
}

impl Faults {
    pub fn new(seed: u64, error_chance: f64, crash_chance: f64) -> Self {
        Self { chance: fastrand::Rng::with_seed(seed), error_chance, crash_chance }
    }

    /// Before a statement or a commit, which can fail as on a full disk.
    pub fn maybe_fail(&mut self, place: &str) -> Result<()> {
        self.maybe_crash(place);
        if self.chance.f64() < self.error_chance {
            println!("error before {place:?}");
            return Err(Error::internal("an injected error"));
        }
        Ok(())
    }

    /// Nothing is cleaned up. Requests in flight are cut off, and results that were not recorded are lost.
    pub fn maybe_crash(&mut self, place: &str) {
        if self.chance.f64() < self.crash_chance {
            println!("crash before {place:?}");
            process::exit(CRASHED);
        }
    }
}
