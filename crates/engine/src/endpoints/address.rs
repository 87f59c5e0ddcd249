//! Where an endpoint may be reached. Its URL and its token URL pass the same checks.

use angarium_core::destination::Destination;
use angarium_core::error::{Error, Result, SqlState};

use super::stored::StoredEndpoint;
use super::url_predicate;
use crate::database::Transaction;
use crate::host::Host;
use crate::{args, queries};

queries!("queries.sql": MAY_OPEN_PRIVATE_NETWORK);

/// Whose right to the private network counts.
#[derive(Clone, Copy)]
pub enum Authority {
    /// That of the role which has called.
    Caller,
    /// That of an API token, whichever role has passed it in.
    Token { may_open_private_network: bool },
}

impl Authority {
    fn may_open_private_network(self, tx: &impl Transaction) -> Result<bool> {
        match self {
            Self::Caller => MAY_OPEN_PRIVATE_NETWORK.value(tx, args![]),
            Self::Token { may_open_private_network } => Ok(may_open_private_network),
        }
    }
}

/// Whether credentials that were given for the first stored URL must not follow it to the second.
pub fn is_elsewhere(old_url: &str, new_url: &str) -> bool {
    let has_other_host = old_url.split('/').nth(2) != new_url.split('/').nth(2);
    has_other_host || old_url.starts_with("https:") && new_url.starts_with("http:")
}

/// Checks where the endpoint now leads, if that has changed. `asks_for_private` says that the change
/// itself names `allow_private_network`.
pub fn check_change(
    tx: &impl Transaction,
    before: &StoredEndpoint,
    after: &mut StoredEndpoint,
    authority: Authority,
    asks_for_private: bool,
) -> Result<()> {
    let has_moved =
        after.url != before.url || after.token_url.is_some() && after.token_url != before.token_url;
    let has_same_reach = after.allow_private_network == before.allow_private_network
        && after.allowed_networks == before.allowed_networks;
    if !has_moved && has_same_reach {
        return Ok(());
    }

    let mut has_lost_private = false;
    if after.allow_private_network && !authority.may_open_private_network(tx)? {
        // A first list of networks only narrows what was allowed.
        let only_narrows = !has_moved && before.allow_private_network && before.allowed_networks.is_empty();
        if has_moved && !asks_for_private {
            // An admin has allowed the old URL, and not this one.
            after.allow_private_network = false;
            has_lost_private = true;
        } else if !only_narrows {
            return Err(Error::forbidden(
                "permission denied to point an endpoint at the private network",
                "Setting allow_private_network, or changing such an endpoint's networks, needs the admin level.",
            ));
        }
    }

    check_urls(tx.host(), after).map_err(|why| match why.state {
        // The usual hint says to pass allow_private_network, which this caller may not.
        SqlState::INVALID_PARAMETER if has_lost_private => Error {
            state: SqlState::INSUFFICIENT_PRIVILEGE,
            hint: "A new URL loses allow_private_network, unless a role with the admin level sets it."
                .to_owned(),
            ..why
        },
        _ => why,
    })?;
    if has_moved { url_predicate::check(tx, after) } else { Ok(()) }
}

fn check_urls(host: &impl Host, endpoint: &StoredEndpoint) -> Result<()> {
    check_url(host, endpoint, &endpoint.url)?;
    let Some(token_url) = &endpoint.token_url else { return Ok(()) };
    check_url(host, endpoint, token_url)
        .map_err(|why| Error { message: why.message.replace("endpoint URL", "token_url"), ..why })
}

/// The check that each delivery repeats. A host that does not resolve now passes.
fn check_url(host: &impl Host, endpoint: &StoredEndpoint, url: &str) -> Result<()> {
    let settings = host.settings();
    let (network, destination) = (settings.network()?, Destination::parse(url)?);
    let policy = endpoint.address_policy(&destination, &network.url_rules)?;
    if destination.literal.is_some() || policy.allows_everything() {
        return Ok(());
    }
    let name = &destination.origin.host;
    let found =
        angarium_http::look_up_blocking(name, network.client.nameservers, settings.open_timeout, || {
            host.stop_if_canceled()
        });
    let addresses = found
        .map_err(|error| Error::not_ready(format!("could not look up {name:?}: {error}"), "Try again."))?;
    policy.check(name, &addresses)
}
