//! What one completed claim means for its queue row.

use angarium_core::attempt::{Attempt, Failure, Outcome};
use angarium_core::retry::{FinalState, Next};
use serde::Deserialize;
use uuid::Uuid;

use super::claim::{Claim, Completed};
use crate::database::RowId;
use crate::time::Time;

/// A claimed row of the queue, locked for its result.
#[derive(Deserialize)]
pub struct QueueRow {
    pub id: Uuid,
    pub row_id: RowId,
    pub event_id: Uuid,
    pub event: String,
    pub attempt_count: i32,
    pub forced: bool,
    /// A redelivery was asked for while this attempt was under way.
    restart: bool,
    pub last_attempt_at: Option<Time>,
    pub created_at: Time,
    pub ordering_key: Option<String>,
    /// A user has asked to cancel it.
    pub canceled: bool,
    /// It may have succeeded before it was redelivered.
    pub has_succeeded: bool,
}

pub struct Update<'a> {
    pub claim: &'a Claim,
    pub attempt: Option<&'a Attempt>,
    /// With this attempt counted in.
    pub row: QueueRow,
    /// What is logged of the response's body.
    pub body: Option<&'a str>,
    /// None puts the delivery back where it was in the queue.
    next: Option<Next>,
}

impl<'a> Update<'a> {
    pub fn new(Completed { claim, attempt }: &'a Completed, mut row: QueueRow) -> Self {
        let attempt = attempt.as_ref();
        let next = attempt
            .filter(|_| !row.restart)
            .map(|attempt| claim.retry.decide(attempt, row.attempt_count as usize));
        if let Some(attempt) = attempt.filter(|attempt| is_counted(attempt)) {
            row.attempt_count += 1;
            row.last_attempt_at = Some(attempt.ended_at.into());
            row.has_succeeded |= attempt.outcome() == Outcome::Delivered;
        }
        let body = attempt.and_then(Attempt::response).map(|response| response.body.as_str());
        Self { claim, attempt, row, body, next }
    }

    /// The number of this attempt, if it was one.
    pub fn attempt_number(&self) -> Option<i32> {
        self.attempt.is_some_and(is_counted).then_some(self.row.attempt_count)
    }

    /// None if the delivery stays in the queue.
    pub fn final_state(&self) -> Option<FinalState> {
        match self.next? {
            // It was canceled during what turned out to be its last attempt. The next round logs that.
            Next::Finish(FinalState::Exhausted) if self.row.canceled => None,
            Next::Finish(state) => Some(state),
            Next::RetryIn(_) => None,
        }
    }

    pub fn retry_at(&self) -> Option<Time> {
        let Some(Next::RetryIn(wait)) = self.next else { return None };
        Some(self.row.last_attempt_at? + wait)
    }

    /// None if there was no attempt.
    pub fn has_timed_out(&self) -> Option<bool> {
        self.attempt.map(|attempt| matches!(attempt.result, Err(Failure::Timeout(_))))
    }

    pub fn is_failed_retry(&self) -> bool {
        self.row.attempt_count > 1 && self.attempt.is_some_and(|attempt| attempt.outcome() == Outcome::Failed)
    }

    pub fn cut_body(&mut self, max_bytes: usize) {
        self.body = self.body.map(|body| &body[..body.floor_char_boundary(max_bytes)]);
    }
}

/// A cancellation is logged, but uses up no attempt.
fn is_counted(attempt: &Attempt) -> bool {
    attempt.outcome() != Outcome::Canceled
}
