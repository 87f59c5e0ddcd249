//! The checks behind `sql/endpoints.sql`. Each raises, or returns its input as it is stored.

use angarium_core::destination::Destination;
use angarium_core::headers::{self, Source};
use angarium_core::oauth::Credentials;
use angarium_core::refusal::{Kind, Refusal};
use angarium_core::retry::Schedule;
use angarium_core::signature::{Scheme, hmac};
use angarium_core::{event, text};
use angarium_http as send;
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
    let destination = Destination::parse_pasted(url).or_raise();
    TableIterator::once((destination.url, destination.basic_auth))
}

/// The check that each delivery repeats. A host that does not resolve now passes.
#[pg_extern(sql = false)]
fn check_address(url: &str, allow_private_network: bool, networks: &str) {
    let settings = Settings::load().or_raise();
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

/// With no scheme, the secret is for a user's signer and only has to be there.
#[pg_extern(sql = false)]
fn parse_secret<'a>(secret: &'a str, signing: Option<&str>) -> &'a str {
    match signing {
        Some(signing) => {
            signing.parse().and_then(|scheme: Scheme| scheme.signer(secret)).map(drop).or_raise()
        }
        None => hmac::Key::parse(secret).map(drop).or_raise(),
    }
    text::trim(secret)
}

/// No two of an endpoint's options may set the same header.
#[pg_extern(sql = false)]
fn check_headers(custom: &str, has_basic_auth: bool, has_oauth: bool, signing: &str) {
    let custom = headers::parse(custom, Source::User).or_raise();
    let scheme: Scheme = signing.parse().or_raise();
    let mut names: Vec<&str> = custom.keys().chain(scheme.own_headers()).map(|name| name.as_str()).collect();
    names.extend([has_basic_auth, has_oauth].into_iter().filter_map(|has| has.then_some("authorization")));
    names.sort_unstable();
    if let Some([name, _]) = names.array_windows().find(|[one, next]| one == next) {
        Err(Refusal::invalid(
            format!("header \"{name}\" is set by two of the endpoint's options"),
            "Keep it in one of custom_headers, signing, oauth and the URL, whose user sets Authorization.",
        ))
        .or_raise()
    }
}

/// What is wrong with the headers that a hook returned, if anything.
#[pg_extern(sql = false)]
fn flaw_in_headers(json: &str, from_signer: bool) -> Option<String> {
    headers::parse(json, if from_signer { Source::Signer } else { Source::User }).err().map(|why| why.message)
}

#[pg_extern(sql = false)]
fn parse_retry_schedule(schedule: &str) -> &str {
    schedule.parse::<Schedule>().or_raise();
    text::trim(schedule)
}

/// Returns the token URL.
#[pg_extern(sql = false)]
fn parse_oauth(options: &str) -> String {
    options.parse::<Credentials>().or_raise().token_url.url
}

#[pg_extern(sql = false)]
fn check_certificate(pem: &str) {
    send::Identity::new(pem).certified_key().or_raise();
}
