//! Whether angarium's tables are Citus's, and the SQL that then stands in for `pg::table`.

use std::ffi::CStr;
use std::sync::LazyLock;

use super::spi::{self, Arg, Row, statement};
use super::table::{Field, Index};
use super::{catalog, guc};

statement!(IS_DISTRIBUTED = "is_distributed.sql");

pub(super) fn is_loaded() -> bool {
    static IS_LOADED: LazyLock<bool> = LazyLock::new(|| guc::get(c"citus.version").is_some());
    *IS_LOADED
}

/// The answer holds until the transaction ends, since `distribute` locks the extension.
pub fn is_distributed() -> bool {
    is_loaded()
        && catalog::lock_extension().is_some()
        && catalog::has_extension(c"citus")
        && spi::connect_as_superuser(|spi| {
            spi.at_latest_commit(|spi| spi.run(&IS_DISTRIBUTED, &[]).one().get())
        })
}

/// Whether this session runs another node's statement on a shard.
pub fn is_internal_session() -> bool {
    is_loaded()
        && guc::get(c"application_name").is_some_and(|name| name.starts_with("citus_internal"))
        && is_distributed()
}

fn list<'a>(names: impl IntoIterator<Item = &'a CStr>) -> String {
    names.into_iter().map(CStr::to_string_lossy).collect::<Vec<_>>().join(", ")
}

pub(super) fn select<const N: usize>(
    index: &Index<N>,
    keys: [&str; N],
    outputs: &str,
    visit: impl FnMut(Row<'_>),
) {
    let equals =
        (1..).zip(index.columns).map(|(number, column)| format!("{} = ${number} AND ", list([column])));
    let (table, conditions) = (list([index.table]), equals.collect::<String>() + index.condition);
    let sql = format!("SELECT {outputs} FROM angarium_internal.{table} WHERE {conditions}");
    spi::connect_as_superuser(|spi| spi.run_once(&sql, &keys.map(|key| spi.arg(key))).for_each(visit));
}

pub(super) fn find(index: &Index<1>, key: &str, columns: &[&CStr], visit: impl FnMut(Row<'_>)) {
    select(index, [key], &list(columns.iter().copied()), visit);
}

pub(super) fn insert<const N: usize>(table: &CStr, common: &[Field], rows: &[[Field; N]]) {
    let columns = list(common.iter().chain(&rows[0]).map(|field| field.column));
    let tuple = |row| {
        let own = common.len() + row * N;
        let numbers = (0..common.len()).chain(own..own + N).map(|place| format!("${}", place + 1));
        format!("({})", numbers.collect::<Vec<_>>().join(", "))
    };
    let values = (0..rows.len()).map(tuple).collect::<Vec<_>>().join(", ");
    let sql = format!("INSERT INTO angarium_internal.{} ({columns}) VALUES {values}", list([table]));
    let args: Vec<Arg<'_>> = common.iter().chain(rows.as_flattened()).map(|field| field.value).collect();
    spi::connect_as_superuser(|spi| drop(spi.run_once(&sql, &args)));
}
