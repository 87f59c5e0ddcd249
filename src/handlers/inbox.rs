//! The inbox workers, which run async handlers. A source is served by one of them at a time.

use std::time::Duration;

use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::datum::Time;
use crate::pg::process;
use crate::pg::spi::{Spi, statement};
use crate::workers::{self, Duty, Progress, Shift};

statement!(MESSAGES_WAITING = "messages_waiting.sql");
statement!(TAKE = "take_message.sql");
statement!(HANDLE = "handle_message.sql");

/// After a restart, no commit says that there are messages.
pub fn wake_if_needed(spi: &Spi) {
    if spi.run(&MESSAGES_WAITING, &[]).one().get() {
        workers::wake_at_commit(Duty::Inbox);
    }
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
#[pg_guard]
pub extern "C-unwind" fn angarium_inbox_main(argument: pg_sys::Datum) {
    let Some(shift) = Shift::begin(argument, Duration::from_secs(10)) else { return };
    // Sources take turns in the order of their ids.
    let mut last = Uuid::nil();
    workers::serve(shift, "waiting for messages", |shift, _| {
        // Set before the queue is read: what commits after that must not wait for this worker.
        shift.set_busy(true);
        let taken = shift.transaction(|spi| {
            let mut row = spi.run(&TAKE, &[spi.arg(last)]).one();
            let (message, source, next_due): (Option<Uuid>, Option<Uuid>, Option<Time>) =
                (row.get(), row.get(), row.get());
            message.zip(source).ok_or(next_due.unwrap_or(Time::LATEST))
        });
        let progress = match taken {
            Some(Ok((message, source))) => {
                last = source;
                shift.note_work();
                process::report_activity(true, &format!("handling message {message}"));
                shift.transaction(|spi| drop(spi.run(&HANDLE, &[spi.arg(message)])));
                Progress::Busy
            }
            Some(Err(next_due)) => Progress::IdleUntil(next_due),
            None => Progress::Busy,
        };
        shift.set_busy(false);
        progress
    });
}
