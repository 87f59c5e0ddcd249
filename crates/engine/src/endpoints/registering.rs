//! Creating and changing an endpoint: the checks that concern several of its options together.

use angarium_core::error::{Error, Result, present};
use angarium_core::headers::{self, Source};
use angarium_core::keyring::Purpose;
use uuid::Uuid;

use super::address::{self, Authority, is_elsewhere};
use super::signing_secret;
use super::spec::{EndpointSpec, PATTERNS_HINT};
use super::stored::{Status, StoredEndpoint};
use crate::database::Transaction;
use crate::host::Host;
use crate::time::Time;
use crate::{args, installation, queries};

queries!("queries.sql": COUNT_ENDPOINTS, LOCK_OWNER);

/// Within this many of its limit, an owner's registrations wait for each other.
const NEAR_LIMIT: usize = 100;

/// What is given only when an endpoint is made.
pub struct NewEndpoint<'a> {
    pub owner: &'a str,
    pub status: Status,
    /// None has one made.
    pub secret: Option<&'a str>,
    /// It is for one delivery, and no list shows it.
    pub is_one_off: bool,
}

pub struct Registered {
    pub endpoint: StoredEndpoint,
    pub secret: String,
}

pub fn create(
    tx: &impl Transaction,
    new: NewEndpoint<'_>,
    spec: &EndpointSpec,
    authority: Authority,
) -> Result<Registered> {
    present(spec.url.given(), "endpoint URL", "Give a full URL, such as 'https://example.com/webhooks'.")?;
    if !new.is_one_off && spec.subscribed_events.is_absent() {
        present(None, "subscribed_events", PATTERNS_HINT)?;
    }
    let blank = StoredEndpoint {
        id: Uuid::now_v7(),
        owner: new.owner.to_owned(),
        status: new.status,
        one_off: new.is_one_off,
        ..StoredEndpoint::default()
    };
    let mut endpoint = changed(tx, &blank, &[spec], authority)?;
    endpoint.created_at = endpoint.updated_at;
    if !new.is_one_off {
        check_owners_limit(tx, new.owner)?;
    }
    let secret = signing_secret::set_first(tx.host(), &mut endpoint, new.secret)?;
    installation::take_id_if_new(tx)?;
    endpoint.insert(tx)?;
    Ok(Registered { endpoint, secret })
}

/// Applies the changes, in their order, to an endpoint whose row the caller has locked.
pub fn update(
    tx: &impl Transaction,
    before: &StoredEndpoint,
    changes: &[&EndpointSpec],
    authority: Authority,
) -> Result<StoredEndpoint> {
    let mut after = changed(tx, before, changes, authority)?;
    signing_secret::follow_scheme(tx.host(), before, &mut after)?;
    if before.filter != after.filter {
        after.save_filter(tx)?;
    }
    after.save(tx)?;
    Ok(after)
}

fn changed(
    tx: &impl Transaction,
    before: &StoredEndpoint,
    changes: &[&EndpointSpec],
    authority: Authority,
) -> Result<StoredEndpoint> {
    let mut after = before.clone();
    changes.iter().try_for_each(|change| change.apply(tx, &mut after))?;

    let has_old_oauth = after.sealed_oauth.is_some() && after.sealed_oauth == before.sealed_oauth;
    if has_old_oauth && is_elsewhere(&before.url, &after.url) {
        let hint = "Pass oauth again with the new URL, or reset => '{oauth}'.";
        return Err(Error::invalid("the endpoint's OAuth2 tokens are not for another host", hint));
    }
    let asks_for_private = changes.iter().any(|change| change.allow_private_network.given().is_some());
    address::check_change(tx, before, &mut after, authority, asks_for_private)?;
    if after.sealed_certificate.is_some() && !after.url.starts_with("https:") {
        let hint = "Use https, or pass reset => '{client_certificate}'.";
        return Err(Error::invalid("a client certificate needs an https URL", hint));
    }
    check_header_clashes(tx.host(), before, &after)?;
    after.updated_at = Time::now();
    Ok(after)
}

/// No two of an endpoint's options may set the same header.
fn check_header_clashes(host: &impl Host, before: &StoredEndpoint, after: &StoredEndpoint) -> Result<()> {
    let authorizations = [&after.sealed_credentials, &after.sealed_oauth].into_iter().flatten().count();
    // A change that cannot bring a clash needs no key.
    if authorizations == 0 && after.sealed_headers == before.sealed_headers && after.signing == before.signing
    {
        return Ok(());
    }
    let custom = after
        .sealed_headers
        .as_ref()
        .map(|sealed| sealed.open(host, after.id, Purpose::Headers))
        .transpose()?;
    let (custom, scheme) =
        (headers::parse(custom.as_deref().unwrap_or("{}"), Source::User)?, after.scheme()?);
    let mut names: Vec<&str> = custom.keys().chain(scheme.own_headers()).map(|name| name.as_str()).collect();
    names.extend(std::iter::repeat_n("authorization", authorizations));
    names.sort_unstable();
    match names.array_windows().find(|[one, next]| one == next) {
        None => Ok(()),
        Some([name, _]) => Err(Error::invalid(
            format!("header \"{name}\" is set by two of the endpoint's options"),
            "Keep it in one of custom_headers, signing, oauth and the URL, whose user sets Authorization.",
        )),
    }
}

fn check_owners_limit(tx: &impl Transaction, owner: &str) -> Result<()> {
    let limit = tx.host().settings().max_endpoints_per_owner;
    let mut count: usize = COUNT_ENDPOINTS.value(tx, args![owner])?;
    // Without the lock, two could both take the last place. An owner's first endpoint never takes it,
    // so that one transaction can register for any number of new owners.
    if count > limit.saturating_sub(NEAR_LIMIT) {
        LOCK_OWNER.execute(tx, args![owner])?;
        count = COUNT_ENDPOINTS.value(tx, args![owner])?;
    }
    if count >= limit {
        let hint = "Delete one, or raise angarium.max_endpoints_per_owner.";
        return Err(Error::over_limit(format!("an owner can have at most {limit} endpoints"), hint));
    }
    Ok(())
}
