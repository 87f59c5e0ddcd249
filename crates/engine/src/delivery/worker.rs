//! The delivery worker's loop.

use std::io;
use std::time::{Duration, Instant};

use angarium_core::error::Result;
use angarium_http::{ClientOptions, Sender};

use super::claim::Claimed;
use super::claiming;
use super::discovery::Discovery;
use super::handover::Handover;
use super::hook_calls::Answer;
use super::in_flight::{InFlight, RECHECK_INTERVAL};
use super::pacer::Pacer;
use super::recording::{Recorded, Recorder};
use crate::database::{CommitMode, Transaction};
use crate::host::Host;
use crate::time::Time;
use crate::worker::{Activity, POLL_INTERVAL, ProcessSlot, Worker};

pub struct DeliveryWorker<W> {
    worker: W,
    in_flight: InFlight,
    discovery: Discovery,
    recorder: Recorder,
    handover: Handover,
    pacer: Pacer,
    last_busy: Instant,
    /// The last round ended deliveries that have ordering keys, and claimed more.
    is_following_order: bool,
}

pub enum Next {
    Round,
    /// The worker should exit, and be started again at this time.
    ExitUntil(Time),
}

/// What one round's transaction has done.
struct Round {
    recorded: Option<Recorded>,
    answers: Vec<Answer>,
    claimed: Vec<Claimed>,
}

impl<W: Worker> DeliveryWorker<W> {
    /// Starts the I/O thread, which may open `descriptors` sockets and inherits the caller's signal mask.
    /// `token` marks this worker's claims, so no other may ever have had it.
    pub fn start(worker: W, token: i64, options: ClientOptions, descriptors: usize) -> io::Result<Self> {
        let in_flight =
            InFlight::new(worker.host(), token, Sender::spawn(options, descriptors)?, descriptors);
        Ok(Self {
            worker,
            in_flight,
            discovery: Discovery::new(),
            recorder: Recorder::default(),
            handover: Handover::default(),
            pacer: Pacer::new(),
            last_busy: Instant::now(),
            is_following_order: false,
        })
    }

    /// Returns the time at which to be started again.
    pub fn run(mut self) -> Time {
        loop {
            self.round();
            if let Next::ExitUntil(time) = self.wait_for_work() {
                return time;
            }
        }
    }

    /// In one transaction, records the last results, learns what is new, and claims. Then it sends.
    pub fn round(&mut self) {
        self.keep_pace();
        self.worker.show(Activity::Busy("recording and claiming deliveries"));
        self.in_flight.collect();
        let may_claim = self.may_claim();
        if !may_claim {
            // The hook worker may be the one that is waiting for this process slot.
            self.in_flight.take_back_unsent();
        }
        let slot = self.worker.slot();
        let Self { worker, in_flight, discovery, recorder, handover, .. } = self;

        let committed = worker.transaction(|tx| -> Result<Round> {
            let recorded = recorder.record(tx, &in_flight.completed, in_flight.token)?;
            // With one snapshot for both, nothing is claimed that is newer than what is known of its endpoint.
            let tx = &tx.at_first_snapshot();
            let (now, answers) = discovery.run(tx, in_flight)?;
            let claimed = match may_claim {
                true => {
                    claiming::claim(tx, in_flight, now, |endpoint| handover.admit_resend(endpoint, &slot))?
                }
                false => Vec::new(),
            };
            // Flushing a claim also flushes the dispatch before it, so nothing is sent that a crash
            // could undo. Results alone need no flush, since losing one only costs a duplicate.
            if claimed.is_empty() {
                tx.set_commit_mode(CommitMode::Asynchronous)?;
            }
            Ok(Round { recorded, answers, claimed })
        });

        match committed {
            Some(round) => self.act_on(round),
            None => {
                self.in_flight.undo_open_claim();
                self.discovery.start_over();
            }
        }
    }

    fn keep_pace(&mut self) {
        // Ordered deliveries wait for the next round, so it starts at once if no more results are coming.
        let is_awaited = std::mem::take(&mut self.is_following_order) && self.in_flight.has_all_results();
        if !is_awaited {
            self.worker.pause(self.pacer.delay_next_round(self.in_flight.unsent()));
        }
    }

    fn act_on(&mut self, Round { recorded, answers, claimed }: Round) {
        if recorded.is_some() || !claimed.is_empty() {
            self.last_busy = Instant::now();
        }
        if let Some(recorded) = recorded {
            self.is_following_order = recorded.has_ordering_keys && !claimed.is_empty();
            if recorded.has_stalled_group {
                self.discovery.recover_soon();
            }
            for ended in self.recorder.commit(self.worker.host(), recorded, &mut self.in_flight.completed) {
                self.in_flight.scheduler.release(ended.grant);
                self.handover.end_claim(ended.delivery);
            }
        }
        for resent in claimed.iter().filter(|claimed| claimed.was_cut_off) {
            self.handover.begin_resend(resent.claim.delivery);
        }
        self.in_flight.send_answered(answers);
        self.in_flight.send(claimed);
    }

    fn may_claim(&self) -> bool {
        self.in_flight.settings.enabled && !self.handover.is_leaving()
    }

    fn has_new_results(&self) -> bool {
        self.recorder.has_untried(&self.in_flight.completed)
    }

    pub fn wait_for_work(&mut self) -> Next {
        self.worker.show(Activity::Idle(&self.in_flight.describe()));
        self.worker.slot().report_requests_in_flight(self.in_flight.scheduler.slots());
        let since = Instant::now();
        loop {
            if self.worker.reload_settings() {
                // The next worker waits for settings that can be used.
                let Ok(network) = self.worker.host().settings().network() else {
                    return Next::ExitUntil(Time::now());
                };
                self.in_flight.reconfigure(self.worker.host(), network.client);
                self.discovery.start_over();
            }
            self.in_flight.collect();
            self.handover.update(&mut self.in_flight.scheduler, &self.worker.slot());
            if self.handover.is_out_of_time() && !self.has_new_results() {
                return Next::ExitUntil(Time::now());
            }

            let mut next_work = self.discovery.next_work();
            let mut until_round =
                POLL_INTERVAL.saturating_sub(since.elapsed()).min(next_work.since(Time::now()));
            if self.in_flight.needs_recheck() || self.recorder.has_locked_endpoints() {
                until_round = until_round.min(RECHECK_INTERVAL.saturating_sub(since.elapsed()));
                next_work = next_work.min(Time::now() + POLL_INTERVAL);
            }
            if until_round.is_zero() || self.has_work_now() {
                return Next::Round;
            } else if let Some(time) = self.time_to_return(next_work) {
                return Next::ExitUntil(time);
            }
            self.sleep(until_round);
        }
    }

    fn has_work_now(&self) -> bool {
        // While sending is off, the next poll is soon enough, and commits are spared the signal.
        let is_called = self.worker.is_woken() && self.in_flight.settings.enabled;
        is_called || self.has_new_results() || self.may_claim() && self.in_flight.scheduler.can_claim()
    }

    /// Some, if the worker should exit now.
    fn time_to_return(&self, next_work: Time) -> Option<Time> {
        let InFlight { scheduler, settings, .. } = &self.in_flight;
        if scheduler.claimed() > 0 || self.recorder.has_locked_endpoints() {
            None
        } else if settings.enabled && !scheduler.is_idle() {
            self.handover.is_leaving().then(Time::now)
        } else {
            self.worker.slot().should_exit(self.last_busy.elapsed(), next_work).then_some(next_work)
        }
    }

    fn sleep(&mut self, at_most: Duration) {
        let soonest =
            self.in_flight.scheduler.next_wake().min(self.handover.next_look()).min(POLL_INTERVAL / 2);
        self.worker.wait(Some(self.in_flight.wake_socket()), at_most.min(soonest));
    }
}
