//! `dispatch`: storing an event and queueing its deliveries, in the caller's transaction.

mod payload;

use angarium_core::event;
use pgrx::AnyElement;
use pgrx::prelude::*;
use uuid::Uuid;

use self::payload::Payload;
use crate::owner;
use crate::pg::error::{self, OrRaise};
use crate::pg::spi::{self, statement};
use crate::workers::{self, Duty};

statement!(SUBSCRIBERS = "subscribers.sql");
statement!(ENQUEUE = "enqueue.sql");

#[pg_extern(sql = false)]
fn dispatch(
    event: Option<&str>,
    payload: Option<AnyElement>,
    owner: Option<AnyElement>,
) -> Option<pgrx::Uuid> {
    let event = error::required(event, "event", "Name the event, such as 'invoice.paid'.");
    let event = event::parse_name(event).or_raise();
    let payload = Payload::check(payload.as_ref());
    let owner = owner::parse(owner.as_ref());

    spi::connect(|spi| {
        let patterns = event::patterns_matching(event);
        let args = [spi.arg(owner), spi.array(patterns.iter().map(String::as_str))];
        let mut subscribers = spi.run(&SUBSCRIBERS, &args).peekable();
        subscribers.peek()?;
        // An event that only paused or disabled endpoints subscribe to is stored all the same.
        let enabled: Vec<Uuid> =
            subscribers.filter_map(|mut row| row.get::<bool>().then(|| row.get())).collect();

        let (id, json) = (Uuid::now_v7(), payload.json());
        spi.run(
            &ENQUEUE,
            &[
                spi.arg(id),
                spi.arg(owner),
                spi.arg(event),
                spi.arg(json),
                spi.arg(json.0.len() as i32),
                spi.array(enabled.iter().map(|_| Uuid::now_v7())),
                spi.array(&enabled),
            ],
        );
        workers::wake_at_commit(Duty::Deliver);
        Some(pgrx::Uuid::from_bytes(id.into_bytes()))
    })
}

#[pg_extern(sql = false)]
fn new_id() -> pgrx::Uuid {
    pgrx::Uuid::from_bytes(Uuid::now_v7().into_bytes())
}
