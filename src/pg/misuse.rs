//! Ways to read freed memory. `make lint` checks that the compiler refuses each of these functions.

use angarium_engine::database::table::Index;
use angarium_engine::database::{Query, Row};
use pgrx::AnyElement;

use super::spi::{self, Snapshot};
use super::value::Value;
use super::{memory, table};

fn text_that_outlives_its_context(value: &AnyElement) -> usize {
    memory::scratch(|memory| Value::of(value).to_text(memory)).len()
}

fn column_that_outlives_its_statement(query: &Query) -> usize {
    let mut kept = "";
    let _ = spi::run(query, &[], Snapshot::Active, |row| row.get("name").map(|name| kept = name));
    kept.len()
}

fn column_that_outlives_its_row(index: &Index<1>) {
    let mut earlier: Vec<&[u8]> = Vec::new();
    let _ = table::find(index, "key", |row| row.get("sealed").map(|sealed| earlier.push(sealed)));
}

fn row_that_outlives_its_statement(query: &Query) {
    let mut kept = None;
    let _ = spi::run(query, &[], Snapshot::Active, |row| Ok(kept = Some(row)));
    kept.map(|row| row.value(0));
}
