//! The routes that show deliveries and their attempts, and that send them.

use angarium_core::attempt::Outcome;
use angarium_core::error::{Error, Result};
use angarium_core::json::Member;
use angarium_core::text;
use jiff::fmt::temporal::Pieces;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::call::{Call, Subject};
use super::extract::{Body, Query, Verbatim, invalid};
use super::page::{Order, Page, Pagination};
use super::shown_time::ShownTime;
use crate::database::Transaction;
use crate::{args, queries};

queries!("queries.sql": LIST_DELIVERIES, FIND_DELIVERY, LOAD_PAYLOAD, LIST_ATTEMPTS, PING, REDELIVER, REPLAY);

#[derive(
    Deserialize, Serialize, JsonSchema, strum::EnumString, strum::VariantNames, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
enum State {
    Pending,
    Delivering,
    Succeeded,
    Exhausted,
    Blocked,
    Gone,
    Canceled,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Delivery {
    id: Uuid,
    endpoint_id: Uuid,
    event_id: Uuid,
    event: String,
    state: State,
    held: bool,
    attempt_count: i32,
    next_attempt_at: Option<ShownTime>,
    last_attempt_at: Option<ShownTime>,
    created_at: ShownTime,
    updated_at: ShownTime,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Attempt {
    id: Uuid,
    delivery_id: Uuid,
    attempt: Option<i32>,
    outcome: Outcome,
    response_code: Option<i32>,
    response_body: Option<String>,
    error: Option<String>,
    /// In seconds.
    duration: Option<f64>,
    created_at: ShownTime,
}

#[derive(Serialize, JsonSchema)]
pub struct OneDelivery {
    delivery: Delivery,
}

#[derive(Serialize, JsonSchema)]
pub struct DeliveryList {
    deliveries: Vec<Delivery>,
    pagination: Pagination,
}

#[derive(Serialize, JsonSchema)]
pub struct AttemptList {
    attempts: Vec<Attempt>,
    pagination: Pagination,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Filter {
    #[schemars(with = "State", skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    /// An event's exact name.
    #[schemars(with = "String", skip_serializing_if = "Option::is_none")]
    event: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Span {
    #[schemars(with = "ShownTime")]
    since: Member<String>,
    #[schemars(with = "Option<ShownTime>")]
    until: Member<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Replayed {
    replayed: i64,
}

pub fn list(
    call: &Call<'_, impl Transaction>,
    (Query(page), Query(filter)): (Query<Page>, Query<Filter>),
) -> Result<DeliveryList> {
    let Subject { id, endpoint } = call.subject()?;
    let state = filter.state.map(|state| text::parse_choice::<State>("state", &state)).transpose()?;
    let args = args![*id, &endpoint.owner, state.map(<&str>::from), filter.event];
    let (deliveries, pagination) = page.of(call.tx, &LIST_DELIVERIES, args, Order::NewestFirst)?;
    Ok(DeliveryList { deliveries, pagination })
}

pub fn show(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneDelivery> {
    find(call.tx, call.subject()?.id)
}

fn find(tx: &impl Transaction, id: Uuid) -> Result<OneDelivery> {
    Ok(OneDelivery { delivery: FIND_DELIVERY.row(tx, args![id])? })
}

pub fn show_payload(call: &Call<'_, impl Transaction>, (): ()) -> Result<Verbatim> {
    let Subject { id, endpoint } = call.subject()?;
    let event = find(call.tx, *id)?.delivery.event_id;
    let payload = LOAD_PAYLOAD.optional_value(call.tx, args![event, &endpoint.owner])?;
    payload.map(Verbatim).ok_or_else(|| Error::not_found("its event was deleted", ""))
}

pub fn list_attempts(call: &Call<'_, impl Transaction>, Query(page): Query<Page>) -> Result<AttemptList> {
    let Subject { id, endpoint } = call.subject()?;
    let (attempts, pagination) =
        page.of(call.tx, &LIST_ATTEMPTS, args![*id, &endpoint.owner], Order::NewestFirst)?;
    Ok(AttemptList { attempts, pagination })
}

pub fn ping(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneDelivery> {
    find(call.tx, PING.value(call.tx, args![call.subject()?.id])?)
}

pub fn redeliver(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneDelivery> {
    REDELIVER.execute(call.tx, args![call.subject()?.id])?;
    show(call, ())
}

pub fn replay(call: &Call<'_, impl Transaction>, Body(span): Body<Span>) -> Result<Replayed> {
    let since = check_instant("since", span.since.given().ok_or_else(|| invalid("since is required"))?)?;
    let until = span.until.given().map(|until| check_instant("until", until)).transpose()?;
    Ok(Replayed { replayed: REPLAY.value(call.tx, args![call.subject()?.id, since, until])? })
}

/// Postgres reads it, but would also take `yesterday`, and a time without its zone.
fn check_instant<'a>(name: &str, given: &'a str) -> Result<&'a str> {
    match Pieces::parse(given.trim()) {
        Ok(pieces) if pieces.offset().is_some() => Ok(given.trim()),
        _ => Err(invalid(format!("{name} must be a time with its zone, such as 2026-07-04T12:00:00Z"))),
    }
}
