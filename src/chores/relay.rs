//! Relaying a Citus node's outbox, one line's batch to a transaction.

use std::time::Duration;

use crate::pg::process;
use crate::pg::spi::statement;
use crate::workers::{Progress, Rota, Shift};

statement!(NEXT_LINE = "next_outbox_line.sql");
statement!(RELAY = "relay.sql");

/// A line whose node is down sits out, so that its tries take little from the others.
const REST: Duration = Duration::from_secs(5);

pub fn step(rota: &mut Rota<i64>, shift: &mut Shift) -> Progress {
    rota.step(shift, &NEXT_LINE, |shift, line| {
        process::report_activity(true, "relaying the outbox");
        let relayed = shift.transaction_without_backoff(|spi| drop(spi.run(&RELAY, &[spi.arg(line)])));
        relayed.is_none().then_some(REST)
    })
}
