//! Turns in the order of keys, which one that has been trouble sits out for a while.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Progress, Shift};
use crate::pg::datum::{Column, Param, Time};
use crate::pg::spi::Statement;
use crate::pg::transaction;

#[derive(Default)]
pub struct Rota<K> {
    last: K,
    resting: BTreeMap<K, Time>,
}

impl<K: Clone + Ord + Param + for<'a> Column<'a>> Rota<K> {
    /// `next` gives the key whose turn it is, from the last one and those that rest.
    /// `turn` returns how long that key has to sit out.
    pub fn step(
        &mut self,
        shift: &mut Shift,
        next: &Statement,
        turn: impl FnOnce(&mut Shift, K) -> Option<Duration>,
    ) -> Progress {
        self.resting.retain(|_, until| *until > Time::now());
        let found = shift.transaction(|spi| {
            transaction::commit_asynchronously();
            spi.run(next, &[spi.arg(&self.last), spi.array(self.resting.keys())]).one().get::<Option<K>>()
        });
        match found {
            Some(Some(key)) => {
                self.last = key.clone();
                shift.note_work();
                self.resting.extend(turn(shift, key.clone()).map(|rest| (key, Time::now() + rest)));
                Progress::Busy
            }
            Some(None) => Progress::IdleUntil(self.resting.values().copied().min().unwrap_or(Time::LATEST)),
            None => Progress::Busy,
        }
    }
}
