//! The deliveries that are claimed and not yet recorded.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use angarium_core::attempt::Attempt;
use angarium_core::schedule::{Grant, Limits, Offer, Position, Scheduler};
use angarium_http::{ClientOptions, DESCRIPTORS_PER_REQUEST, Job, Report, SendQueue, Sender};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::claim::{Action, Claim, Claimed, Completed};
use super::endpoint_cache::EndpointCache;
use super::hook_calls::Answer;
use crate::host::{Host, Log};
use crate::settings::Settings;

/// How soon to look again at something that was locked, or is waiting for a key.
pub const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A delivery that was claimed ahead goes back to the queue if its endpoint turns this slow.
const MAX_WAIT_FOR_SLOT: Duration = Duration::from_secs(1);

/// What the open transaction has taken from the scheduler, and has to give back if it is rolled back.
#[derive(Default)]
pub struct OpenClaim {
    pub turns: Vec<Uuid>,
    pub grants: Vec<Grant>,
}

pub struct InFlight {
    pub settings: Arc<Settings>,
    pub token: i64,
    pub scheduler: Scheduler,
    pub endpoints: EndpointCache,
    pub open_claim: OpenClaim,
    /// Oldest first.
    pub completed: Vec<Completed>,
    /// What waits for the I/O thread, by endpoint.
    send_queues: FxHashMap<Uuid, Arc<SendQueue<Claim>>>,
    /// Jobs that keep their request slot while the hook worker is asked, by the id of the call.
    awaiting_hooks: FxHashMap<Uuid, Job<Claim>>,
    /// Places in the queue where a locked row was passed over.
    skipped: Vec<(Offer, Position)>,
    next_recheck: Instant,
    started: Instant,
    sender: Sender<Claim>,
    descriptors: usize,
}

impl InFlight {
    pub fn new(host: &impl Host, token: i64, sender: Sender<Claim>, descriptors: usize) -> Self {
        let mut in_flight = Self {
            settings: host.settings(),
            token,
            scheduler: Scheduler::default(),
            endpoints: EndpointCache::default(),
            open_claim: OpenClaim::default(),
            completed: Vec::new(),
            send_queues: FxHashMap::default(),
            awaiting_hooks: FxHashMap::default(),
            skipped: Vec::new(),
            next_recheck: Instant::now(),
            started: Instant::now(),
            sender,
            descriptors,
        };
        in_flight.apply_settings(host);
        in_flight
    }

    pub fn reconfigure(&mut self, host: &impl Host, options: ClientOptions) {
        self.settings = host.settings();
        self.sender.configure(options);
        self.apply_settings(host);
        self.take_back_unsent();
    }

    fn apply_settings(&mut self, host: &impl Host) {
        self.scheduler.set_limits(Limits {
            slots: self.settings.max_concurrency.min(self.descriptors / DESCRIPTORS_PER_REQUEST).max(1),
            bytes: self.settings.max_bytes_in_flight,
            slots_per_endpoint: self.settings.endpoint_concurrency,
        });
        if let Some(Err(why)) = self.settings.ca_file.as_deref().map(angarium_http::read_ca_file) {
            host.log(Log::Warning(why));
        }
    }

    /// Hands claims that have committed to the I/O thread.
    pub fn send(&mut self, claimed: Vec<Claimed>) {
        self.open_claim = OpenClaim::default();
        let (mut new_slots, now) = (Vec::new(), Instant::now());
        for Claimed { mut claim, action, .. } in claimed {
            // The commit may have been slow, which is not the endpoint's doing.
            claim.waiting_since = now;
            let Grant { endpoint, with_slot, .. } = claim.grant;
            match action {
                Action::Send(target, webhook) => {
                    self.send_queue(endpoint).push(Job { claim, target, webhook })
                }
                Action::End(failure) => self.complete(claim, Attempt::not_dialled(failure), Duration::ZERO),
                Action::AskHooks(call, target, webhook) => {
                    self.awaiting_hooks.insert(call, Job { claim, target, webhook });
                    continue;
                }
            }
            new_slots.extend(with_slot.then_some(endpoint));
        }
        // Runners are started last, so that none ends for want of a job that is about to be pushed.
        for endpoint in new_slots {
            self.use_or_free_slot(endpoint);
        }
    }

    /// Sends the jobs whose hooks have answered. An answer for a job that was taken back is dropped.
    pub fn send_answered(&mut self, answers: Vec<Answer>) {
        for Answer { call, headers } in answers {
            let Some(mut job) = self.awaiting_hooks.remove(&call) else { continue };
            let endpoint = job.claim.grant.endpoint;
            match headers {
                Ok(headers) => {
                    job.webhook.hooked = Some(headers.into());
                    job.claim.waiting_since = Instant::now();
                    self.send_queue(endpoint).push(job);
                }
                Err(failure) => {
                    let took = job.claim.waiting_since.elapsed();
                    self.complete(job.claim, Attempt::not_dialled(failure), took);
                }
            }
            self.use_or_free_slot(endpoint);
        }
    }

    /// Takes in what the I/O thread has finished.
    pub fn collect(&mut self) {
        self.scheduler.advance(self.started.elapsed());
        for report in self.sender.collect() {
            match report {
                Report::Attempted(claim, attempt, took) => self.complete(claim, attempt, took),
                Report::Stopped(endpoint) => self.use_or_free_slot(endpoint),
            }
        }
        if Instant::now() >= self.next_recheck {
            self.next_recheck = Instant::now() + RECHECK_INTERVAL;
            self.recheck();
        }
        self.scheduler.close_idle_lanes(|endpoint| {
            self.endpoints.close(endpoint);
            self.send_queues.remove(&endpoint);
        });
    }

    fn recheck(&mut self) {
        let has_waited_too_long = |claim: &Claim| claim.waiting_since.elapsed() > MAX_WAIT_FOR_SLOT;
        for claim in self.send_queues.values().flat_map(|queue| queue.take_back_if(has_waited_too_long)) {
            // The scheduler has to know that the lane is slow, so that it does not claim these again at once.
            self.scheduler.observe_stall(claim.grant.endpoint, MAX_WAIT_FOR_SLOT);
            self.completed.push(Completed::unsent(claim));
        }
        for (offer, position) in self.skipped.drain(..) {
            self.scheduler.notice(offer.endpoint, &offer.owner, position, 1);
        }
    }

    fn send_queue(&mut self, endpoint: Uuid) -> &Arc<SendQueue<Claim>> {
        self.send_queues.entry(endpoint).or_insert_with(|| SendQueue::new(endpoint))
    }

    fn complete(&mut self, claim: Claim, attempt: Attempt, took: Duration) {
        let endpoint = claim.grant.endpoint;
        let has_slowed_down = self.scheduler.observe(endpoint, took, attempt.strain());
        if has_slowed_down {
            self.take_back_queued(endpoint);
        }
        self.completed.push(Completed { claim, attempt: Some(attempt) });
    }

    fn use_or_free_slot(&mut self, endpoint: Uuid) {
        match self.send_queues.get(&endpoint) {
            Some(queue) if !queue.is_empty() => self.sender.start_runner(queue),
            _ => self.scheduler.free_slot(endpoint),
        }
    }

    /// Takes back every delivery that is claimed and whose request has not begun.
    pub fn take_back_unsent(&mut self) {
        self.take_back_awaiting_hooks(|_| true);
        let claims = self.send_queues.values().flat_map(|queue| queue.take_back_if(|_| true));
        self.completed.extend(claims.map(Completed::unsent));
    }

    fn take_back_queued(&mut self, endpoint: Uuid) {
        let claims =
            self.send_queues.get(&endpoint).into_iter().flat_map(|queue| queue.take_back_if(|_| true));
        self.completed.extend(claims.map(Completed::unsent));
    }

    fn take_back_awaiting_hooks(&mut self, is_chosen: impl Fn(&Claim) -> bool) {
        for (_, job) in self.awaiting_hooks.extract_if(|_, job| is_chosen(&job.claim)) {
            self.scheduler.free_slot(job.claim.grant.endpoint);
            self.completed.push(Completed::unsent(job.claim));
        }
    }

    /// Stops what was claimed under the endpoint's old state, and looks at its whole queue again.
    pub fn endpoint_changed(&mut self, endpoint: Uuid, owner: &str) {
        self.scheduler.notice(endpoint, owner, Position::START, 0);
        self.endpoints.forget(endpoint);
        self.take_back_queued(endpoint);
        self.take_back_awaiting_hooks(|claim| claim.grant.endpoint == endpoint);
    }

    /// For a grant that was not used.
    pub fn give_back(&mut self, grant: Grant) {
        if grant.with_slot {
            self.scheduler.free_slot(grant.endpoint);
        }
        self.scheduler.release(grant);
    }

    /// For a row that a user's transaction has locked.
    pub fn look_again_later(&mut self, offer: &Offer, position: Position) {
        self.skipped.push((offer.clone(), Position::before(position.due_at)));
    }

    pub fn undo_open_claim(&mut self) {
        let OpenClaim { turns, grants } = std::mem::take(&mut self.open_claim);
        turns.into_iter().for_each(|endpoint| self.scheduler.end_turn(endpoint, true));
        grants.into_iter().for_each(|grant| self.give_back(grant));
    }

    pub fn awaits_hooks(&self) -> bool {
        !self.awaiting_hooks.is_empty()
    }

    pub fn has_all_results(&self) -> bool {
        self.completed.len() == self.scheduler.claimed()
    }

    /// Whether something has to be looked at again, though nothing will say when.
    pub fn needs_recheck(&self) -> bool {
        let waits_for_slot = self.scheduler.claimed() > self.scheduler.slots();
        waits_for_slot || self.awaits_hooks() || !self.skipped.is_empty() || self.endpoints.awaits_key()
    }

    /// The claimed deliveries whose requests have yet to leave.
    pub fn unsent(&self) -> usize {
        (self.scheduler.claimed() + self.backlog())
            .saturating_sub(self.scheduler.slots() + self.completed.len())
    }

    /// How far the I/O thread is behind.
    pub fn backlog(&self) -> usize {
        self.sender.backlog()
    }

    pub fn wake_socket(&self) -> RawFd {
        self.sender.wake_socket()
    }

    pub fn describe(&self) -> String {
        match self.scheduler.slots() {
            0 if !self.settings.enabled => "paused: angarium.enabled is off".to_owned(),
            0 if self.endpoints.awaits_key() => "waiting for the key file".to_owned(),
            0 => "waiting for deliveries".to_owned(),
            slots => format!("sending: {slots} requests in flight"),
        }
    }
}
