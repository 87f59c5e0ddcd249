//! Ordered delivery. An endpoint's deliveries with one ordering key form a group, and go one at a time.
//!
//! A delivery that falls due behind another is parked: it becomes due at infinity, where no claim
//! has to step over it. The transaction that ends a delivery promotes the next in its group.

use angarium_core::error::Result;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use uuid::Uuid;

use crate::database::{RowId, Transaction, array};
use crate::{args, queries};

queries!("ordering.sql": PARK, PROMOTE, FIND_STALLED_GROUPS);

#[derive(Deserialize)]
pub struct Group {
    pub endpoint_id: Uuid,
    pub ordering_key: String,
}

/// Returns the ids of those that were parked. A user has the others locked.
pub fn park(tx: &impl Transaction, rows: impl Iterator<Item = RowId>) -> Result<FxHashSet<Uuid>> {
    Ok(PARK.values(tx, args![array(rows)])?.into_iter().collect())
}

/// Returns false if a group stays stalled, because a user has its first delivery locked.
pub fn promote(tx: &impl Transaction, groups: &[Group]) -> Result<bool> {
    if groups.is_empty() {
        return Ok(true);
    }
    let endpoints = array(groups.iter().map(|group| group.endpoint_id));
    PROMOTE.value(tx, args![endpoints, array(groups.iter().map(|group| &group.ordering_key))])
}

pub fn promote_stalled(tx: &impl Transaction) -> Result<bool> {
    promote(tx, &FIND_STALLED_GROUPS.rows(tx, args![])?)
}
