//! Taking turns among keys, such as owners. One that has been slow or has failed sits out for a while.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Progress, Worker};
use crate::args;
use crate::database::{CommitMode, Param, Query, Transaction, array};
use crate::time::Time;

#[derive(Default)]
pub struct RoundRobin<K> {
    last: K,
    sitting_out: BTreeMap<K, Time>,
}

impl<K: Clone + Ord + DeserializeOwned + Param<'static>> RoundRobin<K> {
    /// `next` gives the key whose turn it is, from the last one in `$1` and those that sit out in `$2`.
    /// `take_turn` returns how long that key has to sit out.
    pub fn step<W: Worker>(
        &mut self,
        worker: &mut W,
        next: &Query,
        take_turn: impl FnOnce(&mut W, K) -> Option<Duration>,
    ) -> Progress {
        self.sitting_out.retain(|_, until| *until > Time::now());
        let found = worker.transaction(|tx| {
            tx.set_commit_mode(CommitMode::Asynchronous)?;
            let args = args![self.last.clone(), array(self.sitting_out.keys().cloned())];
            Ok(next.optional_value::<Option<K>>(tx, args)?.flatten())
        });
        match found {
            Some(Some(key)) => {
                self.last = key.clone();
                if let Some(span) = take_turn(worker, key.clone()) {
                    self.sitting_out.insert(key, Time::now() + span);
                }
                Progress::Busy
            }
            Some(None) => {
                Progress::IdleUntil(self.sitting_out.values().copied().min().unwrap_or(Time::LATEST))
            }
            None => Progress::Busy,
        }
    }

    /// How long a key sits out after a turn of this length, so that it takes at most a quarter of the worker's time.
    pub fn penalty(turn: Duration) -> Option<Duration> {
        (turn > Duration::from_millis(500)).then(|| turn * 3)
    }
}
