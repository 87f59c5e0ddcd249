//! Lists, a page at a time.

use angarium_core::error::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::extract::{self, invalid};
use crate::database::{Arg, Query, Row, Transaction};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Page {
    /// 50 by default, and at most 200.
    #[schemars(with = "AnyInteger", skip_serializing_if = "Option::is_none")]
    limit: Option<String>,
    #[schemars(with = "AnyInteger", skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
    /// `first`, or a page's `next_cursor`. Leaves `total` uncounted.
    #[schemars(with = "String", skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
}

/// One that is out of range is taken as the nearest that is allowed.
#[derive(JsonSchema)]
#[schemars(inline, extend("type" = "integer"))]
struct AnyInteger;

#[derive(Serialize, JsonSchema)]
pub struct Pagination {
    limit: usize,
    offset: usize,
    count: usize,
    total: Option<i64>,
    next_cursor: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Order {
    /// Ids begin with their time.
    NewestFirst,
    ByName,
}

impl Page {
    /// One page of the rows that `list` gives. Each is planned afresh, since lists differ so much in length.
    pub fn of<R: DeserializeOwned>(
        &self,
        tx: &impl Transaction,
        list: &Query,
        args: &[Arg<'_>],
        order: Order,
    ) -> Result<(Vec<R>, Pagination)> {
        let limit = whole_number("limit", &self.limit)?
            .filter(|&limit| limit >= 1.0)
            .map_or(50.0, |limit| limit.min(200.0)) as usize;
        let offset = whole_number("offset", &self.offset)?
            .map_or(0.0, |offset| offset.clamp(0.0, 2_f64.powi(52))) as usize;
        let (key, direction, comparison) = match order {
            Order::NewestFirst => ("id", "DESC", "<"),
            Order::ByName => ("name", "ASC", ">"),
        };
        let list = list.sql().trim_end_matches(';');

        let (mut page_args, mut condition) = (args.to_vec(), "true".to_owned());
        if let Some(cursor) = self.cursor.as_deref().filter(|&cursor| cursor != "first") {
            page_args.push(match order {
                Order::NewestFirst => extract::parse_id(cursor)
                    .ok_or_else(|| invalid("cursor is not one that a page gave"))?
                    .into(),
                Order::ByName => cursor.into(),
            });
            condition = format!("{key} {comparison} ${}", page_args.len());
        }
        // One row more shows whether there is a next page.
        let page = format!(
            "SELECT *, {key}::text AS cursor FROM ({list}) list WHERE {condition} ORDER BY {key} {direction} LIMIT {} OFFSET {offset}",
            limit + 1
        );
        let (mut rows, mut last_key, mut next_cursor) = (Vec::new(), None, None);
        tx.run(&Query::built(page), &page_args, |row| {
            if rows.len() == limit {
                next_cursor = last_key.take();
            } else {
                rows.push(row.read()?);
                last_key = Some(row.get("cursor")?);
            }
            Ok(())
        })?;

        // Counting takes as long as the list is long, which a cursor is there to avoid.
        let count_all = || Query::built(format!("SELECT count(*) FROM ({list}) list")).value(tx, args);
        let total = self.cursor.is_none().then(count_all).transpose()?;
        let pagination = Pagination { limit, offset, count: rows.len(), total, next_cursor };
        Ok((rows, pagination))
    }
}

/// It may have more digits than an integer holds.
fn whole_number(name: &str, given: &Option<String>) -> Result<Option<f64>> {
    let Some(given) = given else { return Ok(None) };
    let has_only_digits = given.strip_prefix('-').unwrap_or(given).bytes().all(|byte| byte.is_ascii_digit());
    let number = given.parse().ok().filter(|_| has_only_digits);
    number.map(Some).ok_or_else(|| invalid(format!("{name} must be a whole number")))
}
