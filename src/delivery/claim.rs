//! Claiming: look at the head of each offered lane, ask the scheduler, and mark what it admits.

use std::sync::Arc;
use std::time::Instant;

use angarium_core::attempt::Failure;
use angarium_core::envelope::Message;
use angarium_core::refusal::Kind;
use angarium_core::schedule::{Grant, Offer, Position};
use angarium_http::request::{Target, Webhook};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::flight::{Claimed, Flight, Ticket};
use super::{hooks, order};
use crate::endpoints::{Endpoint, Status};
use crate::pg::datum::{JsonText, Tid, Time};
use crate::pg::spi::{Row, Spi, statement};

statement!(PEEK = "peek.sql");
statement!(LEASE = "lease.sql");

/// Large enough to spread a commit's cost, small enough to keep the I/O thread fed meanwhile.
const BATCH: usize = 1024;

/// A delivery at the head of its lane.
struct Head {
    lane: i64,
    row: Tid,
    position: Position,
    payload_bytes: i32,
    canceled: bool,
    forced: bool,
    was_cut_off: bool,
    /// An earlier one with its ordering key has not ended.
    is_behind: bool,
}

struct Admitted<'a> {
    offer: &'a Offer,
    row: Tid,
    position: Position,
    grant: Grant,
    was_cut_off: bool,
}

pub fn claim(spi: &Spi, flight: &mut Flight, now: Time) -> Vec<Claimed> {
    let offers = flight.scheduler.plan(BATCH.saturating_sub(flight.backlog()).max(BATCH / 16));
    if offers.is_empty() {
        return Vec::new();
    }
    flight.open_claim.turns = offers.iter().map(|offer| offer.endpoint).collect();
    flight.directory.load(spi, &offers, &flight.settings);
    let (admitted, behind) = admit(spi, flight, &offers, now);
    if !behind.is_empty() {
        let parked = order::park(spi, behind.iter().map(|(_, head)| head.row));
        for (offer, head) in behind.iter().filter(|(_, head)| !parked.contains(&head.position.id)) {
            flight.retry_later(offer, head.position);
        }
    }
    if admitted.is_empty() { Vec::new() } else { lease(spi, flight, admitted) }
}

/// How far into an endpoint's queue to claim. Forced and canceled deliveries are due at the
/// earliest time, so a paused endpoint gives up just those.
fn horizon(endpoint: &Endpoint, now: Time) -> Option<Time> {
    match endpoint.status {
        _ if endpoint.target.as_ref().is_err_and(|why| why.kind == Kind::Unavailable) => None,
        Status::Enabled => Some(now),
        Status::Paused => Some(Time::EARLIEST),
        Status::Unverified | Status::Disabled | Status::Gone | Status::Deleted => Some(Time::LATEST),
    }
}

/// Returns what may be claimed, and what has to wait in its line.
fn admit<'a>(
    spi: &Spi,
    flight: &mut Flight,
    offers: &'a [Offer],
    now: Time,
) -> (Vec<Admitted<'a>>, Vec<(&'a Offer, Head)>) {
    let Flight { scheduler, directory, departure, open_claim, .. } = flight;
    let args = [
        spi.column(offers, |offer| offer.endpoint),
        spi.column(offers, |offer| Time(offer.after.due_at)),
        spi.column(offers, |offer| offer.after.id),
        spi.column(offers, |offer| horizon(directory.get(offer.endpoint), now)),
        spi.column(offers, |offer| offer.limit as i32),
    ];
    let read = |mut row: Row<'_>| Head {
        lane: row.get(),
        row: row.get(),
        position: Position { due_at: row.get::<Time>().0, id: row.get() },
        payload_bytes: row.get(),
        canceled: row.get(),
        forced: row.get(),
        was_cut_off: row.get(),
        is_behind: row.get(),
    };
    let mut heads = spi.run(&PEEK, &args).map(read).peekable();

    open_claim.turns.clear();
    let (mut admitted, mut behind) = (Vec::new(), Vec::new());
    for (number, offer) in (1..).zip(offers) {
        let terms = directory.get(offer.endpoint).terms;
        scheduler.configure(offer.endpoint, terms);
        let (mut found, mut refused) = (0, false);
        while let Some(head) = heads.next_if(|head| head.lane == number) {
            found += 1;
            let Head { row, position, payload_bytes, was_cut_off, .. } = head;
            let makes_request = !head.canceled && (head.forced || !terms.is_off);
            if refused {
                continue;
            } else if head.is_behind && makes_request {
                scheduler.pass(offer.endpoint, position);
                behind.push((offer, head));
                continue;
            } else if was_cut_off && makes_request && !departure.may_repeat(scheduler, offer.endpoint) {
                refused = true;
                continue;
            }
            match scheduler.admit(offer.endpoint, position, payload_bytes as usize, makes_request) {
                Some(grant) => admitted.push(Admitted { offer, row, position, grant, was_cut_off }),
                None => refused = true,
            }
        }
        scheduler.end_turn(offer.endpoint, refused || found == offer.limit);
    }
    open_claim.grants = admitted.iter().map(|admitted| admitted.grant).collect();
    (admitted, behind)
}

fn lease(spi: &Spi, flight: &mut Flight, admitted: Vec<Admitted<'_>>) -> Vec<Claimed> {
    let args = [spi.array(admitted.iter().map(|admitted| admitted.row)), spi.arg(flight.token)];
    let mut leased: FxHashMap<Uuid, Row<'_>> =
        spi.run(&LEASE, &args).map(|mut row| (row.get(), row)).collect();

    let (mut claimed, mut missed) = (Vec::with_capacity(admitted.len()), Vec::new());
    let started = Instant::now();
    for admitted in admitted {
        let Admitted { offer, position: Position { id, .. }, grant, was_cut_off, .. } = admitted;
        let Some(row) = leased.remove(&id) else {
            missed.push(admitted);
            continue;
        };
        let endpoint = flight.directory.get(offer.endpoint);
        let ticket = Ticket {
            delivery: id,
            owner: Arc::clone(&offer.owner),
            grant,
            retry: Arc::clone(&endpoint.retry),
            target: endpoint.target.as_ref().ok().cloned(),
            waiting_since: started,
        };
        let request = request(id, endpoint, row);
        let call = (endpoint.has_hooks && request.is_ok()).then(Uuid::now_v7);
        claimed.push(Claimed { ticket, request, call, was_cut_off });
    }

    flight.open_claim.grants = claimed.iter().map(|claimed| claimed.ticket.grant).collect();
    for Admitted { offer, position, grant, .. } in missed {
        flight.retry_later(offer, position);
        flight.refund(grant);
    }
    hooks::ask(spi, &claimed, flight.token);
    claimed
}

fn request(id: Uuid, endpoint: &Endpoint, mut row: Row<'_>) -> Result<(Arc<Target>, Webhook), Failure> {
    let cancel = |why: &str| Failure::Canceled(format!("canceled: {why}"));
    let (canceled, forced): (bool, bool) = (row.get(), row.get());
    match endpoint.status {
        _ if canceled => return Err(cancel("on request")),
        Status::Enabled => {}
        status if status == Status::Deleted || !forced => {
            return Err(cancel(&format!("the endpoint is {status}")));
        }
        _ => {}
    }
    let target = endpoint.target.as_ref().map_err(|why| Failure::Blocked(why.to_string()))?;
    let event = row.get::<Option<&str>>().ok_or_else(|| cancel("its event was deleted"))?;
    let (created_at, payload): (Time, JsonText<'_>) = (row.get(), row.get());
    let body =
        endpoint.envelope.wrap(&Message { id, event, created_at: created_at.into(), payload: &payload });
    Ok((Arc::clone(target), Webhook { id, body: body.into(), hooked: None }))
}
