//! Relaying a Citus node's outbox, one line's batch to a transaction.

use std::collections::HashMap;
use std::time::Duration;

use super::Progress;
use crate::pg::datum::Time;
use crate::pg::process;
use crate::pg::spi::statement;
use crate::workers::Shift;

statement!(NEXT_LINE = "next_outbox_line.sql");
statement!(RELAY = "relay.sql");

/// A line whose node is down sits out, so that its tries take little from the others.
const REST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Relay {
    last: i64,
    resting: HashMap<i64, Time>,
}

impl Relay {
    pub fn step(&mut self, shift: &mut Shift) -> Progress {
        self.resting.retain(|_, until| *until > Time::now());
        let next = shift.transaction(|spi| {
            spi.run(&NEXT_LINE, &[spi.arg(self.last), spi.array(self.resting.keys())])
                .one()
                .get::<Option<i64>>()
        });
        match next {
            Some(None) => {
                return Progress::IdleUntil(self.resting.values().copied().min().unwrap_or(Time::LATEST));
            }
            Some(Some(line)) => {
                self.last = line;
                shift.note_work();
                process::report_activity(true, "relaying the outbox");
                if shift.transaction_without_backoff(|spi| drop(spi.run(&RELAY, &[spi.arg(line)]))).is_none()
                {
                    self.resting.insert(line, Time::now() + REST);
                }
            }
            None => {}
        }
        Progress::Busy
    }
}
