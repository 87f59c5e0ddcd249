//! Which of an owner's endpoints an event is for.

use angarium_core::event;
use angarium_core::refusal::Refusal;
use rustc_hash::FxHashSet;
use uuid::Uuid;

use super::Event;
use super::filter::{Effort, Filters, Verdict};
use super::store::Stored;
use crate::owner::ENDPOINTS_BY_OWNER;
use crate::pg::datum::Time;
use crate::pg::jsonb::Path;
use crate::pg::table;

#[derive(Default)]
pub struct Recipients {
    pub enabled: Vec<Uuid>,
    /// These get no delivery, until a replay.
    pub off: Vec<Uuid>,
    /// These get a delivery that has ended already, with the reason why it could not be sent.
    pub blocked: Vec<(Uuid, String)>,
    pub waiting: Waiting,
}

/// The endpoints that are left to the routing worker, as they were when the event was dispatched.
#[derive(Default)]
pub struct Waiting {
    /// These want the event, and only await their turn.
    pub decided: Vec<Uuid>,
    pub undecided: Vec<Uuid>,
    /// Those of both that were not enabled.
    pub off: Vec<Uuid>,
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.decided.is_empty() && self.undecided.is_empty()
    }
}

impl Recipients {
    /// Those that subscribe, and whose filters want it.
    pub fn subscribed(event: &Event<'_>, effort: Effort) -> Self {
        let (mut recipients, mut filters) = (Self::default(), Filters::new(&event.payload, effort));
        let columns = [c"id", c"status", c"subscribed_events", c"filter", c"filter_selects"];
        table::find(&ENDPOINTS_BY_OWNER, event.owner, columns, |mut row| {
            let (id, is_enabled) = (row.get(), row.get::<&str>() == "enabled");
            let patterns: Vec<&str> = row.get();
            let covers = |name| patterns.iter().any(|pattern| event::matches(pattern, name));
            if !covers(event.name) && !event.wire_type().is_some_and(covers) {
                return;
            }
            let verdict = match (event.payload.check_row(), row.get::<Option<_>>()) {
                (Err(why), _) => Verdict::Failed(why.message),
                (Ok(()), None) => Verdict::Wanted,
                (Ok(()), Some(filter)) => filters.ask(&filter, row.get()),
            };
            recipients.add(id, is_enabled, verdict);
        });
        recipients
    }

    /// Those of `waiting` that still exist. Each is asked by the filter that it had when the event was made.
    pub fn routed(event: &Stored<'_>, waiting: Waiting, mut filters: Filters<'_, '_>) -> Self {
        let mut recipients = Self::default();
        let [decided, undecided, off] =
            [waiting.decided, waiting.undecided, waiting.off].map(FxHashSet::from_iter);
        let columns = [
            c"id",
            c"filter",
            c"filter_selects",
            c"former_filter",
            c"former_filter_selects",
            c"former_filter_since",
            c"former_filter_until",
        ];
        table::find(&ENDPOINTS_BY_OWNER, event.owner, columns, |mut row| {
            let id: Uuid = row.get();
            let verdict = if decided.contains(&id) {
                Verdict::Wanted
            } else if undecided.contains(&id) {
                let mut filter = || row.get::<Option<Path<'_>>>().zip(row.get::<Option<bool>>());
                let (current, former) = (filter(), filter());
                let mut is_later = || row.get::<Option<Time>>().is_some_and(|at| at > event.created_at);
                match (is_later(), if is_later() { former } else { current }) {
                    (true, _) => {
                        Verdict::Failed("the endpoint's filter was replaced twice before it was asked".into())
                    }
                    (false, Some((filter, selects))) => filters.ask(&filter, selects),
                    (false, None) => Verdict::Wanted,
                }
            } else {
                Verdict::Unwanted
            };
            recipients.add(id, !off.contains(&id), verdict);
        });
        recipients
    }

    pub fn chosen(owner: &str, chosen: &[Uuid]) -> Result<Self, Refusal> {
        let (mut recipients, mut strangers) = (Self::default(), FxHashSet::from_iter(chosen.iter().copied()));
        table::find(&ENDPOINTS_BY_OWNER, owner, [c"id", c"status"], |mut row| {
            if let Some(id) = strangers.take(&row.get::<Uuid>()) {
                recipients.add(id, row.get::<&str>() == "enabled", Verdict::Wanted);
            }
        });
        let Some(stranger) = strangers.iter().next() else { return Ok(recipients) };
        let message = format!("endpoint {stranger} does not exist for owner {owner:?}");
        Err(Refusal::invalid(message, "Pass the owner that the endpoints belong to."))
    }

    fn add(&mut self, id: Uuid, is_enabled: bool, verdict: Verdict) {
        match verdict {
            Verdict::Wanted if is_enabled => self.enabled.push(id),
            Verdict::Wanted => self.off.push(id),
            Verdict::Unwanted => {}
            Verdict::Undecided => {
                self.waiting.undecided.push(id);
                self.waiting.off.extend((!is_enabled).then_some(id));
            }
            Verdict::Failed(why) => self.blocked.push((id, why)),
        }
    }

    /// Leaves to the worker also those that were decided.
    pub fn postpone(&mut self) {
        self.waiting.off.extend(&self.off);
        self.waiting.decided.extend(self.enabled.drain(..).chain(self.off.drain(..)));
    }

    pub fn delivery_count(&self) -> usize {
        self.enabled.len() + self.blocked.len()
    }

    pub fn is_empty(&self) -> bool {
        self.delivery_count() == 0 && self.off.is_empty() && self.waiting.is_empty()
    }
}
