//! Claiming: look at the head of each lane whose turn it is, ask the scheduler, and mark what it admits.

use std::sync::Arc;
use std::time::Instant;

use angarium_core::attempt::Failure;
use angarium_core::envelope::Message;
use angarium_core::error::Result;
use angarium_core::schedule::{Grant, Offer, Position};
use angarium_http::request::Webhook;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use uuid::Uuid;

use super::claim::{Action, Claim, Claimed};
use super::in_flight::InFlight;
use super::{hook_calls, ordering};
use crate::database::{Row, RowId, Transaction, array};
use crate::endpoints::{Endpoint, Status};
use crate::time::Time;
use crate::{args, queries};

queries!("claiming.sql": PEEK, CLAIM);

/// Large enough to spread a commit's cost, and small enough to keep the I/O thread fed meanwhile.
const BATCH: usize = 1024;

/// A delivery at the head of its lane.
#[derive(Deserialize)]
struct Head {
    /// The number of its offer, from 1.
    lane: usize,
    row_id: RowId,
    due_at: Time,
    id: Uuid,
    payload_bytes: usize,
    canceled: bool,
    forced: bool,
    was_cut_off: bool,
    /// An earlier one with its ordering key has not ended.
    is_behind: bool,
}

impl Head {
    fn position(&self) -> Position {
        Position { due_at: self.due_at.0, id: self.id }
    }
}

/// The event's columns are NULL if it has been deleted.
#[derive(Deserialize)]
struct ClaimedRow<'r> {
    id: Uuid,
    canceled: bool,
    forced: bool,
    event: Option<&'r str>,
    created_at: Option<Time>,
    payload: Option<&'r str>,
}

#[derive(Default)]
struct Admission<'a> {
    admitted: Vec<(&'a Offer, Head, Grant)>,
    /// These have to wait for an earlier one with their ordering key.
    behind: Vec<(&'a Offer, Head)>,
}

/// `may_resend` says whether an endpoint's delivery that was cut off may be claimed now.
pub fn claim(
    tx: &impl Transaction,
    in_flight: &mut InFlight,
    now: Time,
    may_resend: impl FnMut(Uuid) -> bool,
) -> Result<Vec<Claimed>> {
    let offers = in_flight.scheduler.plan(BATCH.saturating_sub(in_flight.backlog()).max(BATCH / 16));
    if offers.is_empty() {
        return Ok(Vec::new());
    }
    in_flight.open_claim.turns = offers.iter().map(|offer| offer.endpoint).collect();
    in_flight.endpoints.load(tx, offers.iter().map(|offer| offer.endpoint))?;
    let heads = peek(tx, in_flight, &offers, now)?;
    let Admission { admitted, behind } = admit(in_flight, &offers, heads, may_resend);

    if !behind.is_empty() {
        let parked = ordering::park(tx, behind.iter().map(|(_, head)| head.row_id))?;
        for (offer, head) in behind.iter().filter(|(_, head)| !parked.contains(&head.id)) {
            in_flight.look_again_later(offer, head.position());
        }
    }
    if admitted.is_empty() { Ok(Vec::new()) } else { mark_claimed(tx, in_flight, admitted) }
}

fn peek(tx: &impl Transaction, in_flight: &InFlight, offers: &[Offer], now: Time) -> Result<Vec<Head>> {
    let args = args![
        array(offers.iter().map(|offer| offer.endpoint)),
        array(offers.iter().map(|offer| Time(offer.after.due_at))),
        array(offers.iter().map(|offer| offer.after.id)),
        array(offers.iter().map(|offer| latest_due_time(in_flight.endpoints.get(offer.endpoint), now))),
        array(offers.iter().map(|offer| offer.limit as i32)),
    ];
    PEEK.rows(tx, args)
}

/// How far into an endpoint's queue to claim, if at all.
fn latest_due_time(endpoint: &Endpoint, now: Time) -> Option<Time> {
    match endpoint.status {
        _ if endpoint.missing_key().is_some() => None,
        Status::Enabled => Some(now),
        // Forced and canceled deliveries are due at the earliest time, and only they leave its queue.
        Status::Paused => Some(Time::EARLIEST),
        // All of its queue is to be canceled, also what is not due yet.
        Status::Unverified | Status::Disabled | Status::Gone | Status::Deleted => Some(Time::LATEST),
    }
}

fn admit<'a>(
    in_flight: &mut InFlight,
    offers: &'a [Offer],
    heads: Vec<Head>,
    mut may_resend: impl FnMut(Uuid) -> bool,
) -> Admission<'a> {
    let InFlight { scheduler, endpoints, open_claim, .. } = in_flight;
    let (mut heads, mut admission) = (heads.into_iter().peekable(), Admission::default());
    for (lane, offer) in (1..).zip(offers) {
        let terms = endpoints.get(offer.endpoint).terms;
        scheduler.configure(offer.endpoint, terms);
        // Once one is refused, so are those after it, or the lane's position would pass it by.
        let (mut found, mut is_refused) = (0, false);
        while let Some(head) = heads.next_if(|head| head.lane == lane) {
            found += 1;
            let makes_request = !head.canceled && (head.forced || !terms.is_off);
            if is_refused {
                continue;
            } else if makes_request && head.is_behind {
                scheduler.pass(offer.endpoint, head.position());
                admission.behind.push((offer, head));
            } else if makes_request && head.was_cut_off && !may_resend(offer.endpoint) {
                scheduler.suspend(offer.endpoint);
                is_refused = true;
            } else if let Some(grant) =
                scheduler.admit(offer.endpoint, head.position(), head.payload_bytes, makes_request)
            {
                admission.admitted.push((offer, head, grant));
            } else {
                is_refused = true;
            }
        }
        scheduler.end_turn(offer.endpoint, is_refused || found == offer.limit);
    }
    open_claim.turns.clear();
    open_claim.grants = admission.admitted.iter().map(|&(_, _, grant)| grant).collect();
    admission
}

fn mark_claimed(
    tx: &impl Transaction,
    in_flight: &mut InFlight,
    admitted: Vec<(&Offer, Head, Grant)>,
) -> Result<Vec<Claimed>> {
    // The rows come back in any order, and the requests have to leave in that of the queue.
    let index_of: FxHashMap<Uuid, usize> =
        admitted.iter().enumerate().map(|(index, (_, head, _))| (head.id, index)).collect();
    let mut actions: Vec<Option<Action>> = admitted.iter().map(|_| None).collect();
    tx.run(&CLAIM, args![array(admitted.iter().map(|(_, head, _)| head.row_id)), in_flight.token], |row| {
        let claimed_row: ClaimedRow<'_> = row.read()?;
        let index = index_of[&claimed_row.id];
        actions[index] = Some(decide(&claimed_row, in_flight.endpoints.get(admitted[index].0.endpoint)));
        Ok(())
    })?;

    let (mut claimed, now) = (Vec::with_capacity(admitted.len()), Instant::now());
    for ((offer, head, grant), action) in admitted.into_iter().zip(actions) {
        // A user's transaction has the row locked, or has changed it.
        let Some(action) = action else {
            in_flight.look_again_later(offer, head.position());
            in_flight.give_back(grant);
            continue;
        };
        let endpoint = in_flight.endpoints.get(offer.endpoint);
        let claim = Claim {
            delivery: head.id,
            owner: Arc::clone(&offer.owner),
            grant,
            retry: Arc::clone(&endpoint.retry),
            target: endpoint.target.as_ref().ok().cloned(),
            waiting_since: now,
        };
        claimed.push(Claimed { claim, action, was_cut_off: head.was_cut_off });
    }
    in_flight.open_claim.grants = claimed.iter().map(|claimed| claimed.claim.grant).collect();
    hook_calls::add(tx, &claimed, in_flight.token)?;
    Ok(claimed)
}

fn decide(claimed_row: &ClaimedRow<'_>, endpoint: &Endpoint) -> Action {
    let cancel = |why: &str| Action::End(Failure::Canceled(format!("canceled: {why}")));
    let takes_it =
        endpoint.status == Status::Enabled || claimed_row.forced && endpoint.status != Status::Deleted;
    if claimed_row.canceled {
        return cancel("on request");
    } else if !takes_it {
        return cancel(&format!("the endpoint is {}", endpoint.status));
    }
    let target = match &endpoint.target {
        Ok(target) => Arc::clone(target),
        Err(why) => return Action::End(Failure::Blocked(why.to_string())),
    };
    let ClaimedRow { id, event: Some(event), created_at: Some(created_at), payload: Some(payload), .. } =
        *claimed_row
    else {
        return cancel("its event was deleted");
    };
    let message = Message { id, event, created_at: created_at.into(), payload: payload.as_bytes() };
    let webhook = Webhook { id, body: endpoint.envelope.wrap(&message).into(), hooked: None };
    if endpoint.has_hooks {
        Action::AskHooks(Uuid::now_v7(), target, webhook)
    } else {
        Action::Send(target, webhook)
    }
}
