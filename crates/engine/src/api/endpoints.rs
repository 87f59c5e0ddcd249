//! The routes that show and change endpoints.

use angarium_core::error::Result;
use angarium_core::json::Member;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::attributes::{self, Attributes};
use super::call::Call;
use super::extract::{Body, NoContent, Query, invalid};
use super::page::{Order, Page, Pagination};
use super::shown_time::ShownTime;
use crate::database::{self, Transaction};
use crate::endpoints::{self, Authority, EndpointSpec, Registered, Status, StoredEndpoint};
use crate::{args, queries};

queries!("queries.sql": LIST_ENDPOINTS, HAS_FAILED_LAST, PAUSE, ENABLE, VERIFY, UNVERIFY, NOTE_UNVERIFIED, DELETE_ENDPOINT);

#[derive(Serialize, JsonSchema)]
struct Endpoint {
    id: Uuid,
    owner: String,
    name: Option<String>,
    url: String,
    status: Status,
    subscribed_events: Vec<String>,
    filter: Option<String>,
    rate_limit: Option<f64>,
    public_key: Option<String>,
    allow_private_network: bool,
    allowed_networks: Vec<String>,
    last_attempt_failed: bool,
    consecutive_failures: i32,
    status_changed_at: Option<ShownTime>,
    created_at: ShownTime,
    updated_at: ShownTime,
}

impl Endpoint {
    fn of(tx: &impl Transaction, stored: StoredEndpoint) -> Result<Self> {
        Ok(Self {
            last_attempt_failed: HAS_FAILED_LAST
                .optional_value(tx, args![stored.id, &stored.owner])?
                .unwrap_or(false),
            id: stored.id,
            owner: stored.owner,
            name: stored.name,
            url: stored.url,
            status: stored.status,
            subscribed_events: stored.subscribed_events,
            filter: stored.filter,
            rate_limit: stored.rate_limit,
            public_key: stored.public_key,
            allow_private_network: stored.allow_private_network,
            allowed_networks: stored.allowed_networks,
            consecutive_failures: stored.consecutive_failures,
            status_changed_at: stored.status_changed_at.map(ShownTime),
            created_at: ShownTime(stored.created_at),
            updated_at: ShownTime(stored.updated_at),
        })
    }

    /// A receiver verifies ed25519 with the public key, so the private one stays in the database.
    fn receivers_secret(&self, secret: String) -> String {
        self.public_key.clone().unwrap_or(secret)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct OneEndpoint {
    endpoint: Endpoint,
}

#[derive(Serialize, JsonSchema)]
pub struct EndpointList {
    endpoints: Vec<Endpoint>,
    pagination: Pagination,
}

#[derive(Serialize, JsonSchema)]
pub struct CreatedEndpoint {
    endpoint: EndpointWithSecret,
}

#[derive(Serialize, JsonSchema)]
struct EndpointWithSecret {
    #[serde(flatten)]
    endpoint: Endpoint,
    signing_secret: String,
}

#[derive(Serialize, JsonSchema)]
pub struct RotatedSecret {
    endpoint: Endpoint,
    signing_secret: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct NewEndpoint {
    #[schemars(with = "Attributes<true>")]
    endpoint: Member<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct EndpointChange {
    #[schemars(with = "Attributes<false>")]
    endpoint: Member<Map<String, Value>>,
}

pub fn list(call: &Call<'_, impl Transaction>, Query(page): Query<Page>) -> Result<EndpointList> {
    let (stored, pagination) =
        page.of(call.tx, &LIST_ENDPOINTS, &[call.token.scope()], Order::NewestFirst)?;
    let endpoints = stored.into_iter().map(|stored| Endpoint::of(call.tx, stored)).collect::<Result<_>>()?;
    Ok(EndpointList { endpoints, pagination })
}

pub fn show(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneEndpoint> {
    Ok(OneEndpoint { endpoint: Endpoint::of(call.tx, call.subject()?.endpoint.clone())? })
}

fn show_changed(call: &Call<'_, impl Transaction>) -> Result<OneEndpoint> {
    Ok(OneEndpoint { endpoint: Endpoint::of(call.tx, StoredEndpoint::find(call.tx, call.subject()?.id)?)? })
}

fn read_spec<T>(
    call: &Call<'_, T>,
    current: &StoredEndpoint,
    given: Member<Map<String, Value>>,
) -> Result<EndpointSpec> {
    attributes::read(&call.token, current, given.into_given().ok_or_else(|| invalid("endpoint is required"))?)
}

fn authority<T>(call: &Call<'_, T>) -> Authority {
    Authority::Token { may_open_private_network: call.token.may_write("allow_private_network") }
}

pub fn create(call: &Call<'_, impl Transaction>, Body(body): Body<NewEndpoint>) -> Result<CreatedEndpoint> {
    let owner = &call.token.owner;
    let status = if call.token.create_unverified { Status::Unverified } else { Status::Enabled };
    let mut spec = read_spec(
        call,
        &StoredEndpoint { owner: owner.clone(), status, ..StoredEndpoint::default() },
        body.endpoint,
    )?;
    if spec.subscribed_events.is_absent() {
        spec.subscribed_events = Member::Null;
    }
    let new = endpoints::NewEndpoint { owner, status, secret: None, is_one_off: false };
    let Registered { endpoint, secret } = endpoints::create(call.tx, new, &spec, authority(call))?;
    let endpoint = Endpoint::of(call.tx, endpoint)?;
    Ok(CreatedEndpoint {
        endpoint: EndpointWithSecret { signing_secret: endpoint.receivers_secret(secret), endpoint },
    })
}

pub fn update(call: &Call<'_, impl Transaction>, Body(body): Body<EndpointChange>) -> Result<OneEndpoint> {
    let before = StoredEndpoint::lock(call.tx, call.subject()?.id)?;
    let spec = read_spec(call, &before, body.endpoint)?;
    let after = endpoints::update(call.tx, &before, &[&spec], authority(call))?;
    // The holder of a token could otherwise read or use the operator's credentials at a host of its choice.
    if endpoints::is_elsewhere(&before.url, &after.url) {
        if after.sealed_certificate.is_some() || after.signer.is_some() || after.header_source.is_some() {
            return Err(invalid(
                "the endpoint's credentials are not for another host: ask its operator to move it",
            ));
        } else if after.sealed_headers.is_some() && spec.custom_headers.is_absent() {
            return Err(invalid(
                "the stored headers are not for another host: give the custom headers again, or remove them",
            ));
        }
    }
    if call.token.create_unverified && after.url != before.url {
        if before.status == Status::Enabled {
            return change_status(call, &UNVERIFY);
        }
        // One that is off stays off, or a ping would undo an operator's pause.
        NOTE_UNVERIFIED.execute(call.tx, args![before.id, &before.owner])?;
    }
    show_changed(call)
}

pub fn delete(call: &Call<'_, impl Transaction>, (): ()) -> Result<NoContent> {
    DELETE_ENDPOINT.execute(call.tx, args![call.subject()?.id]).map(|()| NoContent)
}

pub fn rotate_secret(call: &Call<'_, impl Transaction>, (): ()) -> Result<RotatedSecret> {
    let secret = endpoints::rotate_secret(call.tx, call.subject()?.id, None, None)?;
    let OneEndpoint { endpoint } = show_changed(call)?;
    Ok(RotatedSecret { signing_secret: endpoint.receivers_secret(secret), endpoint })
}

pub fn pause(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneEndpoint> {
    change_status(call, &PAUSE)
}

pub fn verify(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneEndpoint> {
    change_status(call, &VERIFY)
}

pub fn enable(call: &Call<'_, impl Transaction>, (): ()) -> Result<OneEndpoint> {
    let endpoint = StoredEndpoint::lock(call.tx, call.subject()?.id)?;
    if call.token.needs_ping() && endpoint.status == Status::Unverified {
        Err(invalid("the endpoint is unverified: it is enabled when it answers a ping"))
    } else if call.token.needs_ping() && endpoint.left_unverified == Some(true) {
        change_status(call, &UNVERIFY)
    } else {
        change_status(call, &ENABLE)
    }
}

fn change_status(call: &Call<'_, impl Transaction>, change: &database::Query) -> Result<OneEndpoint> {
    change.execute(call.tx, args![call.subject()?.id])?;
    show_changed(call)
}
