//! Recording: log each attempt, then move its delivery to history or back into the queue.
//!
//! It never waits for a user's transaction. A result whose row is locked is kept for a later round.

use angarium_core::attempt::Attempt;
use angarium_core::error::Result;
use angarium_core::retry::FinalState;
use rustc_hash::{FxHashMap, FxHashSet};
use uuid::Uuid;

use super::claim::{Claim, Completed};
use super::endpoint_results::EndpointResults;
use super::observation::Observation;
use super::ordering::{self, Group};
use super::response_allowance;
use super::update::{QueueRow, Update};
use crate::database::{Transaction, array};
use crate::host::Host;
use crate::time::Time;
use crate::{args, queries};

queries!("recording.sql": LOCK_CLAIMED, FIND_CLAIMED, LOG_ATTEMPTS, REQUEUE, FINISH, ANNOUNCE_EXHAUSTED);

/// New response bodies in one batch, which keeps its arrays far below Postgres's limit.
const MAX_BATCH_BYTES: usize = 32 << 20;

/// What earlier rounds could not record, because users had it locked.
#[derive(Default)]
pub struct Recorder {
    /// How many of the completed claims, from the first.
    locked_count: usize,
    locked_endpoints: EndpointResults,
}

/// What a transaction has recorded. It counts once that has committed.
pub struct Recorded {
    /// How many of the completed claims it took on, from the first.
    tried: usize,
    locked: FxHashSet<Uuid>,
    locked_endpoints: EndpointResults,
    observations: Vec<Observation>,
    pub has_ordering_keys: bool,
    pub has_stalled_group: bool,
}

impl Recorder {
    pub fn record(
        &self,
        tx: &impl Transaction,
        completed: &[Completed],
        token: i64,
    ) -> Result<Option<Recorded>> {
        let batch = &completed[..self.locked_count + batch_size(&completed[self.locked_count..])];
        if batch.is_empty() && self.locked_endpoints.is_empty() {
            return Ok(None);
        }
        let (mut updates, locked) = lock(tx, batch, token)?;
        updates.sort_by_key(|update| update.attempt.map(|attempt| attempt.ended_at));
        response_allowance::cut_bodies(tx, &mut updates)?;
        log(tx, &updates)?;
        requeue(tx, &updates)?;
        let mut endpoints = self.locked_endpoints.clone();
        finish(tx, &updates, &mut endpoints)?;

        let log_attempts = tx.host().settings().log_attempts;
        let observations =
            updates.iter().filter_map(|update| Observation::of(update, log_attempts)).collect();
        // Also for one that goes back into the queue, which may now be behind one that was parked meanwhile.
        let group = |update: Update<'_>| {
            Some(Group { endpoint_id: update.claim.grant.endpoint, ordering_key: update.row.ordering_key? })
        };
        let groups: Vec<_> = updates.into_iter().filter_map(group).collect();
        Ok(Some(Recorded {
            tried: batch.len(),
            locked,
            locked_endpoints: endpoints.apply(tx)?,
            observations,
            has_ordering_keys: !groups.is_empty(),
            has_stalled_group: !ordering::promote(tx, &groups)?,
        }))
    }

    /// Takes the claims that have ended out of `completed`.
    pub fn commit(
        &mut self,
        host: &impl Host,
        recorded: Recorded,
        completed: &mut Vec<Completed>,
    ) -> Vec<Claim> {
        let Recorded { tried, locked, locked_endpoints, observations, .. } = recorded;
        observations.into_iter().for_each(|observation| observation.publish(host));
        *self = Self { locked_count: locked.len(), locked_endpoints };
        let ended = completed.extract_if(..tried, |each| !locked.contains(&each.claim.delivery));
        ended.map(|each| each.claim).collect()
    }

    pub fn has_untried(&self, completed: &[Completed]) -> bool {
        completed.len() > self.locked_count
    }

    pub fn has_locked_endpoints(&self) -> bool {
        !self.locked_endpoints.is_empty()
    }
}

fn batch_size(completed: &[Completed]) -> usize {
    let mut bytes = 0;
    let fits = |each: &&Completed| {
        let before = bytes;
        bytes += each.attempt.as_ref().and_then(Attempt::response).map_or(0, |response| response.body.len());
        before < MAX_BATCH_BYTES
    };
    completed.iter().take_while(fits).count()
}

/// Returns an update for each row that was free, and the ids of those that a user has locked.
/// The rest were erased while they were in flight.
fn lock<'a>(
    tx: &impl Transaction,
    batch: &'a [Completed],
    token: i64,
) -> Result<(Vec<Update<'a>>, FxHashSet<Uuid>)> {
    let mut unmatched: FxHashMap<Uuid, &Completed> =
        batch.iter().map(|each| (each.claim.delivery, each)).collect();
    let rows: Vec<QueueRow> = LOCK_CLAIMED.rows(tx, args![array(unmatched.keys().copied()), token])?;
    let updates =
        rows.into_iter().filter_map(|row| Some(Update::new(unmatched.remove(&row.id)?, row))).collect();
    if unmatched.is_empty() {
        return Ok((updates, FxHashSet::default()));
    }
    let locked: Vec<Uuid> = FIND_CLAIMED.values(tx, args![array(unmatched.into_keys()), token])?;
    Ok((updates, locked.into_iter().collect()))
}

fn log(tx: &impl Transaction, updates: &[Update<'_>]) -> Result<()> {
    let attempts: Vec<_> = updates.iter().filter_map(|update| Some((update, update.attempt?))).collect();
    if attempts.is_empty() {
        return Ok(());
    }
    let each = || attempts.iter();
    let columns = args![
        array(each().map(|_| Uuid::now_v7())),
        array(each().map(|(update, _)| update.claim.delivery)),
        array(each().map(|(update, _)| update.claim.grant.endpoint)),
        array(each().map(|(update, _)| &*update.claim.owner)),
        array(each().map(|(update, _)| &update.row.event)),
        array(each().map(|(update, _)| update.attempt_number())),
        array(each().map(|(update, _)| update.row.forced)),
        array(each().map(|(_, attempt)| <&str>::from(attempt.outcome()))),
        array(each().map(|(_, attempt)| attempt.response().map(|response| i32::from(response.status)))),
        array(each().map(|(update, _)| update.body)),
        array(each().map(|(_, attempt)| attempt.error())),
        array(each().map(|(_, attempt)| attempt.duration.map(|took| took.as_micros() as f64 / 1e6))),
        array(each().map(|(_, attempt)| Time::from(attempt.ended_at))),
    ];
    LOG_ATTEMPTS.execute(tx, columns)?;
    let body_bytes = each().filter_map(|(update, _)| update.body).map(str::len).sum();
    tx.host().metrics().count_history(attempts.len(), body_bytes);
    Ok(())
}

fn requeue(tx: &impl Transaction, updates: &[Update<'_>]) -> Result<()> {
    let staying = || updates.iter().filter(|update| update.final_state().is_none());
    if staying().next().is_none() {
        return Ok(());
    }
    let columns = args![
        array(staying().map(|update| update.row.row_id)),
        array(staying().map(|update| update.row.attempt_count)),
        array(staying().map(|update| update.row.last_attempt_at)),
        array(staying().map(Update::retry_at)),
        array(staying().map(|update| update.row.has_succeeded)),
        array(staying().map(Update::has_timed_out)),
    ];
    REQUEUE.execute(tx, columns)
}

fn finish(tx: &impl Transaction, updates: &[Update<'_>], endpoints: &mut EndpointResults) -> Result<()> {
    let mut ended = Vec::with_capacity(updates.len());
    for update in updates {
        let Some(state) = update.final_state() else { continue };
        endpoints.count(update.claim, state);
        // What has once succeeded stays so, whatever comes of its redelivery.
        ended.push((update, if update.row.has_succeeded { FinalState::Succeeded } else { state }));
    }
    if ended.is_empty() {
        return Ok(());
    }
    let each = || ended.iter();
    let columns = args![
        array(each().map(|(update, _)| update.row.row_id)),
        array(each().map(|(update, _)| update.claim.delivery)),
        array(each().map(|(update, _)| update.claim.grant.endpoint)),
        array(each().map(|(update, _)| update.row.event_id)),
        array(each().map(|(update, _)| &*update.claim.owner)),
        array(each().map(|(update, _)| &update.row.event)),
        array(each().map(|(_, state)| <&str>::from(state))),
        array(each().map(|(update, _)| update.row.attempt_count)),
        array(each().map(|(update, _)| update.row.last_attempt_at)),
        array(each().map(|(update, _)| update.row.created_at)),
        array(each().map(|(update, _)| update.row.canceled)),
    ];
    FINISH.execute(tx, columns)?;

    let mut exhausted = each().filter(|(_, state)| *state == FinalState::Exhausted).peekable();
    if exhausted.peek().is_some() {
        ANNOUNCE_EXHAUSTED.execute(tx, args![array(exhausted.map(|(update, _)| update.claim.delivery))])?;
    }
    Ok(())
}
