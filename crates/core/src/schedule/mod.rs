//! Which endpoints to claim for next, and how much.
//!
//! Each endpoint with work has a lane. Owners take turns, and within an owner its lanes do.
//! A claimed delivery holds bytes until it is recorded; a request holds one of the worker's slots.

mod budget;
mod lane;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use uuid::Uuid;

use self::budget::Budget;
use self::lane::Lane;
pub use self::lane::Position;
use self::throttle::{Moment, Throttle};
use crate::attempt::Strain;

/// Looking at a lane costs about as much as claiming a few of its rows, so a turn is never smaller.
const MIN_TURN: usize = 16;

/// The most deliveries that are claimed ahead of a free slot, over all lanes.
const MAX_AHEAD: usize = 2048;

/// What a delivery costs in memory beside its payload.
const OVERHEAD_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub slots: usize,
    pub bytes: usize,
    /// For a lane whose own cap is not yet known.
    pub slots_per_endpoint: usize,
}

/// What an endpoint's own options say.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub concurrency: usize,
    pub interval: Option<Duration>,
    /// Whether it may claim deliveries ahead of a free slot.
    pub claims_ahead: bool,
    /// Its deliveries are being canceled, so there is no receiver to spare.
    pub is_off: bool,
}

/// A lane's turn: look at up to `limit` of its deliveries after `after`.
#[derive(Clone, Debug)]
pub struct Offer {
    pub endpoint: Uuid,
    pub owner: Arc<str>,
    pub after: Position,
    pub limit: usize,
}

/// Permission to claim one delivery. It is handed back through [`Scheduler::release`].
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub endpoint: Uuid,
    /// Whether a slot comes with it, which is handed back through [`Scheduler::free_slot`].
    /// Without one, the delivery waits for a slot that its lane already holds.
    pub with_slot: bool,
    bytes: usize,
}

#[derive(Default)]
struct Owner {
    ready: VecDeque<Uuid>,
    lanes: usize,
    slots: usize,
    bytes: usize,
}

#[derive(Default)]
pub struct Scheduler {
    lanes: FxHashMap<Uuid, Lane>,
    owners: HashMap<Arc<str>, Owner>,
    /// The owners with a ready lane, next first.
    turns: VecDeque<Arc<str>>,
    slots: Budget,
    bytes: Budget,
    slots_per_endpoint: usize,
    claimed: usize,
    /// Some lane is waiting for its first slot, so no other may keep its slots busy.
    contended: bool,
    /// Lanes that may have nothing left to do.
    finished: Vec<Uuid>,
    now: Moment,
    /// Lanes that are out of line until their throttle lets them go on.
    resting: BTreeSet<(Moment, Uuid)>,
    /// Endpoints that get no turn until they are resumed.
    suspended: FxHashSet<Uuid>,
    /// The throttles of closed lanes, while they still matter.
    throttles: FxHashMap<Uuid, Throttle>,
}

impl Scheduler {
    pub fn set_limits(&mut self, limits: Limits) {
        self.slots.capacity = limits.slots;
        self.bytes.capacity = limits.bytes;
        self.slots_per_endpoint = limits.slots_per_endpoint;
    }

    /// Sets the clock, and puts the lanes that have rested back in line.
    pub fn advance(&mut self, now: Moment) {
        if now.as_secs() / 60 != self.now.as_secs() / 60 {
            self.throttles.retain(|_, throttle| !throttle.is_spent(now));
        }
        self.now = now;
        while let Some(&(until, endpoint)) = self.resting.first()
            && until <= now
        {
            self.resting.pop_first();
            self.enqueue_if_ready(endpoint);
        }
    }

    pub fn suspend(&mut self, endpoint: Uuid) {
        self.suspended.insert(endpoint);
    }

    pub fn resume(&mut self, endpoint: Uuid) {
        self.suspended.remove(&endpoint);
        self.enqueue_if_ready(endpoint);
    }

    /// The endpoints with requests in flight.
    pub fn busy_endpoints(&self) -> impl Iterator<Item = Uuid> {
        self.lanes.iter().filter(|(_, lane)| lane.slots > 0).map(|(&endpoint, _)| endpoint)
    }

    /// Whether some endpoint has due deliveries that only wait for their turn or for a slot.
    pub fn has_backlog(&self) -> bool {
        !self.turns.is_empty()
    }

    /// How long until a resting lane can go on.
    pub fn next_wake(&self) -> Duration {
        self.resting.first().map_or(Duration::MAX, |(until, _)| until.saturating_sub(self.now))
    }

    /// Learns that an endpoint has about `count` due deliveries after `after`.
    pub fn notice(&mut self, endpoint: Uuid, owner: &str, after: Position, count: usize) {
        let lane = self.lanes.entry(endpoint).or_insert_with(|| {
            let owner: Arc<str> = owner.into();
            self.owners.entry(Arc::clone(&owner)).or_default().lanes += 1;
            Lane::new(owner, self.slots_per_endpoint, self.throttles.remove(&endpoint).unwrap_or_default())
        });
        lane.notice(after, count);
        self.enqueue(endpoint);
    }

    pub fn configure(&mut self, endpoint: Uuid, terms: Terms) {
        let lane = self.lane(endpoint).0;
        (lane.concurrency, lane.claims_ahead) = (terms.concurrency, terms.claims_ahead);
        lane.throttle.interval = terms.interval;
        if terms.is_off {
            lane.throttle = Throttle::default();
        }
    }

    /// Gives out turns for about `batch` deliveries. Each offer is closed with [`Self::end_turn`].
    pub fn plan(&mut self, batch: usize) -> Vec<Offer> {
        let ready: usize =
            self.turns.iter().take(batch / MIN_TURN).map(|owner| self.owners[owner].ready.len()).sum();
        let turn = (batch / ready.max(1)).max(MIN_TURN);
        let spare = self.slots.free() / ready.max(self.turns.len()).max(1);
        let (mut offers, mut passed_over) = (Vec::new(), Vec::new());
        let (mut left, mut slots_left, mut contended) = (batch, self.slots.free(), false);
        while left > 0
            && let Some(endpoint) = self.next_lane()
        {
            if self.rest_if_throttled(endpoint) {
                continue;
            }
            let lane = &self.lanes[&endpoint];
            let wanted = lane.appetite(self.share_of(lane), spare).min(turn);
            // Rows that could get no slot are not worth reading.
            let needs_slots = !lane.is_quick() && !self.may_claim_ahead(lane);
            let limit = if needs_slots { wanted.min(slots_left) } else { wanted };
            if limit == 0 || self.grant_for(endpoint, lane.next_size).is_none() {
                contended |= lane.slots == 0;
                passed_over.push(endpoint);
                continue;
            }
            left = left.saturating_sub(limit);
            slots_left -= if needs_slots { limit } else { 0 };
            offers.push(Offer { endpoint, owner: Arc::clone(&lane.owner), after: lane.after, limit });
        }
        self.contended = contended;
        // They keep their place, or a lane could be unlucky at each of its turns.
        passed_over.into_iter().rev().for_each(|endpoint| self.put_first(endpoint));
        offers
    }

    /// Asks to claim the next delivery of a lane whose turn it is. A canceled one makes no request.
    pub fn admit(
        &mut self,
        endpoint: Uuid,
        position: Position,
        payload_bytes: usize,
        makes_request: bool,
    ) -> Option<Grant> {
        let (grant, now) = (self.grant_for(endpoint, payload_bytes), self.now);
        let (lane, owner) = self.lane(endpoint);
        let Some(grant) = grant.filter(|_| !makes_request || lane.ready_at() <= now) else {
            lane.next_size = payload_bytes;
            return None;
        };
        let slots = usize::from(grant.with_slot);
        lane.admit(position, slots, grant.bytes);
        if makes_request {
            lane.throttle.start(now);
        }
        owner.slots += slots;
        owner.bytes += grant.bytes;
        self.slots.used += slots;
        self.bytes.used += grant.bytes;
        self.claimed += 1;
        Some(grant)
    }

    /// Goes past a delivery without claiming it.
    pub fn pass(&mut self, endpoint: Uuid, position: Position) {
        self.lane(endpoint).0.pass(position);
    }

    /// `more` says whether the lane may hold due deliveries beyond those admitted.
    pub fn end_turn(&mut self, endpoint: Uuid, more: bool) {
        let lane = self.lane(endpoint).0;
        let was_served = lane.end_turn(more);
        match (more, was_served) {
            (false, _) => self.finished.push(endpoint),
            (true, true) => self.enqueue(endpoint),
            (true, false) => self.put_first(endpoint),
        }
    }

    pub fn free_slot(&mut self, endpoint: Uuid) {
        let (lane, owner) = self.lane(endpoint);
        lane.slots -= 1;
        owner.slots -= 1;
        self.slots.used -= 1;
        self.finished.push(endpoint);
    }

    /// Takes note of one request, which kept its slot for `took`. Returns whether it opened the breaker.
    pub fn observe(&mut self, endpoint: Uuid, took: Duration, strain: Strain) -> bool {
        let now = self.now;
        let lane = self.lane(endpoint).0;
        let was_ready_at = lane.ready_at();
        lane.observe(took);
        let opened = lane.throttle.observe(strain, lane.concurrency, now);
        if lane.ready && lane.ready_at() < was_ready_at {
            self.enqueue(endpoint);
        }
        opened
    }

    /// Takes note that a delivery has waited in vain for its endpoint's requests to end.
    pub fn observe_stall(&mut self, endpoint: Uuid, waited: Duration) {
        self.lane(endpoint).0.observe(waited);
    }

    pub fn release(&mut self, grant: Grant) {
        let (lane, owner) = self.lane(grant.endpoint);
        lane.claimed -= 1;
        lane.bytes -= grant.bytes;
        owner.bytes -= grant.bytes;
        self.bytes.used -= grant.bytes;
        self.claimed -= 1;
        self.finished.push(grant.endpoint);
    }

    /// Forgets the lanes with nothing queued or in flight, and tells `closed` of each.
    pub fn close_idle_lanes(&mut self, mut closed: impl FnMut(Uuid)) {
        while let Some(endpoint) = self.finished.pop() {
            if !self.lanes.get(&endpoint).is_some_and(Lane::is_idle) {
                continue;
            }
            let (lane, owner) = self.lane(endpoint);
            let name = Arc::clone(&lane.owner);
            owner.lanes -= 1;
            if owner.lanes == 0 {
                self.owners.remove(&name);
            }
            let kept = self.lanes.remove(&endpoint).filter(|lane| !lane.throttle.is_spent(self.now));
            self.throttles.extend(kept.map(|lane| (endpoint, lane.throttle)));
            closed(endpoint);
        }
    }

    /// Whether a plan would offer anything, or send a lane to rest.
    pub fn can_claim(&self) -> bool {
        let mut ready = self.turns.iter().flat_map(|owner| &self.owners[owner].ready);
        ready.any(|&endpoint| self.grant_for(endpoint, self.lanes[&endpoint].next_size).is_some())
    }

    /// Deliveries that are claimed and not yet recorded.
    pub fn claimed(&self) -> usize {
        self.claimed
    }

    /// Requests in flight.
    pub fn slots(&self) -> usize {
        self.slots.used
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    fn grant_for(&self, endpoint: Uuid, payload_bytes: usize) -> Option<Grant> {
        let lane = &self.lanes[&endpoint];
        let owner = &self.owners[&lane.owner];
        // Capped, so that a payload near or above the whole budget still gets its turn.
        let bytes = (payload_bytes + OVERHEAD_BYTES).min(self.bytes.capacity / 3);
        // As much again stays free, so large payloads never take the last room from small ones.
        if !self.bytes.allows(2 * bytes, lane.standing(lane.bytes), owner.bytes) {
            return None;
        }
        let with_slot =
            lane.slots < lane.cap() && self.slots.allows(1, lane.standing(lane.slots), owner.slots);
        (with_slot || self.may_claim_ahead(lane)).then_some(Grant { endpoint, with_slot, bytes })
    }

    fn may_claim_ahead(&self, lane: &Lane) -> bool {
        !self.contended
            && lane.may_claim_ahead(self.share_of(lane))
            && self.claimed < self.slots.used + MAX_AHEAD
    }

    /// Its slots, if all were dealt evenly to the owners and then to their lanes.
    fn share_of(&self, lane: &Lane) -> usize {
        self.slots.capacity.div_ceil(self.owners.len() * self.owners[&lane.owner].lanes)
    }

    fn lane(&mut self, endpoint: Uuid) -> (&mut Lane, &mut Owner) {
        let lane = self.lanes.get_mut(&endpoint).expect("a lane outlives its offers and grants");
        let owner = self.owners.get_mut(&lane.owner).expect("an owner outlives its lanes");
        (lane, owner)
    }

    fn next_lane(&mut self) -> Option<Uuid> {
        let name = self.turns.pop_front()?;
        let owner = self.owners.get_mut(&name)?;
        let endpoint = owner.ready.pop_front()?;
        if !owner.ready.is_empty() {
            self.turns.push_back(name);
        }
        self.lane(endpoint).0.queued = false;
        Some(endpoint)
    }

    fn rest_if_throttled(&mut self, endpoint: Uuid) -> bool {
        if self.suspended.contains(&endpoint) {
            return true;
        }
        let until = self.lanes[&endpoint].ready_at();
        if until > self.now {
            self.resting.insert((until, endpoint));
        }
        until > self.now
    }

    fn enqueue(&mut self, endpoint: Uuid) {
        self.queue_with(endpoint, VecDeque::push_back, VecDeque::push_back);
    }

    fn enqueue_if_ready(&mut self, endpoint: Uuid) {
        if self.lanes.get(&endpoint).is_some_and(|lane| lane.ready) {
            self.enqueue(endpoint);
        }
    }

    fn put_first(&mut self, endpoint: Uuid) {
        self.queue_with(endpoint, VecDeque::push_front, VecDeque::push_front);
    }

    fn queue_with(
        &mut self,
        endpoint: Uuid,
        place_lane: fn(&mut VecDeque<Uuid>, Uuid),
        place_owner: fn(&mut VecDeque<Arc<str>>, Arc<str>),
    ) {
        if self.rest_if_throttled(endpoint) {
            return;
        }
        let (lane, owner) = self.lane(endpoint);
        if std::mem::replace(&mut lane.queued, true) {
            return;
        }
        place_lane(&mut owner.ready, endpoint);
        if owner.ready.len() == 1 {
            let name = Arc::clone(&lane.owner);
            place_owner(&mut self.turns, name);
        }
    }
}
