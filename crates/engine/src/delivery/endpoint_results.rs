//! What finished deliveries mean for their endpoints: their count of failures, and their status.

use std::sync::Arc;

use angarium_core::error::Result;
use angarium_core::retry::FinalState;
use angarium_http::request::Target;
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::claim::Claim;
use crate::database::{Transaction, array};
use crate::host::Host;
use crate::{args, queries};

queries!("recording.sql": COUNT_RESULTS);

#[derive(Clone)]
struct Results {
    owner: Arc<str>,
    /// Where the last success was sent, if there was one.
    succeeded_at: Option<Arc<Target>>,
    /// Since that success.
    failures: i32,
    is_gone: bool,
}

#[derive(Clone, Default)]
pub struct EndpointResults(FxHashMap<Uuid, Results>);

impl EndpointResults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&mut self, claim: &Claim, state: FinalState) {
        let none =
            || Results { owner: Arc::clone(&claim.owner), succeeded_at: None, failures: 0, is_gone: false };
        let results = self.0.entry(claim.grant.endpoint).or_insert_with(none);
        match state {
            FinalState::Succeeded => {
                results.succeeded_at = claim.target.clone();
                results.failures = 0;
            }
            FinalState::Exhausted | FinalState::Blocked => results.failures += 1,
            FinalState::Gone => results.is_gone = true,
            FinalState::Canceled => {}
        }
    }

    /// Updates the endpoints, and returns the results of those that a user has locked.
    pub fn apply(mut self, tx: &impl Transaction) -> Result<Self> {
        if self.is_empty() {
            return Ok(self);
        }
        let disable_after = tx.host().settings().auto_disable_endpoint_after.filter(|&failures| failures > 0);
        let each = || self.0.values();
        let args = args![
            array(self.0.keys().copied()),
            array(each().map(|results| &*results.owner)),
            array(
                each()
                    .map(|results| results.succeeded_at.as_ref().map(|target| &target.site.destination.url))
            ),
            array(each().map(|results| results.failures)),
            array(each().map(|results| results.is_gone)),
            disable_after.map(|failures| failures as i32),
        ];
        let locked: Vec<Uuid> = COUNT_RESULTS.values(tx, args)?;
        Ok(Self(locked.iter().filter_map(|endpoint| self.0.remove_entry(endpoint)).collect()))
    }
}
