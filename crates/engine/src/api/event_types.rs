//! The event catalogue, which every token can read.

use angarium_core::error::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::call::Call;
use super::extract::Query;
use super::page::{Order, Page, Pagination};
use crate::database::Transaction;
use crate::queries;

queries!("queries.sql": LIST_EVENT_TYPES);

#[derive(Deserialize, Serialize, JsonSchema)]
struct EventType {
    name: String,
    description: Option<String>,
    wire_type: String,
    schema: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
pub struct EventTypeList {
    event_types: Vec<EventType>,
    pagination: Pagination,
}

pub fn list(call: &Call<'_, impl Transaction>, Query(page): Query<Page>) -> Result<EventTypeList> {
    let (event_types, pagination) = page.of(call.tx, &LIST_EVENT_TYPES, &[], Order::ByName)?;
    Ok(EventTypeList { event_types, pagination })
}
