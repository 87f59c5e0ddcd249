//! Statements that are built from a description of a table, and not written by hand.

use std::collections::BTreeMap;

use angarium_core::error::{Error, Result};
use angarium_core::json;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::{Arg, Query, Transaction};

/// An index of a table in `angarium_internal`, with its first columns, which are text.
pub struct Index<const N: usize> {
    pub table: &'static str,
    pub name: &'static str,
    pub columns: [&'static str; N],
    /// The index's WHERE clause.
    pub condition: &'static str,
}

/// A column of a new row, and its value.
pub type Field<'a> = (&'static str, Arg<'a>);

/// The fields of a new row, each as `column: value`.
#[macro_export]
macro_rules! fields {
    ($($column:ident: $value:expr),* $(,)?) => {
        [$((stringify!($column), $crate::database::Arg::from($value))),*]
    };
}

impl<const N: usize> Index<N> {
    fn select(&self, outputs: &str) -> String {
        let Self { table, columns, condition, .. } = self;
        let equalities: String =
            (1..).zip(columns).map(|(n, column)| format!("{column} = ${n} AND ")).collect();
        format!("SELECT {outputs} FROM angarium_internal.{table} WHERE {equalities}{condition}")
    }
}

pub fn find<T: Transaction>(
    tx: &T,
    index: &Index<1>,
    key: &str,
    columns: &[&str],
    visit: impl FnMut(&T::Row<'_>) -> Result<()>,
) -> Result<()> {
    tx.run(&Query::built(index.select(&columns.join(", "))), &[key.into()], visit)
}

pub fn contains(tx: &impl Transaction, index: &Index<2>, keys: [&str; 2]) -> Result<bool> {
    Query::built(format!("SELECT EXISTS ({})", index.select("1"))).value(tx, &keys.map(Arg::from))
}

pub fn last_ordinal(tx: &impl Transaction, index: &Index<2>, keys: [&str; 2]) -> Result<Option<i64>> {
    Query::built(index.select("max(ordinal)")).value(tx, &keys.map(Arg::from))
}

pub fn insert<const N: usize>(
    tx: &impl Transaction,
    table: &str,
    common: &[Field<'_>],
    rows: &[[Field<'_>; N]],
) -> Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    let columns: Vec<_> = common.iter().chain(first).map(|(column, _)| *column).collect();
    // Each row names the common parameters again, and then its own.
    let tuple = |row| {
        let own = common.len() + row * N;
        let numbers: Vec<_> = (0..common.len()).chain(own..own + N).map(|n| format!("${}", n + 1)).collect();
        format!("({})", numbers.join(", "))
    };
    let tuples: Vec<_> = (0..rows.len()).map(tuple).collect();
    let sql = format!(
        "INSERT INTO angarium_internal.{table} ({}) VALUES {}",
        columns.join(", "),
        tuples.join(", ")
    );
    let args: Vec<_> = common.iter().chain(rows.as_flattened()).map(|(_, value)| value.clone()).collect();
    Query::built(sql).execute(tx, &args)
}

/// Adds a row from a struct whose fields are named after columns. Postgres reads each from its JSON.
pub fn insert_row(tx: &impl Transaction, table: &str, row: &impl Serialize) -> Result<()> {
    Query::built(insert_from_json(table)).execute(tx, &[json::print(row).into()])
}

/// Writes such a struct over the row that has its `key`, which the caller has locked.
pub fn replace_row(tx: &impl Transaction, table: &str, key: &[&str], row: &impl Serialize) -> Result<()> {
    let json = json::print(row);
    let fields: BTreeMap<&str, IgnoredAny> =
        serde_json::from_str(&json).map_err(|_| Error::internal("a row is no struct"))?;
    let columns = fields.keys().filter(|column| !key.contains(column));
    let assignments: Vec<_> = columns.map(|column| format!("{column} = excluded.{column}")).collect();
    let sql = format!(
        "{} ON CONFLICT ({}) DO UPDATE SET {}",
        insert_from_json(table),
        key.join(", "),
        assignments.join(", ")
    );
    Query::built(sql).execute(tx, &[json.as_str().into()])
}

fn insert_from_json(table: &str) -> String {
    let table = format!("angarium_internal.{table}");
    format!("INSERT INTO {table} SELECT * FROM jsonb_populate_record(NULL::{table}, $1::jsonb)")
}
