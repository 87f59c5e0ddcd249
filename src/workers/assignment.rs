//! Which endpoints a delivery worker serves: some by their ids, or under Citus those of a shard.
//!
//! Each endpoint has one worker, so its caps, its rate limit and its order need no coordination.

use std::sync::OnceLock;
use std::time::Duration;

use angarium_core::error::Result;
use angarium_engine::host::WorkerKind;
use pgrx::prelude::*;

use super::registry::WorkerId;
use super::wake::delivery_worker_of;
use crate::citus::detection::is_distributed;
use crate::citus::shard::Shard;
use crate::pg::datum::from_sql;

#[derive(Clone, Copy)]
pub enum Assignment {
    /// Those whose ids lead to this worker's number.
    Endpoints(u8),
    Shard(Shard),
    /// The tables are distributed, and this worker has no shard.
    Supervising,
}

static OWN: OnceLock<Assignment> = OnceLock::new();

impl Assignment {
    /// Makes it this process's. None if the worker's shard is not on this node.
    pub fn take(id: WorkerId) -> Result<Option<Self>> {
        let assignment = match id.shard_number() {
            None if is_distributed() => Self::Supervising,
            None => Self::Endpoints(id.number),
            Some(number) => {
                let Some(shard) = Shard::all_here()?.into_iter().find(|shard| shard.number == number) else {
                    return Ok(None);
                };
                shard.enter()?;
                Self::Shard(shard)
            }
        };
        Ok(Some(*OWN.get_or_init(|| assignment)))
    }

    /// If it is, it stays so until the transaction ends.
    pub fn is_still_valid(self) -> Result<bool> {
        match self {
            Self::Endpoints(_) => Ok(!is_distributed()),
            Self::Shard(shard) => shard.lock_in_place(),
            Self::Supervising => Ok(true),
        }
    }

    pub fn idle_limit(self, kind: WorkerKind) -> Duration {
        match (kind, self) {
            // No commit on a Citus node knows which shard's worker to start, so those stay.
            (WorkerKind::Delivery, Self::Shard(_) | Self::Supervising) => Duration::MAX,
            // Long enough that a database with any regular traffic never waits for a process to start.
            (WorkerKind::Delivery | WorkerKind::Hooks, _) => Duration::from_secs(60),
            (WorkerKind::Inbox | WorkerKind::Routing, _) => Duration::from_secs(10),
            (WorkerKind::Maintenance, _) => Duration::from_secs(5),
        }
    }
}

/// For the statements of a delivery worker. A shard's worker sees no other's rows.
#[pg_extern(sql = false)]
fn is_mine(endpoint: pgrx::Uuid) -> bool {
    match OWN.get() {
        Some(&Assignment::Endpoints(number)) => number == delivery_worker_of(from_sql(endpoint)),
        _ => true,
    }
}
