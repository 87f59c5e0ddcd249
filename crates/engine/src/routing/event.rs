//! An event on its way in, and the steps of a dispatch.

use angarium_core::error::{Error, Result};
use angarium_core::text;
use uuid::Uuid;

use super::catalogue::Entry;
use super::filter::{Effort, Filters};
use super::payload::Payload;
use super::recipients::Recipients;
use super::store::{self, StoredEvent};
use super::unrouted;
use crate::database::{Json, Transaction};
use crate::fields;
use crate::host::Host;
use crate::time::Time;

pub struct Event<'a> {
    pub name: &'a str,
    pub payload: &'a dyn Payload,
    pub owner: &'a str,
    pub idempotency_key: Option<&'a str>,
    pub deliver_at: Option<Time>,
    pub ordering_key: Option<&'a str>,
}

impl<'a> Event<'a> {
    pub fn new(name: &'a str, payload: &'a dyn Payload, owner: &'a str) -> Self {
        Self { name, payload, owner, idempotency_key: None, deliver_at: None, ordering_key: None }
    }

    /// Under `strict_events`, refuses an undefined event and a payload that misses its schema.
    pub fn check(&self, tx: &impl Transaction) -> Result<()> {
        if tx.host().settings().strict_events && !angarium_core::event::is_operational(self.name) {
            Entry::new(self.name).enforce(tx, self.payload)?;
        }
        Ok(())
    }

    /// Queues it for the endpoints that subscribe. `effort` is asked only if one of them has a filter.
    ///
    /// Returns the event's id, which `new_id` makes, or that of the first event with its idempotency key.
    /// If no endpoint wants it, nothing is written and there is no id.
    pub fn dispatch(
        &self,
        tx: &impl Transaction,
        effort: &dyn Fn() -> Effort,
        new_id: impl FnOnce() -> Uuid,
    ) -> Result<Option<Uuid>> {
        let entry = Entry::new(self.name);
        let recipients = Recipients::subscribed(tx, self.owner, &entry, Filters::new(self.payload, effort))?;
        self.queue(tx, &entry, recipients, new_id)
    }

    /// The same for some of the owner's endpoints, whatever they subscribe to.
    pub fn dispatch_to(&self, tx: &impl Transaction, endpoints: &[Uuid]) -> Result<Option<Uuid>> {
        let recipients = Recipients::chosen(tx, self.owner, endpoints)?;
        self.queue(tx, &Entry::new(self.name), recipients, Uuid::now_v7)
    }

    /// Checks it, and queues it for one endpoint, whatever its status. Returns the delivery's id.
    pub fn send_to(&self, tx: &impl Transaction, endpoint: Uuid, force: bool) -> Result<Uuid> {
        self.check(tx)?;
        let recipients = Recipients { enabled: vec![endpoint], ..Recipients::default() };
        let stored = self.store(tx, Uuid::now_v7(), &Entry::new(self.name), &recipients)?;
        Ok(stored.deliver_to(tx, &recipients, force)?[0])
    }

    fn queue(
        &self,
        tx: &impl Transaction,
        entry: &Entry<'_>,
        mut recipients: Recipients,
        new_id: impl FnOnce() -> Uuid,
    ) -> Result<Option<Uuid>> {
        if recipients.is_empty() {
            return self.idempotency_key.map_or(Ok(None), |key| store::event_with_key(tx, self.owner, key));
        }
        let id = new_id();
        if let Some(key) = self.idempotency_key {
            let first = store::claim_key(tx, self.owner, key, id)?;
            if first != id {
                return Ok(Some(first));
            }
        }
        if let Some(key) = self.ordering_key
            && unrouted::has_event_with_key(tx, self.owner, key)?
        {
            recipients.postpone_all();
        }
        let stored = self.store(tx, id, entry, &recipients)?;
        stored.deliver_to(tx, &recipients, false)?;
        if !recipients.postponed.is_empty() {
            unrouted::add(tx, &stored, &recipients)?;
        }
        Ok(Some(id))
    }

    fn store(
        &self,
        tx: &impl Transaction,
        id: Uuid,
        entry: &Entry<'_>,
        recipients: &Recipients,
    ) -> Result<StoredEvent<'a>> {
        let payload = self.payload.json().ok();
        let stored = StoredEvent {
            id,
            owner: self.owner,
            name: self.name,
            created_at: Time::now(),
            deliver_at: self.deliver_at,
            payload_bytes: payload.map_or(0, |json| json.len() as i32),
            ordering_key: self.ordering_key,
            ordinal: self.ordering_key.map(|key| store::next_ordinal(tx, self.owner, key)).transpose()?,
        };
        let row = fields![
            id: id,
            owner: stored.owner,
            name: stored.name,
            wire_type: entry.wire_type(tx)?,
            created_at: stored.created_at,
            deliver_at: stored.deliver_at,
            delivery_count: recipients.delivery_count() as i32,
            idempotency_key: self.idempotency_key,
            ordering_key: stored.ordering_key,
            ordinal: stored.ordinal,
            payload_bytes: stored.payload_bytes,
            payload: Json(payload.unwrap_or("null")),
        ];
        tx.insert("events", &[], &[row])?;
        let metrics = tx.host().metrics();
        metrics.events.add(1);
        metrics.count_history(1, stored.payload_bytes as usize);
        Ok(stored)
    }
}

/// A key is compared exactly. A blank one is most likely an unset variable.
pub fn check_key<'a>(what: &str, key: &'a str) -> Result<&'a str> {
    text::check_length(what, key, text::MAX_NAME_CHARS)?;
    if text::trim(key).is_empty() {
        return Err(Error::invalid(
            format!("{what} must not be blank"),
            "For none, pass NULL or leave it out.",
        ));
    }
    Ok(key)
}

pub fn check_deliver_at(at: Time) -> Result<Time> {
    if at == Time::LATEST {
        return Err(Error::invalid("deliver_at must not be infinity", "Give a time that will come."));
    }
    Ok(at)
}
