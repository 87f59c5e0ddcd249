//! Automatic pruning, one small batch to a transaction.

use std::time::Duration;

use serde::Deserialize;
use uuid::Uuid;

use crate::database::{CommitMode, Transaction};
use crate::host::Host;
use crate::settings::Settings;
use crate::time::Time;
use crate::worker::{Activity, Progress, Worker};
use crate::{args, queries};

queries!("queries.sql": PRUNE_BATCH);

/// Where a batch has ended. A table that is not distributed has the one shard 0.
#[derive(Clone, Copy, Default, Deserialize)]
struct Cursor {
    shard: i32,
    last_id: Uuid,
}

pub struct Pruner {
    /// What is left of the current pass, from [`ages`].
    tables: Vec<(&'static str, Duration)>,
    cursor: Cursor,
    next_pass: Time,
}

/// Each table that is pruned, with the age that it keeps. They are pruned from the last to the first,
/// so that a row goes after those that refer to it.
pub fn ages(settings: &Settings) -> Vec<(&'static str, Duration)> {
    let (attempts, deliveries) = (settings.delivery_attempt_retention, settings.delivery_retention);
    let ages = [
        ("inbox", settings.inbox_retention),
        ("callback_runs", attempts.into_iter().chain(deliveries).min()),
        ("events", deliveries),
        ("finished", deliveries),
        ("attempts", attempts),
    ];
    ages.into_iter().filter_map(|(table, age)| Some((table, age?))).collect()
}

impl Pruner {
    pub fn new() -> Self {
        Self { tables: Vec::new(), cursor: Cursor::default(), next_pass: Time::EARLIEST }
    }

    pub fn step(&mut self, worker: &mut impl Worker) -> Progress {
        if self.tables.is_empty() && self.next_pass <= Time::now() {
            self.begin_pass(&worker.host().settings());
        }
        let Some(&(table, age)) = self.tables.last() else { return Progress::IdleUntil(self.next_pass) };
        worker.show(Activity::Busy(&format!("pruning {table}")));
        let batch = worker.transaction(|tx| {
            tx.set_commit_mode(CommitMode::Asynchronous)?;
            PRUNE_BATCH
                .optional_row(tx, args![table, age.as_secs_f64(), self.cursor.shard, self.cursor.last_id])
        });
        match batch {
            Some(Some(cursor)) => self.cursor = cursor,
            Some(None) => {
                self.tables.pop();
                self.cursor = Cursor::default();
            }
            None => {}
        }
        Progress::Busy
    }

    fn begin_pass(&mut self, settings: &Settings) {
        self.tables = ages(settings);
        let shortest = self.tables.iter().map(|&(_, age)| age).min();
        let interval = shortest.map(|age| (age / 10).clamp(Duration::from_secs(1), Duration::from_secs(300)));
        self.next_pass = interval.map_or(Time::LATEST, |interval| Time::now() + interval);
    }
}
