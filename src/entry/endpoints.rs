//! Registering endpoints, their secrets, and sending to one place.

use angarium_core::error::Result;
use angarium_core::json;
use angarium_engine::delivery::{self, Preview};
use angarium_engine::endpoints::{
    self, Authority, EndpointSpec, NewEndpoint, Registered, Status, StoredEndpoint,
};
use angarium_engine::routing::Event;
use angarium_engine::time::Time;

use super::dispatch::parse_event_name;
use crate::append::{owner, payload::Argument};
use crate::database::Session;
use crate::host::Extension;
use crate::pg::call::{Call, Returned, sql_functions};
use crate::pg::value::Value;

sql_functions!(create_endpoint, update_endpoint, send, rotate_secret, signing_secret, preview);

const TX: &Session = &Session::DEFINER;

fn create_endpoint(call: &Call<'_>) -> Result<Returned> {
    let status = call.get::<Option<&str>>("status")?.map_or(Ok(Status::Enabled), Status::parse_initial)?;
    let Registered { endpoint, secret } = register(call, status, false)?;
    Ok(Returned::row([endpoint.id.to_string(), secret]))
}

fn send(call: &Call<'_>) -> Result<Returned> {
    let Registered { endpoint, secret } = register(call, Status::Enabled, true)?;
    let (name, payload) =
        (parse_event_name(call.get("event")?), Argument::check(call.value("payload"), call.memory)?);
    let delivery = Event::new(name, &payload, &endpoint.owner).send_to(TX, endpoint.id, false)?;
    Ok(Returned::row([delivery.to_string(), secret]))
}

fn register(call: &Call<'_>, status: Status, is_one_off: bool) -> Result<Registered> {
    let owner = &owner::parse(call.value("owner"), call.memory)?;
    let new = NewEndpoint { owner, status, secret: call.get("secret")?, is_one_off };
    endpoints::create(TX, new, &read_spec(call)?, Authority::Caller)
}

fn read_spec(call: &Call<'_>) -> Result<EndpointSpec> {
    // The spec takes a filter as text, which has to mean what the caller's path does.
    if let Some(path) = call.printable("filter")?.and_then(Value::to_path) {
        endpoints::print_filter(TX, &path)?;
    }
    call.read_given()
}

fn update_endpoint(call: &Call<'_>) -> Result<Returned> {
    let before = StoredEndpoint::lock(TX, call.id("id")?)?;
    let reset = EndpointSpec::resetting(&call.get::<Option<Vec<_>>>("reset")?.unwrap_or_default())?;
    endpoints::update(TX, &before, &[&reset, &read_spec(call)?], Authority::Caller)?;
    Ok(Returned::nothing())
}

fn rotate_secret(call: &Call<'_>) -> Result<Returned> {
    endpoints::rotate_secret(TX, call.id("id")?, call.get("secret")?, call.get("grace")?).map(Returned::value)
}

fn signing_secret(call: &Call<'_>) -> Result<Returned> {
    endpoints::signing_secret(&Extension, &StoredEndpoint::find(TX, call.id("id")?)?).map(Returned::value)
}

fn preview(call: &Call<'_>) -> Result<Returned> {
    let at = call.get::<Option<Time>>("at")?.unwrap_or_else(Time::now);
    let Preview { url, headers, body } = delivery::preview(TX, call.id("delivery")?, at)?;
    Ok(Returned::row([url, json::print(&headers), body]))
}
