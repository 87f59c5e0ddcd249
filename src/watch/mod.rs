//! The row trigger that `watch` puts on a table.

mod mute;
mod nested_writes;

use std::cell::LazyCell;
use std::convert::Infallible;

use angarium_core::error::Result;
use angarium_core::text;
use angarium_engine::owners;
use angarium_engine::routing::{Event, Payload, check_payload_size};
use pgrx::prelude::*;
use uuid::Uuid;

use crate::append::{self, owner};
use crate::pg::error::OrRaise;
use crate::pg::memory;
use crate::pg::trigger::{self, Record};
use crate::pg::value::Value;
use crate::settings;

struct Watch<'a> {
    events: &'a str,
    /// The payload's keys, and the column for each.
    keys: &'a [String],
    sent_columns: Vec<i16>,
    owner_column: Option<i16>,
    ordering_column: Option<i16>,
}

/// A version of the row, with its owner.
struct Owned<'r> {
    record: Record<'r>,
    owner: String,
}

/// A row's payload, which is written only when some endpoint subscribes.
struct RowPayload<F>(LazyCell<Result<String>, F>);

impl<F: FnOnce() -> Result<String>> Payload for RowPayload<F> {
    fn json(&self) -> Result<&str> {
        self.0.as_deref().map_err(Clone::clone)
    }
}

#[pg_trigger]
fn on_watched_write<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, Infallible> {
    if mute::applies_to(trigger) {
        return Ok(None);
    }
    let arguments = trigger.extra_args().unwrap_or_default();
    // If it is broken, the write goes on, and health() reports the watch.
    if let Some(watch) = Watch::read(trigger, &arguments) {
        let (old, new) = trigger::records(trigger);
        let events = watch.dispatch_write(old, new).or_raise();
        if watch.ordering_column.is_some() {
            nested_writes::restore_order(events.into_iter().flatten().collect(), old, new).or_raise();
        }
    }
    Ok(None)
}

impl<'a> Watch<'a> {
    /// The arguments are as `sql/watches/watch.sql` writes them. None if the watch can no longer send.
    fn read(trigger: &PgTrigger<'a>, arguments: &'a [String]) -> Option<Self> {
        let [events, owner, ordering, keys @ ..] = arguments else { return None };
        let mut columns = trigger::columns_of_twin(trigger)?;
        let column = |place: &str| columns.get(place.parse::<usize>().ok()?.checked_sub(1)?).copied();
        let (owner_column, ordering_column) = (column(owner), column(ordering));
        let has_lost_owner = owner_column.is_none() && owner != "0";
        if has_lost_owner || !(1..=columns.len()).contains(&keys.len()) {
            return None;
        }
        columns.truncate(keys.len());
        Some(Self { events, keys, sent_columns: columns, owner_column, ordering_column })
    }

    fn dispatch_write(&self, old: Option<Record<'_>>, new: Option<Record<'_>>) -> Result<[Option<Uuid>; 2]> {
        match (self.owned(old)?, self.owned(new)?) {
            (Some(old), Some(new)) if old.owner == new.owner => {
                if self.sent_columns.iter().all(|&column| old.record.agrees_with(new.record, column)) {
                    return Ok([None, None]);
                }
                Ok([None, self.dispatch("updated", &new.owner, &[("new", new.record), ("old", old.record)])?])
            }
            // A row that changes hands leaves one owner and comes to the other.
            (old, new) => Ok([
                old.map_or(Ok(None), |old| self.dispatch("deleted", &old.owner, &[("old", old.record)]))?,
                new.map_or(Ok(None), |new| self.dispatch("created", &new.owner, &[("new", new.record)]))?,
            ]),
        }
    }

    /// None also if its owner is NULL.
    fn owned<'r>(&self, record: Option<Record<'r>>) -> Result<Option<Owned<'r>>> {
        let Some(record) = record else { return Ok(None) };
        let owner = match self.owner_column.map(|column| record.get(column)) {
            None => owners::APPLICATION.to_owned(),
            Some(None) => return Ok(None),
            Some(Some(value)) => {
                memory::current(|memory| owner::as_stored(owner::spell(value, memory)).map(String::from))?
            }
        };
        Ok(Some(Owned { record, owner }))
    }

    fn dispatch(&self, verb: &str, owner: &str, records: &[(&str, Record<'_>)]) -> Result<Option<Uuid>> {
        let (name, payload) =
            (format!("{}.{verb}", self.events), RowPayload(LazyCell::new(|| self.to_json(records))));
        memory::current(|memory| {
            let key = self.ordering_column.and_then(|column| records[0].1.get(column));
            // Cutting a key short can only put more rows in one group.
            let ordering_key = key.map(|key| text::cut(key.to_text(memory), text::MAX_NAME_CHARS));
            append::append(&Event { ordering_key, ..Event::new(&name, &payload, owner) }, None)
        })
    }

    fn to_json(&self, records: &[(&str, Record<'_>)]) -> Result<String> {
        let settings = settings::current();
        let values = records
            .iter()
            .flat_map(|(_, record)| self.sent_columns.iter().filter_map(|&column| record.get(column)));
        check_payload_size(values.map(Value::least_text_size).sum(), &settings)?;
        let member = |(key, record): &(&str, Record<'_>)| {
            memory::current(|memory| {
                format!("\"{key}\":{}", record.to_json(&self.sent_columns, self.keys, memory))
            })
        };
        let json = format!("{{{}}}", records.iter().map(member).collect::<Vec<_>>().join(","));
        check_payload_size(json.len(), &settings).map(|()| json)
    }
}
