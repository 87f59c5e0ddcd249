//! `dispatch`: storing an event and queueing its deliveries, in the caller's transaction.

mod catalogue;
mod payload;

use angarium_core::event;
use angarium_core::refusal::Refusal;
use pgrx::AnyElement;
use pgrx::prelude::*;
use uuid::Uuid;

use self::payload::Payload;
use crate::pg::datum::{from_sql, to_sql};
use crate::pg::error::{self, OrRaise};
use crate::pg::spi::{self, Spi, statement};
use crate::workers::{self, Duty};
use crate::{metrics, owner};

statement!(SUBSCRIBERS = "subscribers.sql");
statement!(CHOSEN = "chosen.sql");
statement!(ENQUEUE = "enqueue.sql");

struct Event<'a> {
    id: Uuid,
    name: &'a str,
    payload: Payload<'a>,
    owner: &'a str,
    /// The endpoints that the caller chose in place of the subscribers.
    audience: Option<Vec<Uuid>>,
}

#[pg_extern(sql = false)]
fn dispatch(
    event: Option<&str>,
    payload: Option<AnyElement>,
    owner: Option<AnyElement>,
    endpoints: Option<Vec<Option<pgrx::Uuid>>>,
) -> Option<pgrx::Uuid> {
    let required = |id| from_sql(error::required(id, "endpoint", "List endpoint ids in endpoints."));
    let audience = endpoints.map(|ids| ids.into_iter().map(required).collect());
    let event = Event::new(event, payload.as_ref(), owner::parse(owner.as_ref()), audience);
    spi::connect(|spi| {
        catalogue::enforce(spi, event.name, &event.payload);
        let recipients = event.recipients(spi);
        if recipients.is_empty() {
            return None;
        }
        // An event that only paused or disabled endpoints would get is stored all the same.
        let enabled: Vec<_> =
            recipients.into_iter().filter_map(|(id, enabled)| enabled.then_some(id)).collect();
        event.enqueue(spi, &enabled, false);
        Some(to_sql(event.id))
    })
}

/// Queues an event for one endpoint, whatever its status, and returns the delivery's id.
#[pg_extern(sql = false)]
fn enqueue_for(
    endpoint: pgrx::Uuid,
    owner: &str,
    event: Option<&str>,
    payload: Option<AnyElement>,
    force: bool,
) -> pgrx::Uuid {
    let endpoint = from_sql(endpoint);
    let event = Event::new(event, payload.as_ref(), owner, Some(vec![endpoint]));
    spi::connect(|spi| {
        catalogue::enforce(spi, event.name, &event.payload);
        to_sql(event.enqueue(spi, &[endpoint], force)[0])
    })
}

impl<'a> Event<'a> {
    fn new(
        name: Option<&'a str>,
        payload: Option<&'a AnyElement>,
        owner: &'a str,
        audience: Option<Vec<Uuid>>,
    ) -> Self {
        Self {
            id: Uuid::now_v7(),
            name: catalogue::parse_event_name(name),
            payload: Payload::check(payload),
            owner,
            audience,
        }
    }

    /// Each endpoint that the event is for, and whether it is enabled.
    fn recipients(&self, spi: &Spi) -> Vec<(Uuid, bool)> {
        let rows = match &self.audience {
            Some(chosen) => spi.run(&CHOSEN, &[spi.arg(self.owner), spi.array(chosen)]),
            None => {
                let patterns = event::patterns_matching(self.name);
                spi.run(
                    &SUBSCRIBERS,
                    &[spi.arg(self.owner), spi.column(&patterns, String::as_str), spi.arg(self.name)],
                )
            }
        };
        let stranger = |id: Uuid| {
            let message = format!("endpoint {id} does not exist for owner {:?}", self.owner);
            Refusal::invalid(message, "Pass the owner that the endpoints belong to.")
        };
        rows.map(|mut row| {
            let id = row.get();
            (id, row.get::<Option<bool>>().ok_or_else(|| stranger(id)).or_raise())
        })
        .collect()
    }

    /// Returns the deliveries' ids.
    fn enqueue(&self, spi: &Spi, endpoints: &[Uuid], force: bool) -> Vec<Uuid> {
        let deliveries: Vec<_> = endpoints.iter().map(|_| Uuid::now_v7()).collect();
        let payload = self.payload.json();
        let args = [
            spi.arg(self.id),
            spi.arg(self.owner),
            spi.arg(self.name),
            spi.arg(payload),
            spi.arg(payload.0.len() as i32),
            spi.array(&deliveries),
            spi.array(endpoints),
            spi.array(self.audience.iter().flatten()),
            spi.arg(force),
        ];
        spi.run(&ENQUEUE, &args);
        workers::wake_at_commit(Duty::Deliver);
        let metrics = metrics::current();
        metrics.events.add(1);
        metrics.queued.add(deliveries.len() as u64);
        deliveries
    }
}

#[pg_extern(sql = false)]
fn new_id() -> pgrx::Uuid {
    to_sql(Uuid::now_v7())
}
