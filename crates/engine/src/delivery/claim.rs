//! A claimed delivery, from its claim until its result is recorded.

use std::sync::Arc;
use std::time::Instant;

use angarium_core::attempt::{Attempt, Failure};
use angarium_core::retry::RetryPolicy;
use angarium_core::schedule::Grant;
use angarium_http::request::{Target, Webhook};
use uuid::Uuid;

/// What the worker has to remember of a delivery that it has claimed.
pub struct Claim {
    pub delivery: Uuid,
    pub owner: Arc<str>,
    pub grant: Grant,
    pub retry: Arc<RetryPolicy>,
    /// The endpoint as it was at the claim, if it can be sent to.
    pub target: Option<Arc<Target>>,
    /// When it began to wait, for its hooks or for a free request slot.
    pub waiting_since: Instant,
}

/// A claim that is about to commit.
pub struct Claimed {
    pub claim: Claim,
    pub action: Action,
    /// Whether its last try timed out or was interrupted.
    pub was_cut_off: bool,
}

pub enum Action {
    Send(Arc<Target>, Webhook),
    /// The request waits for the hook worker to answer the call that has this id.
    AskHooks(Uuid, Arc<Target>, Webhook),
    /// The delivery ends without a request.
    End(Failure),
}

/// A claim that only waits to be recorded.
pub struct Completed {
    pub claim: Claim,
    /// None if the delivery was taken back before it was sent.
    pub attempt: Option<Attempt>,
}

impl Completed {
    pub fn unsent(claim: Claim) -> Self {
        Self { claim, attempt: None }
    }
}
