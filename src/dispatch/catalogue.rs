//! The event catalogue: checking a definition, and holding `dispatch` to it.

use std::cell::RefCell;
use std::collections::HashMap;

use angarium_core::event;
use angarium_core::refusal::Refusal;
use angarium_core::schema::Schema;
use pgrx::prelude::*;
use uuid::Uuid;

use super::payload::Payload;
use crate::pg::error::{self, OrRaise};
use crate::pg::spi::{Spi, statement};
use crate::settings;

statement!(DEFINITION = "definition.sql");
statement!(SCHEMA = "schema.sql");
statement!(KNOWN_EVENTS = "known_events.sql");

const MAX_COMPILED: usize = 256;

thread_local! {
    /// By the revision of the definition, which changes whenever the definition does.
    static COMPILED: RefCell<HashMap<Uuid, Schema>> = RefCell::default();
}

/// Under `strict_events`, raises for an undefined event and for a payload that misses its schema.
pub fn enforce(spi: &Spi, name: &str, payload: &Payload<'_>) {
    if !settings::strict_events() || name == event::PING {
        return;
    }
    let Some(mut definition) = spi.run(&DEFINITION, &[spi.arg(name)]).next() else {
        let known: &str = spi.run(&KNOWN_EVENTS, &[]).one().get();
        let hint = "Define it with angarium.define_event, or turn angarium.strict_events off.";
        return Err(Refusal::invalid(format!("event {name:?} is not defined"), hint).with_detail(known))
            .or_raise();
    };
    let Some(revision) = definition.get::<Option<Uuid>>() else { return };
    COMPILED.with_borrow_mut(|compiled| {
        if compiled.len() > MAX_COMPILED {
            compiled.clear();
        }
        let compile = || Schema::compile(spi.run(&SCHEMA, &[spi.arg(name)]).one().get()).or_raise();
        compiled.entry(revision).or_insert_with(compile).check(name, payload.json().0).or_raise();
    });
}

#[pg_extern(sql = false)]
pub fn parse_event_name(name: Option<&str>) -> &str {
    event::parse_name(error::required(name, "event", "Name the event, such as 'invoice.paid'.")).or_raise()
}

#[pg_extern(sql = false)]
fn patterns_matching(name: &str) -> Vec<String> {
    event::patterns_matching(name)
}

#[pg_extern(sql = false)]
fn check_schema(schema: &str) {
    Schema::compile(schema).or_raise();
}
