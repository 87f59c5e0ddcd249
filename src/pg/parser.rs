//! Finding the tables that a statement names, with Postgres's own parser.

use std::ffi::{CStr, c_void};

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag, RangeVar};

use super::memory;
use super::statements::items;

/// Each table of the schema, with the byte at which its qualified name begins, from the first to the last.
pub fn tables_in(statement: &str, schema: &str) -> Vec<(usize, String)> {
    let mut references: Vec<*const RangeVar> = Vec::new();
    // SAFETY: the parse tree is in the scratch context, and only copies of its names leave that.
    let mut tables: Vec<_> = memory::scratch(|memory| unsafe {
        let text = memory.terminated(statement).as_ptr();
        let parsed = memory.enter(|| pg_sys::raw_parser(text, pg_sys::RawParseMode::RAW_PARSE_DEFAULT));
        for raw in items::<pg_sys::RawStmt>(parsed) {
            pg_sys::raw_expression_tree_walker(raw.stmt, Some(collect), (&raw mut references).cast());
        }
        let name = |name| CStr::from_ptr(name).to_string_lossy().into_owned();
        let is_in_schema =
            |table: &&RangeVar| !table.schemaname.is_null() && name(table.schemaname) == schema;
        references
            .iter()
            .map(|&table| &*table)
            .filter(is_in_schema)
            .map(|table| (table.location as usize, name(table.relname)))
            .collect()
    });
    tables.sort();
    tables
}

#[pg_guard]
unsafe extern "C-unwind" fn collect(node: *mut Node, references: *mut c_void) -> bool {
    // SAFETY: the cast follows the node's tag, and `references` is the vector of `tables_in`.
    unsafe {
        if node.as_ref().is_some_and(|node| node.type_ == NodeTag::T_RangeVar) {
            (*references.cast::<Vec<*const RangeVar>>()).push(node.cast());
        }
        pg_sys::raw_expression_tree_walker(node, Some(collect), references)
    }
}
