//! The daily allowance for calls that make deliveries, and so history.
//!
//! It is the owner's and not the token's, since an application makes a new token for each visit.
//! It refills evenly, and is kept as the time at which it will be full again.

use std::time::Duration;

use angarium_core::error::Result;

use crate::database::Transaction;
use crate::host::Host;
use crate::time::Time;
use crate::{args, queries};

queries!("queries.sql": READ_ALLOWANCE, SPEND_ALLOWANCE);

const DAY: Duration = Duration::from_secs(86_400);

/// Returns how long to wait, if too little is left.
pub fn spend(tx: &impl Transaction, owner: &str, sends: usize) -> Result<Option<Duration>> {
    let cost = match tx.host().settings().api_sends_per_day {
        _ if sends == 0 => return Ok(None),
        None => return Ok(None),
        Some(0) => return Ok(Some(DAY)),
        Some(per_day) => DAY * sends.min(per_day) as u32 / per_day as u32,
    };
    let now = Time::now();
    let latest = now + (DAY - cost);
    // It is read first, so that a refusal writes and locks nothing.
    if let Some(refilled_at) =
        READ_ALLOWANCE.optional_value::<Time>(tx, args![owner])?.filter(|&at| at > latest)
    {
        return Ok(Some(refilled_at.since(latest)));
    }
    let spent: Option<Time> =
        SPEND_ALLOWANCE.optional_value(tx, args![owner, now, cost.as_secs_f64(), latest])?;
    Ok(spent.is_none().then_some(cost))
}
