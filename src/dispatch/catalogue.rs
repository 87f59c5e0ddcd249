//! The event catalogue: checking a definition, and holding `dispatch` to it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use angarium_core::event;
use angarium_core::refusal::Refusal;
use angarium_core::schema::{Schema, Stop};
use pgrx::prelude::*;
use uuid::Uuid;

use super::payload::Payload;
use crate::pg::error::{self, OrRaise};
use crate::pg::process;
use crate::pg::spi::{self, Spi, statement};
use crate::pg::table::{self, Index};

statement!(SCHEMA = "schema.sql");
statement!(KNOWN_EVENTS = "known_events.sql");

const BY_NAME: Index<1> =
    Index { table: c"event_types", name: c"event_types_pkey", columns: [c"name"], condition: "true" };

const MAX_COMPILED: usize = 256;

thread_local! {
    /// By the revision of the definition, which changes whenever the definition does.
    static COMPILED: RefCell<HashMap<Uuid, Option<Rc<Schema>>>> = RefCell::default();
}

pub struct Definition {
    pub wire_type: Option<String>,
    revision: Uuid,
}

impl Definition {
    pub fn find(name: &str) -> Option<Self> {
        let mut found = None;
        table::find(&BY_NAME, name, [c"wire_type", c"revision"], |mut row| {
            found =
                Some(Self { wire_type: row.get::<Option<&str>>().map(str::to_owned), revision: row.get() });
        });
        found
    }
}

/// Refuses an undefined event, and a payload that misses its schema.
pub fn enforce(name: &str, definition: Option<&Definition>, payload: &Payload<'_>) -> Result<(), Refusal> {
    let Some(definition) = definition else {
        let known =
            spi::connect_as_superuser(|spi| spi.run(&KNOWN_EVENTS, &[]).one().get::<&str>().to_owned());
        let hint = "Define it with angarium.define_event, or turn angarium.strict_events off.";
        return Err(Refusal::invalid(format!("event {name:?} is not defined"), hint).with_detail(known));
    };
    let compile = |spi: &Spi| {
        let schema = spi.run(&SCHEMA, &[spi.arg(name)]).next()?.get::<Option<&str>>()?;
        Some(Rc::new(Schema::compile(schema).or_raise()))
    };
    let schema = COMPILED.with_borrow_mut(|compiled| {
        if compiled.len() > MAX_COMPILED {
            compiled.clear();
        }
        compiled.entry(definition.revision).or_insert_with(|| spi::connect_as_superuser(compile)).clone()
    });
    // A row that is too large is recorded as such, and never sent.
    let Some((schema, json)) = schema.and_then(|schema| Some((schema, payload.json().ok()?))) else {
        return Ok(());
    };
    // The validator runs on a stack of its own, so it only stops there, and the error is raised here.
    loop {
        match schema.check(name, json.0, process::is_canceled) {
            Ok(()) => return Ok(()),
            Err(Stop::Refused(why)) => return Err(why),
            Err(Stop::Canceled) => {
                check_for_interrupts!();
            }
        }
    }
}

#[pg_extern(sql = false)]
pub fn parse_event_name(name: Option<&str>) -> &str {
    event::parse_own_name(error::required(name, "event", "Name the event, such as 'invoice.paid'."))
        .or_raise()
}

#[pg_extern(sql = false)]
fn check_schema(schema: &str) {
    Schema::compile(schema).or_raise();
}
