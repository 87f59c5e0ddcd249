//! What the event catalogue says of an event.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use angarium_core::error::{Error, Result};
use angarium_core::schema::{Schema, Stop};
use serde::Deserialize;
use uuid::Uuid;

use super::payload::Payload;
use crate::database::table::Index;
use crate::database::{Row, Transaction};
use crate::host::Host;
use crate::{args, queries};

queries!("queries.sql": LOAD_SCHEMA, LIST_DEFINED_EVENTS);

const BY_NAME: Index<1> =
    Index { table: "event_types", name: "event_types_pkey", columns: ["name"], condition: "true" };

const MAX_COMPILED: usize = 256;

thread_local! {
    /// By the revision of the definition, which changes whenever the definition does.
    static COMPILED: RefCell<HashMap<Uuid, Option<Rc<Schema>>>> = RefCell::default();
}

#[derive(Deserialize)]
struct Definition {
    wire_type: Option<String>,
    revision: Uuid,
}

/// An event's place in the catalogue. It is read only when it is needed, and then once.
pub struct Entry<'a> {
    pub name: &'a str,
    definition: OnceCell<Option<Definition>>,
}

impl<'a> Entry<'a> {
    pub fn new(name: &'a str) -> Self {
        Self { name, definition: OnceCell::new() }
    }

    fn definition(&self, tx: &impl Transaction) -> Result<Option<&Definition>> {
        let mut found = None;
        if self.definition.get().is_none() {
            tx.find(&BY_NAME, self.name, &["wire_type", "revision"], |row| {
                row.read().map(|row| found = Some(row))
            })?;
        }
        Ok(self.definition.get_or_init(|| found).as_ref())
    }

    /// The name that receivers see, if it is another.
    pub fn wire_type(&self, tx: &impl Transaction) -> Result<Option<&str>> {
        Ok(self.definition(tx)?.and_then(|definition| definition.wire_type.as_deref()))
    }

    pub fn enforce<T: Transaction>(&self, tx: &T, payload: &dyn Payload) -> Result<()> {
        let Some(definition) = self.definition(tx)? else { return Err(self.undefined(tx)?) };
        let Some(schema) = self.schema(tx, definition.revision)? else { return Ok(()) };
        // A row that is too large is recorded as such, and never sent.
        let Ok(json) = payload.json() else { return Ok(()) };
        loop {
            match schema.check(self.name, json, T::Host::is_canceled) {
                Ok(()) => return Ok(()),
                Err(Stop::Refused(why)) => return Err(why),
                // The validator runs on a stack of its own, so it only stops there, and the call ends here.
                Err(Stop::Canceled) => tx.host().stop_if_canceled(),
            }
        }
    }

    fn undefined(&self, tx: &impl Transaction) -> Result<Error> {
        let defined: Vec<String> = LIST_DEFINED_EVENTS.values(tx, args![])?;
        let detail = if defined.is_empty() {
            "No event is defined.".to_owned()
        } else {
            format!("Defined events include: {}.", defined.join(", "))
        };
        let hint = "Define it with angarium.define_event, or turn angarium.strict_events off.";
        Ok(Error::invalid(format!("event {:?} is not defined", self.name), hint).with_detail(detail))
    }

    fn schema(&self, tx: &impl Transaction, revision: Uuid) -> Result<Option<Rc<Schema>>> {
        if let Some(known) = COMPILED.with_borrow(|compiled| compiled.get(&revision).cloned()) {
            return Ok(known);
        }
        let json: Option<String> = LOAD_SCHEMA.optional_value(tx, args![self.name])?;
        let schema = json.as_deref().map(Schema::compile).transpose()?.map(Rc::new);
        COMPILED.with_borrow_mut(|compiled| {
            if compiled.len() >= MAX_COMPILED {
                compiled.clear();
            }
            compiled.insert(revision, schema.clone());
        });
        Ok(schema)
    }
}
