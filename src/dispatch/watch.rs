//! The row trigger that `watch` puts on a table.

use std::convert::Infallible;

use angarium_core::text;
use pgrx::prelude::*;
use uuid::Uuid;

use super::payload::{self, Payload};
use super::{Event, mute, overtaking};
use crate::owner;
use crate::pg::memory;
use crate::pg::trigger::{self, Record};
use crate::pg::value::Value;

struct Watch<'a> {
    events: &'a str,
    /// The payload's keys, which go with the first of `columns`.
    names: &'a [String],
    columns: Vec<i16>,
    owner_column: Option<i16>,
    ordering_column: Option<i16>,
}

#[pg_trigger]
fn on_watched_write<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, Infallible> {
    if mute::applies_to(trigger) {
        return Ok(None);
    }
    let arguments = trigger.extra_args().unwrap_or_default();
    // The write goes on, and health() reports the watch.
    let Some(watch) = Watch::read(trigger, &arguments) else { return Ok(None) };
    let (old, new) = trigger::records(trigger);
    let events = match (old.and_then(|old| watch.owned(old)), new.and_then(|new| watch.owned(new))) {
        (Some((old, was)), Some((new, owner))) if was == owner => {
            let is_same =
                watch.columns[..watch.names.len()].iter().all(|&column| old.agrees_with(new, column));
            [
                None,
                (!is_same)
                    .then(|| watch.dispatch("updated", &owner, &[("new", new), ("old", old)]))
                    .flatten(),
            ]
        }
        // A row that changes hands leaves one owner and comes to the other.
        (old, new) => [
            old.and_then(|(old, owner)| watch.dispatch("deleted", &owner, &[("old", old)])),
            new.and_then(|(new, owner)| watch.dispatch("created", &owner, &[("new", new)])),
        ],
    };
    if watch.ordering_column.is_some() {
        overtaking::restore_order(events.into_iter().flatten().collect(), old, new);
    }
    Ok(None)
}

impl<'a> Watch<'a> {
    /// The arguments are as `sql/watch.sql` writes them. None if the watch can no longer send.
    fn read(trigger: &PgTrigger<'a>, arguments: &'a [String]) -> Option<Self> {
        let [events, owner, ordering, names @ ..] = arguments else { return None };
        let columns = trigger::columns_of_twin(trigger)?;
        let column = |place: &str| columns.get(place.parse::<usize>().ok()?.checked_sub(1)?).copied();
        let (owner_column, ordering_column) = (column(owner), column(ordering));
        let has_lost_owner = owner_column.is_none() && owner != "0";
        (!has_lost_owner && (1..=columns.len()).contains(&names.len())).then_some(Self {
            events,
            names,
            columns,
            owner_column,
            ordering_column,
        })
    }

    fn owned<'r>(&self, record: Record<'r>) -> Option<(Record<'r>, String)> {
        let Some(column) = self.owner_column else { return Some((record, owner::APPLICATION.to_owned())) };
        let owner = record.get(column)?;
        Some((record, memory::current(|memory| owner::as_stored(owner::spell(owner, memory)).into_owned())))
    }

    fn dispatch(&self, verb: &str, owner: &str, records: &[(&str, Record<'_>)]) -> Option<Uuid> {
        let write = || {
            let sent = &self.columns[..self.names.len()];
            let values =
                records.iter().flat_map(|(_, record)| sent.iter().filter_map(|&column| record.get(column)));
            payload::check_size(values.map(Value::least_text_size).sum())?;
            let member = |(key, record): &(&str, Record<'_>)| {
                memory::current(|memory| format!("\"{key}\":{}", record.to_json(sent, self.names, memory)))
            };
            let json = format!("{{{}}}", records.iter().map(member).collect::<Vec<_>>().join(","));
            payload::check_size(json.len()).map(|()| json)
        };
        let name = format!("{}.{verb}", self.events);
        memory::current(|memory| {
            let key = self.ordering_column.and_then(|column| records[0].1.get(column));
            // Cutting a key short can only put more rows in one line.
            let ordering_key = key.map(|key| text::cut(key.to_text(memory), text::MAX_NAME_CHARS));
            Event { ordering_key, ..Event::new(&name, Payload::deferred(&write, memory), owner) }
                .dispatch(None)
        })
    }
}
