//! What is done differently under Citus. The rest of the extension only asks here whether it applies.
//!
//! Each shard has a delivery worker on its node, whose statements are pointed at the shard's own tables.
//! What a node has to hand to another goes through its outbox.

pub mod detection;
pub mod outbox;
pub mod shard;
pub mod supervisor;

use angarium_core::error::Result;
use angarium_core::metrics::prometheus::Family;
use angarium_engine::{args, queries};
use pgrx::prelude::*;
use serde::Deserialize;

pub use self::detection::is_internal_session;
use crate::database::Session;
use crate::pg::catalog;
use crate::workers::registry;

queries!("queries.sql": ASK_FOR_METRICS);

/// With the name of each node that has answered.
pub fn other_nodes_metrics() -> Result<impl Iterator<Item = (String, Vec<Family>)>> {
    #[derive(Deserialize)]
    struct Answer {
        node: String,
        families: Vec<Family>,
    }
    let answers = ASK_FOR_METRICS.rows(&Session::DEFINER, args![])?;
    Ok(answers.into_iter().map(|Answer { node, families }| (node, families)))
}

#[pg_extern(sql = false)]
fn is_distributed() -> bool {
    detection::is_distributed()
}

/// Waits for the transactions that use the tables directly, and keeps new ones out until this one ends.
#[pg_extern(sql = false)]
fn stop_workers() {
    registry::get().dismiss(catalog::current_database());
    catalog::lock_extension_alone();
}
