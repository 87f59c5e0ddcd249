//! The checks behind `sql/endpoints.sql`. Each raises, or returns its input as it is stored.

use angarium_core::destination::Destination;
use angarium_core::refusal::{Kind, Refusal};
use angarium_core::retry::Schedule;
use angarium_core::signature::standard::Secret;
use angarium_core::{event, headers, send, text};
use pgrx::prelude::*;

use super::load::parse_networks;
use crate::pg::error::{self, OrRaise};
use crate::settings::Settings;

#[pg_extern(sql = false)]
fn parse_url(
    url: Option<&str>,
) -> TableIterator<'static, (name!(url, String), name!(basic_auth, Option<String>))> {
    let url =
        error::required(url, "endpoint URL", "Give a full URL, such as 'https://example.com/webhooks'.");
    let destination = Destination::parse(url).or_raise();
    TableIterator::once((destination.url, destination.basic_auth))
}

/// The check that each delivery repeats. A host that does not resolve now passes.
#[pg_extern(sql = false)]
fn check_address(url: &str, allow_private_network: bool, networks: &str) {
    let settings = Settings::load();
    let destination = Destination::parse(url).or_raise();
    let policy =
        destination.policy(&settings.url_rules, allow_private_network, parse_networks(networks)).or_raise();
    if destination.literal.is_some() || policy.allows_everything() {
        return;
    }
    let host = &destination.origin.host;
    send::look_up_blocking(host, settings.client.nameservers, settings.open_timeout, || {
        check_for_interrupts!();
    })
    .map_err(|error| {
        Refusal::new(Kind::Unavailable, format!("could not look up {host:?}: {error}"), "Try again.")
    })
    .and_then(|addresses| policy.check(host, &addresses))
    .or_raise();
}

#[pg_extern(sql = false)]
fn parse_patterns<'a>(patterns: Option<Array<'a, &'a str>>) -> Vec<String> {
    let hint = "List event names or patterns, such as '{invoice.*}'; '{*}' takes every event.";
    let patterns = error::required(patterns, "subscribed_events", hint);
    event::parse_patterns(patterns.iter().map(|pattern| error::required(pattern, "event pattern", hint)))
        .or_raise()
}

#[pg_extern(sql = false)]
fn parse_secret(secret: &str) -> &str {
    text::check_length("signing secret", secret, 4096).or_raise();
    Secret::parse(secret).or_raise();
    text::trim(secret)
}

#[pg_extern(sql = false)]
fn check_headers(headers: &str, has_basic_auth: bool) {
    if headers::parse(headers).or_raise().contains_key("authorization") && has_basic_auth {
        Err(Refusal::invalid(
            "endpoint has both a user in its URL and an Authorization header",
            "Keep one of the two.",
        ))
        .or_raise()
    }
}

#[pg_extern(sql = false)]
fn parse_retry_schedule(schedule: &str) -> &str {
    schedule.parse::<Schedule>().or_raise();
    text::trim(schedule)
}
