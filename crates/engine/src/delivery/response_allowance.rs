//! How much of each response's body goes into the log.
//!
//! The receiver chooses its bodies, so each endpoint has an allowance for them, which refills over a
//! day. The start of a body is always kept, since that is where an error says what it is.

use angarium_core::error::Result;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use uuid::Uuid;

use super::update::Update;
use crate::database::{Transaction, array};
use crate::host::Host;
use crate::{args, queries};

queries!("recording.sql": TAKE_ALLOWANCE);

const ALWAYS_KEPT_BYTES: usize = 256;

/// A retry that fails most often has the same page as the first attempt, which is kept whole.
const FAILED_RETRY_BYTES: usize = 1024;

#[derive(Deserialize)]
struct Granted {
    endpoint_id: Uuid,
    bytes: usize,
}

/// Cuts the bodies to what their endpoints may still store.
pub fn cut_bodies(tx: &impl Transaction, updates: &mut [Update<'_>]) -> Result<()> {
    let Some(per_day) = tx.host().settings().response_bytes_per_day else { return Ok(()) };
    let mut wanted = FxHashMap::<Uuid, (&str, i64)>::default();
    for update in updates.iter_mut() {
        if update.is_failed_retry() {
            update.cut_body(FAILED_RETRY_BYTES);
        }
        if extra_bytes(update) > 0 {
            let (_, bytes) = wanted.entry(update.claim.grant.endpoint).or_insert((&update.claim.owner, 0));
            *bytes += extra_bytes(update) as i64;
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let args = args![
        array(wanted.keys().copied()),
        array(wanted.values().map(|&(owner, _)| owner)),
        array(wanted.values().map(|&(_, bytes)| bytes)),
        per_day as i64,
    ];
    let granted: Vec<Granted> = TAKE_ALLOWANCE.rows(tx, args)?;
    let mut left: FxHashMap<_, _> = granted.into_iter().map(|each| (each.endpoint_id, each.bytes)).collect();
    for update in updates {
        let left = left.entry(update.claim.grant.endpoint).or_default();
        let extra = extra_bytes(update).min(*left);
        *left -= extra;
        update.cut_body(ALWAYS_KEPT_BYTES + extra);
    }
    Ok(())
}

fn extra_bytes(update: &Update<'_>) -> usize {
    update.body.map_or(0, str::len).saturating_sub(ALWAYS_KEPT_BYTES)
}
