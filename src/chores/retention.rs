//! Automatic pruning, one small batch to a transaction.

use std::time::Duration;

use uuid::Uuid;

use crate::pg::datum::Time;
use crate::pg::spi::statement;
use crate::pg::{process, transaction};
use crate::settings::Retention;
use crate::workers::{Progress, Shift};

statement!(PRUNE_BATCH = "prune_batch.sql");

const START: (i32, Uuid) = (0, Uuid::nil());

pub struct Pruner {
    /// What is left of the current pass, last first: each table with the age that it keeps.
    tables: Vec<(&'static str, Duration)>,
    /// Where the last batch of the current table ended.
    after: (i32, Uuid),
    next_pass: Time,
}

impl Pruner {
    pub fn new() -> Self {
        Self { tables: Vec::new(), after: START, next_pass: Time::EARLIEST }
    }

    pub fn step(&mut self, shift: &mut Shift) -> Progress {
        if self.tables.is_empty() && self.next_pass <= Time::now() {
            self.begin_pass();
        }
        let Some(&(table, age)) = self.tables.last() else { return Progress::IdleUntil(self.next_pass) };
        process::report_activity(true, &format!("pruning {table}"));
        let batch = shift.transaction(|spi| {
            transaction::commit_asynchronously();
            let args =
                [spi.arg(table), spi.arg(age.as_secs_f64()), spi.arg(self.after.0), spi.arg(self.after.1)];
            let mut row = spi.run(&PRUNE_BATCH, &args).one();
            row.get::<Option<i32>>().zip(row.get())
        });
        match batch {
            Some(Some(last)) => self.after = last,
            Some(None) => (_, self.after) = (self.tables.pop(), START),
            None => {}
        }
        Progress::Busy
    }

    fn begin_pass(&mut self) {
        let retention = Retention::load();
        let ages = [
            ("inbox", retention.inbox),
            ("callback_runs", retention.attempts.into_iter().chain(retention.deliveries).min()),
            ("events", retention.deliveries),
            ("finished", retention.deliveries),
            ("attempts", retention.attempts),
        ];
        self.tables = ages.into_iter().filter_map(|(table, age)| Some((table, age?))).collect();
        let pause = |age: Duration| (age / 10).clamp(Duration::from_secs(1), Duration::from_secs(300));
        self.next_pass = retention.shortest().map_or(Time::LATEST, |age| Time::now() + pause(age));
    }
}
