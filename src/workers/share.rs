//! Which of a database's delivery workers an endpoint belongs to.
//!
//! Each endpoint has one worker, so its caps, its rate limit and its order need no coordination.

use std::sync::OnceLock;

use pgrx::prelude::*;
use uuid::Uuid;

use crate::pg::datum::from_sql;
use crate::settings;

pub const MAX_WORKERS: u8 = 64;

static OWN_NUMBER: OnceLock<u8> = OnceLock::new();

/// An id ends in random bits. The ids below `MAX_WORKERS`, which are no endpoint's, cover every worker.
pub fn worker_of(endpoint: Uuid) -> u8 {
    (endpoint.as_u128() as u16 % u16::from(settings::workers())) as u8
}

pub fn stands_for_all(endpoint: Uuid) -> bool {
    endpoint.as_u128() < MAX_WORKERS.into()
}

pub(super) fn take(number: u8) {
    OWN_NUMBER.get_or_init(|| number);
}

/// For the statements of a delivery worker.
#[pg_extern(sql = false)]
fn is_mine(endpoint: pgrx::Uuid) -> bool {
    OWN_NUMBER.get() == Some(&worker_of(from_sql(endpoint)))
}
