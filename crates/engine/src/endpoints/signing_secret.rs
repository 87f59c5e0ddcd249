//! An endpoint's signing secret, which has to suit the way that it signs.

use angarium_core::error::Result;
use angarium_core::keyring::Purpose;
use angarium_core::signature::{Scheme, hmac, standard};
use angarium_core::text;
use uuid::Uuid;

use super::stored::StoredEndpoint;
use crate::database::Transaction;
use crate::host::Host;
use crate::secrets::{Retired, Sealed};
use crate::time::Time;

pub fn signing_secret(host: &impl Host, endpoint: &StoredEndpoint) -> Result<String> {
    endpoint.sealed_secret.open(host, endpoint.id, Purpose::Secret)
}

/// Gives the endpoint the secret, or else a new one of the kind that it has, and returns that.
pub fn rotate_secret(
    tx: &impl Transaction,
    id: Uuid,
    secret: Option<&str>,
    grace_seconds: Option<f64>,
) -> Result<String> {
    let mut endpoint = StoredEndpoint::lock(tx, id)?;
    let secret = given_or_new(secret, endpoint.public_key.is_some())?;
    retire_current(tx.host(), &mut endpoint, grace_seconds)?;
    let secret = set(tx.host(), &mut endpoint, &secret)?;
    endpoint.updated_at = Time::now();
    endpoint.save(tx)?;
    Ok(secret)
}

pub(super) fn set_first(
    host: &impl Host,
    endpoint: &mut StoredEndpoint,
    secret: Option<&str>,
) -> Result<String> {
    let secret = given_or_new(secret, wants_ed25519(endpoint)?)?;
    set(host, endpoint, &secret)
}

/// After a change of the way to sign: makes a key of the other kind, or checks that the secret still suits.
pub(super) fn follow_scheme(
    host: &impl Host,
    before: &StoredEndpoint,
    after: &mut StoredEndpoint,
) -> Result<()> {
    if before.signing == after.signing && before.signer.is_some() == after.signer.is_some() {
        return Ok(());
    }
    let (wanted, wants, has) = (wants_ed25519(before)?, wants_ed25519(after)?, after.public_key.is_some());
    if wants != wanted && wants != has {
        retire_current(host, after, None)?;
        set(host, after, &standard::generate_secret(wants)?).map(drop)
    } else {
        check(after, &signing_secret(host, after)?)
    }
}

fn given_or_new(given: Option<&str>, ed25519: bool) -> Result<String> {
    given.map_or_else(|| standard::generate_secret(ed25519), |given| Ok(given.to_owned()))
}

fn wants_ed25519(endpoint: &StoredEndpoint) -> Result<bool> {
    Ok(matches!(endpoint.scheme()?, Scheme::Ed25519))
}

fn check(endpoint: &StoredEndpoint, secret: &str) -> Result<()> {
    match endpoint.signer {
        // A user's signer only needs it to be there.
        Some(_) => hmac::Key::parse(secret).map(drop),
        None => endpoint.scheme()?.signer(secret).map(drop),
    }
}

/// Returns the secret as it is stored.
fn set(host: &impl Host, endpoint: &mut StoredEndpoint, secret: &str) -> Result<String> {
    check(endpoint, secret)?;
    let secret = text::trim(secret);
    endpoint.sealed_secret = Sealed::new(host, endpoint.id, Purpose::Secret, secret)?;
    endpoint.public_key = standard::public_key(secret);
    Ok(secret.to_owned())
}

fn retire_current(host: &impl Host, endpoint: &mut StoredEndpoint, grace_seconds: Option<f64>) -> Result<()> {
    let retired = Retired { secrets: &mut endpoint.retired_secrets, until: &mut endpoint.retired_until };
    retired.add(host, Some(endpoint.sealed_secret.clone()), grace_seconds)
}
