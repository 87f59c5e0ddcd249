//! The deliveries that are claimed and not yet recorded.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use angarium_core::attempt::{Attempt, Failure};
use angarium_core::retry::RetryPolicy;
use angarium_core::schedule::{Grant, Limits, Offer, Position, Scheduler};
use angarium_http::request::{Target, Webhook};
use angarium_http::{self as send, DESCRIPTORS_PER_REQUEST, Job, Report, Sender};
use pgrx::PgLogLevel;
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::RECHECK_INTERVAL;
use super::departure::Departure;
use super::directory::Directory;
use super::hooks::Answer;
use super::observe::Observation;
use super::record::Recorded;
use super::tally::Tallies;
use crate::pg::datum::Time;
use crate::pg::{error, process};
use crate::settings::Settings;

/// A delivery that was claimed ahead goes back to the queue if its endpoint turns this slow.
const MAX_WAIT_FOR_SLOT: Duration = Duration::from_secs(1);

/// What the worker has to remember about a claimed delivery.
pub struct Ticket {
    pub delivery: Uuid,
    pub owner: Arc<str>,
    pub grant: Grant,
    pub retry: Arc<RetryPolicy>,
    /// The endpoint as it was at the claim, if it can be sent to.
    pub target: Option<Arc<Target>>,
    /// When it began to wait, for its hook or for a slot.
    pub waiting_since: Instant,
}

pub struct Claimed {
    pub ticket: Ticket,
    /// What to send, or why the delivery ends without a request.
    pub request: Result<(Arc<Target>, Webhook), Failure>,
    /// The hook call that the request has to wait for.
    pub call: Option<Uuid>,
    pub was_cut_off: bool,
}

pub struct Landed {
    pub ticket: Ticket,
    /// None if the delivery was taken back before it was sent.
    pub attempt: Option<Attempt>,
}

impl Landed {
    fn unsent(ticket: Ticket) -> Self {
        Self { ticket, attempt: None }
    }
}

/// What a claim has taken from the scheduler, which has to be given back if it is rolled back.
#[derive(Default)]
pub struct OpenClaim {
    pub turns: Vec<Uuid>,
    pub grants: Vec<Grant>,
}

pub struct Flight {
    pub settings: Settings,
    /// Marks this process's claims. No other worker has had the same.
    pub token: i64,
    pub scheduler: Scheduler,
    pub directory: Directory,
    pub departure: Departure,
    pub open_claim: OpenClaim,
    /// Jobs that hold a slot while the hook worker is asked, by the id of the call.
    hooked: FxHashMap<Uuid, Job<Ticket>>,
    /// Results that are not recorded yet, oldest first.
    pub landed: Vec<Landed>,
    /// How many at the front of `landed` were tried and found locked.
    pub held_up: usize,
    /// Effects on endpoints whose rows were locked.
    pub tallies: Tallies,
    /// Places in the queue where a locked row was passed over.
    skipped: Vec<(Offer, Position)>,
    next_tidy: Instant,
    started: Instant,
    sender: Sender<Ticket>,
    descriptors: usize,
}

impl Flight {
    pub fn start(settings: Settings, departure: Departure) -> Self {
        let started = process::reserve_descriptors().and_then(|descriptors| {
            let spawn = || Sender::spawn(settings.client.clone(), descriptors);
            Ok((process::with_signals_blocked(spawn)?, descriptors))
        });
        let (sender, descriptors) =
            started.unwrap_or_else(|error| pgrx::error!("angarium could not start its I/O thread: {error}"));
        let mut flight = Self {
            settings,
            token: Time::now().0 ^ i64::from(process::id()) << 52,
            scheduler: Scheduler::default(),
            directory: Directory::default(),
            departure,
            open_claim: OpenClaim::default(),
            hooked: FxHashMap::default(),
            landed: Vec::new(),
            held_up: 0,
            tallies: Tallies::default(),
            skipped: Vec::new(),
            next_tidy: Instant::now(),
            started: Instant::now(),
            sender,
            descriptors,
        };
        flight.apply_settings();
        flight
    }

    pub fn reload(&mut self, settings: Settings) {
        self.settings = settings;
        self.sender.configure(self.settings.client.clone());
        self.apply_settings();
        self.recall(|_| true);
    }

    fn apply_settings(&mut self) {
        self.scheduler.set_limits(Limits {
            slots: self.settings.max_concurrency.min(self.descriptors / DESCRIPTORS_PER_REQUEST).max(1),
            bytes: self.settings.max_bytes_in_flight,
            slots_per_endpoint: self.settings.endpoint_concurrency,
        });
        if let Some(Err(why)) = self.settings.client.ca_file.as_deref().map(send::read_ca_file) {
            error::log(PgLogLevel::WARNING, why);
        }
    }

    /// Hands a committed claim to the I/O thread.
    pub fn send(&mut self, claimed: Vec<Claimed>) {
        self.open_claim = OpenClaim::default();
        let mut runners = Vec::new();
        let now = Instant::now();
        for Claimed { mut ticket, request, call, was_cut_off } in claimed {
            if was_cut_off {
                self.departure.begin_repeat(ticket.delivery);
            }
            // The commit may have been slow, which is not the endpoint's doing.
            ticket.waiting_since = now;
            let Grant { endpoint, with_slot, .. } = ticket.grant;
            match (request, call) {
                (Ok((target, webhook)), Some(call)) => {
                    self.hooked.insert(call, Job { claim: ticket, target, webhook });
                    continue;
                }
                (Ok((target, webhook)), None) => {
                    self.directory.outbox(endpoint).push(Job { claim: ticket, target, webhook })
                }
                (Err(failure), _) => self.land(ticket, Attempt::not_dialled(failure), Duration::ZERO),
            }
            runners.extend(with_slot.then_some(endpoint));
        }
        // Started last, so that no runner ends for want of a job that is about to be pushed.
        for endpoint in runners {
            self.use_or_free_slot(endpoint);
        }
    }

    /// Sends the jobs whose hooks have answered. An answer to a job that was taken back is dropped.
    pub fn resume(&mut self, answers: Vec<Answer>) {
        for Answer { call, headers } in answers {
            let Some(mut job) = self.hooked.remove(&call) else { continue };
            let endpoint = job.claim.grant.endpoint;
            match headers {
                Ok(headers) => {
                    job.webhook.hooked = Some(headers.into());
                    job.claim.waiting_since = Instant::now();
                    self.directory.outbox(endpoint).push(job);
                }
                Err(failure) => {
                    let took = job.claim.waiting_since.elapsed();
                    self.land(job.claim, Attempt::not_dialled(failure), took);
                }
            }
            self.use_or_free_slot(endpoint);
        }
    }

    pub fn awaits_hooks(&self) -> bool {
        !self.hooked.is_empty()
    }

    /// Takes in what the I/O thread has finished.
    pub fn collect(&mut self) {
        self.scheduler.advance(self.started.elapsed());
        for report in self.sender.collect() {
            match report {
                Report::Attempted(ticket, attempt, took) => self.land(ticket, attempt, took),
                Report::Stopped(endpoint) => self.use_or_free_slot(endpoint),
            }
        }
        if Instant::now() >= self.next_tidy {
            self.next_tidy = Instant::now() + RECHECK_INTERVAL;
            let earlier = self.landed.len();
            self.recall_waiting(|ticket| ticket.waiting_since.elapsed() > MAX_WAIT_FOR_SLOT);
            // Or the same rows would be claimed again at once.
            for Landed { ticket, .. } in &self.landed[earlier..] {
                self.scheduler.observe_stall(ticket.grant.endpoint, MAX_WAIT_FOR_SLOT);
            }
            for (offer, position) in self.skipped.drain(..) {
                self.scheduler.notice(offer.endpoint, &offer.owner, position, 1);
            }
        }
        self.scheduler.close_idle_lanes(|endpoint| self.directory.close(endpoint));
    }

    fn land(&mut self, ticket: Ticket, attempt: Attempt, took: Duration) {
        let endpoint = ticket.grant.endpoint;
        if self.scheduler.observe(endpoint, took, attempt.strain()) {
            self.recall_outbox(endpoint);
        }
        self.landed.push(Landed { ticket, attempt: Some(attempt) });
    }

    fn use_or_free_slot(&mut self, endpoint: Uuid) {
        match self.directory.outbox(endpoint) {
            outbox if outbox.is_empty() => self.scheduler.free_slot(endpoint),
            outbox => self.sender.start_runner(outbox),
        }
    }

    /// Takes back the deliveries that are claimed but not sent, from the endpoints chosen.
    pub fn recall(&mut self, chosen: impl Fn(&Ticket) -> bool) {
        self.recall_hooked(&chosen);
        self.recall_waiting(chosen);
    }

    fn recall_waiting(&mut self, chosen: impl Fn(&Ticket) -> bool) {
        let tickets = self.directory.outboxes().flat_map(|outbox| outbox.take_back_if(&chosen));
        self.landed.extend(tickets.map(Landed::unsent));
    }

    fn recall_outbox(&mut self, endpoint: Uuid) {
        let tickets = self.directory.outbox(endpoint).take_back_if(|_| true);
        self.landed.extend(tickets.into_iter().map(Landed::unsent));
    }

    fn recall_hooked(&mut self, chosen: impl Fn(&Ticket) -> bool) {
        for (_, job) in self.hooked.extract_if(|_, job| chosen(&job.claim)) {
            self.scheduler.free_slot(job.claim.grant.endpoint);
            self.landed.push(Landed::unsent(job.claim));
        }
    }

    /// Stops what was claimed under the endpoint's old state, and looks at its whole queue again.
    pub fn endpoint_changed(&mut self, endpoint: Uuid, owner: &str) {
        self.scheduler.notice(endpoint, owner, Position::START, 0);
        self.directory.forget(endpoint);
        self.recall_outbox(endpoint);
        self.recall_hooked(|ticket| ticket.grant.endpoint == endpoint);
    }

    /// Gives back a grant that was not used.
    pub fn refund(&mut self, grant: Grant) {
        if grant.with_slot {
            self.scheduler.free_slot(grant.endpoint);
        }
        self.scheduler.release(grant);
    }

    /// Comes back to a row that a user's transaction has locked.
    pub fn retry_later(&mut self, offer: &Offer, position: Position) {
        self.skipped.push((offer.clone(), Position::before(position.due_at)));
    }

    pub fn abandon_claim(&mut self) {
        let OpenClaim { turns, grants } = std::mem::take(&mut self.open_claim);
        turns.into_iter().for_each(|endpoint| self.scheduler.end_turn(endpoint, true));
        grants.into_iter().for_each(|grant| self.refund(grant));
    }

    /// Lets go of the results that a committed round has recorded.
    pub fn settle(&mut self, recorded: Option<Recorded>) {
        let Some(Recorded { tried, held_up, tallies, observations, .. }) = recorded else { return };
        observations.into_iter().for_each(Observation::publish);
        (self.held_up, self.tallies) = (held_up.len(), tallies);
        for landed in self.landed.extract_if(..tried, |landed| !held_up.contains(&landed.ticket.delivery)) {
            self.scheduler.release(landed.ticket.grant);
            self.departure.end_claim(landed.ticket.delivery);
        }
    }

    /// Whether there are results that no round has tried to record.
    pub fn has_news(&self) -> bool {
        self.landed.len() > self.held_up
    }

    pub fn has_all_results(&self) -> bool {
        self.landed.len() == self.scheduler.claimed()
    }

    /// Whether something has to be looked at again, though no event will say when.
    pub fn has_loose_ends(&self) -> bool {
        let waits_for_slot = self.scheduler.claimed() > self.scheduler.slots();
        waits_for_slot
            || self.awaits_hooks()
            || !self.skipped.is_empty()
            || !self.tallies.is_empty()
            || self.directory.awaits_key()
    }

    pub fn unsent(&self) -> usize {
        (self.scheduler.claimed() + self.backlog()).saturating_sub(self.scheduler.slots() + self.landed.len())
    }

    pub fn backlog(&self) -> usize {
        self.sender.backlog()
    }

    pub fn doorbell(&self) -> RawFd {
        self.sender.wake_socket()
    }

    /// The worker's state, for `pg_stat_activity`.
    pub fn describe(&self) -> String {
        match self.scheduler.slots() {
            0 if !self.settings.enabled => "paused: angarium.enabled is off".to_owned(),
            0 if self.directory.awaits_key() => "waiting for the key file".to_owned(),
            0 => "waiting for deliveries".to_owned(),
            slots => format!("sending: {slots} requests in flight"),
        }
    }
}
