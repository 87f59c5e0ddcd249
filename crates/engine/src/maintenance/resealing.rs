//! Moving every stored secret to the key that seals now.

use angarium_core::error::Result;
use angarium_core::keyring::Keyring;
use serde::Deserialize;
use uuid::Uuid;

use crate::database::Transaction;
use crate::endpoints::StoredEndpoint;
use crate::receiving::StoredSource;
use crate::{args, queries};

queries!("queries.sql": LIST_ENDPOINTS, LOCK_ENDPOINT, LOCK_SOURCES);

#[derive(Deserialize)]
struct EndpointKey {
    id: Uuid,
    owner: String,
}

pub fn reseal_all(tx: &impl Transaction, keys: &Keyring) -> Result<()> {
    for EndpointKey { id, owner } in LIST_ENDPOINTS.rows(tx, args![])? {
        if let Some(mut endpoint) = LOCK_ENDPOINT.optional_row::<StoredEndpoint>(tx, args![id, owner])? {
            endpoint.sealed_values().try_for_each(|(purpose, sealed)| sealed.reseal(keys, id, purpose))?;
            endpoint.save(tx)?;
        }
    }
    for mut source in LOCK_SOURCES.rows::<StoredSource>(tx, args![])? {
        let id = source.id;
        source.sealed_values().try_for_each(|(purpose, sealed)| sealed.reseal(keys, id, purpose))?;
        source.save(tx)?;
    }
    Ok(())
}
