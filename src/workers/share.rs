//! Which of a database's delivery workers an endpoint belongs to: by its id, or under Citus by its shard.
//!
//! Each endpoint has one worker, so its caps, its rate limit and its order need no coordination.

use std::sync::OnceLock;

use pgrx::prelude::*;
use uuid::Uuid;

use super::roster::{Duty, Post};
use crate::pg::datum::from_sql;
use crate::pg::spi::{self, Spi, statement};
use crate::pg::{catalog, citus, shared};
use crate::settings;

statement!(SHARDS_HERE = "shards_here.sql");
statement!(HOLD_SHARD = "hold_shard.sql");

/// The posts from this number up are those of shards.
pub const MAX_WORKERS: u8 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    Endpoints(u8),
    Shard {
        id: i64,
        number: i32,
    },
    /// The tables are distributed, and this post has no shard.
    Nothing,
}

static OWN: OnceLock<Share> = OnceLock::new();

/// An id ends in random bits.
pub fn worker_of(endpoint: Uuid) -> u8 {
    (endpoint.as_u128() as u16 % u16::from(settings::workers())) as u8
}

fn shards_here(spi: &Spi) -> impl Iterator<Item = (i32, i64)> {
    spi.run(&SHARDS_HERE, &[]).map(|mut row| (row.get(), row.get()))
}

impl Share {
    /// Makes this process the post's worker. None if the post's shard is not on this node.
    pub(super) fn take(spi: &Spi, post: Post) -> Option<Self> {
        let share = match post.number.checked_sub(MAX_WORKERS).map(i32::from) {
            None if citus::is_distributed() => Self::Nothing,
            None => Self::Endpoints(post.number),
            Some(shard) => {
                let (_, id) = shards_here(spi).find(|&(number, _)| number == shard)?;
                spi::rewrite_statements_with(format!("SELECT angarium_internal.on_shard($1, {shard})"));
                Self::Shard { id, number: shard }
            }
        };
        Some(*OWN.get_or_init(|| share))
    }

    /// Whether it is still this worker's, and will be until the transaction ends.
    pub(super) fn hold(self) -> bool {
        match self {
            Self::Endpoints(_) => !citus::is_distributed(),
            Self::Shard { id, number } => {
                spi::connect(|spi| spi.run(&HOLD_SHARD, &[spi.arg(id), spi.arg(number)]).one().get())
            }
            Self::Nothing => true,
        }
    }
}

pub fn wake_shard_workers(spi: &Spi) {
    for number in shards_here(spi).filter_map(|(shard, _)| MAX_WORKERS.checked_add(shard.try_into().ok()?)) {
        let post = Post { database: catalog::current_database(), duty: Duty::Deliver, number };
        if shared::roster().seat_of(post).is_none() {
            shared::roster().wake(post);
        }
    }
}

/// For the statements of a delivery worker. A shard's worker sees no other's rows.
#[pg_extern(sql = false)]
fn is_mine(endpoint: pgrx::Uuid) -> bool {
    !matches!(OWN.get(), Some(&Share::Endpoints(number)) if number != worker_of(from_sql(endpoint)))
}

#[pg_extern(sql = false)]
fn is_distributed() -> bool {
    citus::is_distributed()
}

/// Waits for the transactions that use the tables directly, and keeps new ones out until this one ends.
#[pg_extern(sql = false)]
fn stop_workers() {
    shared::roster().dismiss(catalog::current_database());
    catalog::lock_extension_alone();
}
