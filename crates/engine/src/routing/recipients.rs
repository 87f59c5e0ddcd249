//! Which of an owner's endpoints an event is for.

use angarium_core::error::{Error, Result};
use angarium_core::event;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use uuid::Uuid;

use super::catalogue::Entry;
use super::filter::{Filter, Filters, Verdict};
use crate::database::{Row, Transaction};
use crate::endpoints::Status;
use crate::owners::ENDPOINTS_BY_OWNER;
use crate::time::Time;

#[derive(Default)]
pub struct Recipients {
    pub enabled: Vec<Uuid>,
    /// These are not enabled, so they get no delivery until a replay.
    pub off: Vec<Uuid>,
    /// These get a delivery that has ended already, with the reason why it could not be sent.
    pub blocked: Vec<(Uuid, String)>,
    pub postponed: Postponed,
}

/// The endpoints that are left to the routing worker, as they were when the event was dispatched.
#[derive(Default, Deserialize)]
pub struct Postponed {
    /// These want the event, and only wait for an earlier one with its ordering key.
    pub decided: Vec<Uuid>,
    pub undecided: Vec<Uuid>,
    /// The endpoints of both lists that were not enabled at dispatch.
    pub off: Vec<Uuid>,
}

impl Postponed {
    pub fn is_empty(&self) -> bool {
        self.decided.is_empty() && self.undecided.is_empty()
    }
}

#[derive(Deserialize)]
struct Candidate {
    id: Uuid,
    status: Status,
}

/// When an endpoint's last filter but one was in force.
#[derive(Deserialize)]
struct FilterHistory {
    former_filter_since: Option<Time>,
    former_filter_until: Option<Time>,
}

impl Recipients {
    /// Those that subscribe to the event, and whose filters want it.
    pub fn subscribed(
        tx: &impl Transaction,
        owner: &str,
        event: &Entry<'_>,
        mut filters: Filters<'_>,
    ) -> Result<Self> {
        let mut recipients = Self::default();
        let columns = ["id", "status", "subscribed_events", "filter", "filter_selects"];
        tx.find(&ENDPOINTS_BY_OWNER, owner, &columns, |row| {
            let patterns: Vec<&str> = row.get("subscribed_events")?;
            let covers = |name| patterns.iter().any(|pattern| event::matches(pattern, name));
            if !covers(event.name) && !event.wire_type(tx)?.is_some_and(covers) {
                return Ok(());
            }
            let verdict = match (filters.payload.check_size(), Filter::read(row, "filter", "filter_selects")?)
            {
                (Err(why), _) => Verdict::Failed(why.message),
                (Ok(()), None) => Verdict::Wanted,
                (Ok(()), Some(filter)) => filters.ask(tx, &filter)?,
            };
            let Candidate { id, status } = row.read()?;
            recipients.add(id, status == Status::Enabled, verdict);
            Ok(())
        })?;
        Ok(recipients)
    }

    /// Those of `postponed` that still exist. Each is asked by the filter that it had at `dispatched_at`.
    pub fn routed(
        tx: &impl Transaction,
        owner: &str,
        dispatched_at: Time,
        postponed: &Postponed,
        mut filters: Filters<'_>,
    ) -> Result<Self> {
        let mut recipients = Self::default();
        let [decided, undecided, off] =
            [&postponed.decided, &postponed.undecided, &postponed.off].map(FxHashSet::from_iter);
        let columns = [
            "id",
            "filter",
            "filter_selects",
            "former_filter",
            "former_filter_selects",
            "former_filter_since",
            "former_filter_until",
        ];
        tx.find(&ENDPOINTS_BY_OWNER, owner, &columns, |row| {
            let id: Uuid = row.get("id")?;
            if decided.contains(&id) {
                recipients.add(id, !off.contains(&id), Verdict::Wanted);
            } else if undecided.contains(&id) {
                let verdict = ask_as_of(tx, row, dispatched_at, &mut filters)?;
                recipients.add(id, !off.contains(&id), verdict);
            }
            Ok(())
        })?;
        Ok(recipients)
    }

    pub fn chosen(tx: &impl Transaction, owner: &str, chosen: &[Uuid]) -> Result<Self> {
        let (mut recipients, mut not_found) = (Self::default(), FxHashSet::from_iter(chosen.iter().copied()));
        tx.find(&ENDPOINTS_BY_OWNER, owner, &["id", "status"], |row| {
            let Candidate { id, status } = row.read()?;
            if not_found.remove(&id) {
                recipients.add(id, status == Status::Enabled, Verdict::Wanted);
            }
            Ok(())
        })?;
        let Some(id) = not_found.iter().next() else { return Ok(recipients) };
        let message = format!("endpoint {id} does not exist for owner {owner:?}");
        Err(Error::invalid(message, "Pass the owner that the endpoints belong to."))
    }

    fn add(&mut self, id: Uuid, is_enabled: bool, verdict: Verdict) {
        match verdict {
            Verdict::Wanted if is_enabled => self.enabled.push(id),
            Verdict::Wanted => self.off.push(id),
            Verdict::Unwanted => {}
            Verdict::Undecided => {
                self.postponed.undecided.push(id);
                self.postponed.off.extend((!is_enabled).then_some(id));
            }
            Verdict::Failed(why) => self.blocked.push((id, why)),
        }
    }

    /// Leaves to the worker also those that were decided.
    pub fn postpone_all(&mut self) {
        self.postponed.off.extend(&self.off);
        self.postponed.decided.extend(self.enabled.drain(..).chain(self.off.drain(..)));
    }

    pub fn delivery_count(&self) -> usize {
        self.enabled.len() + self.blocked.len()
    }

    pub fn is_empty(&self) -> bool {
        self.delivery_count() == 0 && self.off.is_empty() && self.postponed.is_empty()
    }
}

fn ask_as_of(
    tx: &impl Transaction,
    endpoint: &impl Row,
    at: Time,
    filters: &mut Filters<'_>,
) -> Result<Verdict> {
    let FilterHistory { former_filter_since, former_filter_until } = endpoint.read()?;
    let filter = if former_filter_since > Some(at) {
        return Ok(Verdict::Failed("the endpoint's filter was replaced twice before it was asked".into()));
    } else if former_filter_until > Some(at) {
        Filter::read(endpoint, "former_filter", "former_filter_selects")?
    } else {
        Filter::read(endpoint, "filter", "filter_selects")?
    };
    filter.map_or(Ok(Verdict::Wanted), |filter| filters.ask(tx, &filter))
}
