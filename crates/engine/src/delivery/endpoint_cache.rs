//! The endpoints that have work, as they were last read. An entry lasts as long as its lane, and
//! a few stay beyond that, so that a lone event does not wait for its endpoint to be read.

use angarium_core::error::Result;
use angarium_core::keyring::{KeyId, Keyring};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use crate::database::Transaction;
use crate::endpoints::{self, Endpoint};
use crate::host::{Host, Log};

const MAX_RECENT: usize = 1024;

#[derive(Default)]
pub struct EndpointCache {
    active: FxHashMap<Uuid, Endpoint>,
    /// Those whose lanes have closed.
    recent: FxHashMap<Uuid, Endpoint>,
    /// While some endpoint waits for its key: the keys that there were at the time.
    insufficient_keys: Option<Vec<KeyId>>,
}

impl EndpointCache {
    /// Reads those of the endpoints that are not known yet.
    pub fn load(&mut self, tx: &impl Transaction, ids: impl Iterator<Item = Uuid>) -> Result<()> {
        let mut unknown = Vec::new();
        for id in ids {
            self.active.extend(self.recent.remove_entry(&id));
            unknown.extend((!self.active.contains_key(&id)).then_some(id));
        }
        if unknown.is_empty() {
            return Ok(());
        }
        let keys = tx.host().keys();
        for (id, endpoint) in endpoints::load_for_sending(tx, &unknown, &keys)? {
            if let Some(why) = endpoint.missing_key()
                && self.insufficient_keys.is_none()
            {
                self.insufficient_keys = Some(keys.as_ref().map(Keyring::key_ids).unwrap_or_default());
                let detail = format!("Deliveries to endpoint {id} wait for the key.");
                tx.host().log(Log::Warning(why.clone().with_detail(detail)));
            }
            self.active.insert(id, endpoint);
        }
        Ok(())
    }

    /// An endpoint that was loaded in this round.
    pub fn get(&self, id: Uuid) -> &Endpoint {
        &self.active[&id]
    }

    pub fn forget(&mut self, id: Uuid) {
        self.active.remove(&id);
        self.recent.remove(&id);
    }

    pub fn forget_all(&mut self) {
        self.active.clear();
        self.recent.clear();
    }

    /// For an endpoint whose lane has closed.
    pub fn close(&mut self, id: Uuid) {
        if self.recent.len() == MAX_RECENT {
            self.recent.clear();
        }
        // No change is noted when a one-off endpoint is pruned, but it has no more deliveries either.
        self.recent.extend(self.active.remove_entry(&id).filter(|(_, endpoint)| endpoint.target.is_ok()));
    }

    pub fn awaits_key(&self) -> bool {
        self.insufficient_keys.is_some()
    }

    /// Whether the keys have changed since an endpoint's key was missed. It says so once.
    pub fn take_key_change(&mut self, host: &impl Host) -> bool {
        let has_changed = |old: &mut Vec<_>| host.keys().is_ok_and(|keys| keys.key_ids() != *old);
        self.insufficient_keys.take_if(has_changed).is_some()
    }
}
