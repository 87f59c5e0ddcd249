//! Named queries. They stand in `.sql` files beside their callers, each under a line `-- name: NAME`.

use std::borrow::Cow;

use angarium_core::error::{Error, Result};
use serde::de::DeserializeOwned;

use super::{Arg, Row, Transaction};

/// Declares the named queries of a file. A name that the file lacks does not compile.
#[macro_export]
macro_rules! queries {
    ($file:literal: $($name:ident),+ $(,)?) => {
        $(static $name: $crate::database::Query =
            $crate::database::Query::named(include_str!($file), stringify!($name));)+
    };
}

/// A statement's parameters, from `$1` on.
#[macro_export]
macro_rules! args {
    ($($value:expr),* $(,)?) => {
        &[$($crate::database::Arg::from($value)),*]
    };
}

pub struct Query(Cow<'static, str>);

impl Query {
    /// The text after the name's line, up to the next name.
    pub const fn named(file: &'static str, name: &str) -> Self {
        const MARK: &[u8] = b"-- name: ";
        let (bytes, mut at, mut start) = (file.as_bytes(), 0, None);
        while at < bytes.len() {
            if has_at(bytes, at, MARK) {
                let end_of_name = at + MARK.len() + name.len();
                if start.is_some() {
                    break;
                } else if has_at(bytes, at + MARK.len(), name.as_bytes()) && has_at(bytes, end_of_name, b"\n")
                {
                    start = Some(end_of_name + 1);
                }
            }
            at += 1;
        }
        let start = start.expect("the file has no query of this name");
        Self(Cow::Borrowed(file.split_at(at).0.split_at(start).1.trim_ascii_end()))
    }

    /// A statement that is put together at run time. It is planned each time, for the values that it is given.
    pub fn built(sql: String) -> Self {
        Self(Cow::Owned(sql))
    }

    pub fn sql(&self) -> &str {
        &self.0
    }

    /// The text of a named query, under which a host can keep its plan.
    pub fn lasting_sql(&self) -> Option<&'static str> {
        if let Cow::Borrowed(sql) = self.0 { Some(sql) } else { None }
    }

    pub fn execute(&self, tx: &impl Transaction, args: &[Arg<'_>]) -> Result<()> {
        tx.run(self, args, |_| Ok(()))
    }

    /// Each row as a struct, whose fields are named after columns.
    pub fn rows<T: DeserializeOwned>(&self, tx: &impl Transaction, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        tx.run(self, args, |row| row.read().map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub fn optional_row<T: DeserializeOwned>(
        &self,
        tx: &impl Transaction,
        args: &[Arg<'_>],
    ) -> Result<Option<T>> {
        Ok(self.rows(tx, args)?.pop())
    }

    pub fn row<T: DeserializeOwned>(&self, tx: &impl Transaction, args: &[Arg<'_>]) -> Result<T> {
        self.optional_row(tx, args)?.ok_or_else(no_row)
    }

    /// The only column of each row.
    pub fn values<T: DeserializeOwned>(&self, tx: &impl Transaction, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let mut values = Vec::new();
        tx.run(self, args, |row| row.read_only_column().map(|value| values.push(value)))?;
        Ok(values)
    }

    pub fn optional_value<T: DeserializeOwned>(
        &self,
        tx: &impl Transaction,
        args: &[Arg<'_>],
    ) -> Result<Option<T>> {
        Ok(self.values(tx, args)?.pop())
    }

    pub fn value<T: DeserializeOwned>(&self, tx: &impl Transaction, args: &[Arg<'_>]) -> Result<T> {
        self.optional_value(tx, args)?.ok_or_else(no_row)
    }
}

fn no_row() -> Error {
    Error::internal("a query that always gives a row gave none")
}

const fn has_at(bytes: &[u8], at: usize, wanted: &[u8]) -> bool {
    let mut same = 0;
    while same < wanted.len() && at + same < bytes.len() && bytes[at + same] == wanted[same] {
        same += 1;
    }
    same == wanted.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_runs_from_its_whole_name_to_the_next() {
        let file = "-- About.\n\n-- name: FIND_ALL\nSELECT 1\n\n-- name: FIND\n-- $1 id\nSELECT 2\n";
        assert_eq!(Query::named(file, "FIND_ALL").sql(), "SELECT 1");
        assert_eq!(Query::named(file, "FIND").sql(), "-- $1 id\nSELECT 2");
    }
}
