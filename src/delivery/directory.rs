//! The endpoints that have work, as they were last read. An entry lasts as long as its lane, and
//! a few stay beyond that, so that a lone event does not wait for its endpoint to be read.

use std::sync::Arc;

use angarium_core::keyring::Keyring;
use angarium_core::refusal::Kind;
use angarium_core::schedule::Offer;
use angarium_http::SendQueue;
use pgrx::PgLogLevel;
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::flight::Ticket;
use crate::endpoints::{self, Endpoint};
use crate::keys;
use crate::pg::error;
use crate::pg::spi::Spi;
use crate::settings::Settings;

const MAX_RECENT: usize = 1024;

#[derive(Default)]
pub struct Directory {
    endpoints: FxHashMap<Uuid, Endpoint>,
    /// Those whose lanes have closed.
    recent: FxHashMap<Uuid, Endpoint>,
    outboxes: FxHashMap<Uuid, Arc<SendQueue<Ticket>>>,
    /// While some endpoint waits for its key: the keys that the file held at the time.
    keys_that_fell_short: Option<Vec<[u8; 8]>>,
}

impl Directory {
    /// Reads the offered endpoints that are not known yet.
    pub fn load(&mut self, spi: &Spi, offers: &[Offer], settings: &Settings) {
        for Offer { endpoint: id, .. } in offers {
            self.endpoints.extend(self.recent.remove_entry(id));
        }
        let unknown = offers.iter().filter(|offer| !self.endpoints.contains_key(&offer.endpoint));
        let wanted: Vec<Uuid> = unknown.map(|offer| offer.endpoint).collect();
        if wanted.is_empty() {
            return;
        }
        let keys = keys::read();
        for (&id, endpoint) in wanted.iter().zip(endpoints::load(spi, &wanted, settings, keys.as_ref())) {
            if let Err(why) = &endpoint.target
                && why.kind == Kind::Unavailable
                && self.keys_that_fell_short.is_none()
            {
                self.keys_that_fell_short = Some(keys.as_ref().map(Keyring::key_ids).unwrap_or_default());
                let waiting =
                    why.clone().with_detail(format!("Deliveries to endpoint {id} wait for the key."));
                error::log(PgLogLevel::WARNING, waiting);
            }
            self.endpoints.insert(id, endpoint);
        }
    }

    /// An endpoint that was loaded in this round.
    pub fn get(&self, id: Uuid) -> &Endpoint {
        &self.endpoints[&id]
    }

    pub fn outbox(&mut self, id: Uuid) -> &Arc<SendQueue<Ticket>> {
        self.outboxes.entry(id).or_insert_with(|| SendQueue::new(id))
    }

    pub fn outboxes(&self) -> impl Iterator<Item = &Arc<SendQueue<Ticket>>> {
        self.outboxes.values()
    }

    pub fn forget(&mut self, id: Uuid) {
        self.endpoints.remove(&id);
        self.recent.remove(&id);
    }

    pub fn forget_all(&mut self) {
        self.endpoints.clear();
        self.recent.clear();
    }

    pub fn close(&mut self, id: Uuid) {
        if self.recent.len() == MAX_RECENT {
            self.recent.clear();
        }
        // A one-off endpoint is pruned without a word, but then has no more deliveries either.
        self.recent.extend(self.endpoints.remove_entry(&id).filter(|(_, endpoint)| endpoint.target.is_ok()));
        self.outboxes.remove(&id);
    }

    pub fn awaits_key(&self) -> bool {
        self.keys_that_fell_short.is_some()
    }

    /// Whether the key file has changed since an endpoint's key was missed.
    pub fn take_new_keys(&mut self) -> bool {
        let changed = |old: &mut Vec<_>| keys::read().is_ok_and(|keys| keys.key_ids() != *old);
        self.keys_that_fell_short.take_if(changed).is_some()
    }
}
