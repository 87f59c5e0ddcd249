//! Working on one shard's own tables, so that Citus has no part in a statement.

use std::collections::HashMap;

use angarium_core::error::Result;
use angarium_engine::{args, queries};
use pgrx::prelude::*;
use serde::Deserialize;

use crate::database::Session;
use crate::pg::error::OrRaise;
use crate::pg::{parser, spi};

queries!("queries.sql": LIST_QUEUE_SHARDS, LIST_SHARD_TABLES, HOLD_SHARD);

/// A shard of the queue, on this node.
#[derive(Clone, Copy, Deserialize)]
pub struct Shard {
    /// Its place in the order of hash ranges, which all the distributed tables have in common.
    pub number: i32,
    id: i64,
}

#[derive(Deserialize)]
struct ShardTable {
    name: String,
    id: i64,
}

impl Shard {
    pub fn all_here() -> Result<Vec<Self>> {
        LIST_QUEUE_SHARDS.rows(&Session::WORKER, args![])
    }

    /// From now on, this process's named queries read and write this shard.
    pub fn enter(self) -> Result<()> {
        let ids = table_ids(self.number)?;
        spi::rewrite_statements_with(move |statement| point_at(statement, &ids));
        Ok(())
    }

    /// Whether it is still here under its number. It then stays until the transaction ends.
    pub fn lock_in_place(self) -> Result<bool> {
        HOLD_SHARD.value(&Session::WORKER, args![self.id, self.number])
    }
}

/// For each distributed table, the id of its shard with this number.
fn table_ids(number: i32) -> Result<HashMap<String, i64>> {
    let tables = LIST_SHARD_TABLES.rows(&Session::DEFINER, args![number])?;
    Ok(tables.into_iter().map(|ShardTable { name, id }| (name, id)).collect())
}

/// Citus names a shard after its table and its id. Postgres's own parser says where tables are named,
/// so a string, a comment or a type that looks the same stays as it is.
fn point_at(statement: &str, ids: &HashMap<String, i64>) -> String {
    let mut rewritten = statement.to_owned();
    for (start, table) in parser::tables_in(statement, "angarium_internal").into_iter().rev() {
        if let Some(id) = ids.get(&table) {
            let name = format!("angarium_internal.{table}");
            assert!(statement[start..].starts_with(&name), "a statement names a table in another way");
            rewritten.insert_str(start + name.len(), &format!("_{id}"));
        }
    }
    rewritten
}

#[pg_extern(sql = false)]
fn on_shard(statement: &str, number: i32) -> String {
    point_at(statement, &table_ids(number).or_raise())
}
