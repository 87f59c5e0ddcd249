//! Which of an owner's endpoints an event is for.

use angarium_core::event;
use angarium_core::refusal::Refusal;
use rustc_hash::FxHashSet;
use uuid::Uuid;

use super::Event;
use super::filter::{Effort, Filters, Verdict};
use crate::owner::ENDPOINTS_BY_OWNER;
use crate::pg::table;

#[derive(Default)]
pub struct Recipients {
    pub enabled: Vec<Uuid>,
    /// These get no delivery, until a replay.
    pub off: Vec<Uuid>,
    /// These are left to the routing worker.
    pub undecided: Vec<Uuid>,
    /// These get a delivery that has ended already, with the reason why it could not be sent.
    pub blocked: Vec<(Uuid, String)>,
}

impl Recipients {
    /// Those that subscribe, and whose filters want it. `among` leaves all others out.
    pub fn subscribed(event: &Event<'_>, among: Option<&FxHashSet<Uuid>>, effort: Effort) -> Self {
        let (mut recipients, mut filters) = (Self::default(), Filters::new(&event.payload, effort));
        let columns = [c"id", c"status", c"subscribed_events", c"filter", c"filter_selects"];
        table::find(&ENDPOINTS_BY_OWNER, event.owner, columns, |mut row| {
            let (id, status) = (row.get(), row.get());
            if among.is_some_and(|among| !among.contains(&id)) {
                return;
            }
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
            match verdict {
                Verdict::Wanted => recipients.add(id, status),
                Verdict::Unwanted => {}
                Verdict::Undecided => recipients.undecided.push(id),
                Verdict::Failed(why) => recipients.blocked.push((id, why)),
            }
        });
        recipients
    }

    /// Those of `chosen` that exist, whatever they subscribe to.
    pub fn among(owner: &str, chosen: &FxHashSet<Uuid>) -> Self {
        let mut recipients = Self::default();
        table::find(&ENDPOINTS_BY_OWNER, owner, [c"id", c"status"], |mut row| {
            if let Some(&id) = chosen.get(&row.get::<Uuid>()) {
                recipients.add(id, row.get());
            }
        });
        recipients
    }

    pub fn chosen(owner: &str, chosen: &[Uuid]) -> Result<Self, Refusal> {
        let mut strangers = chosen.iter().copied().collect();
        let recipients = Self::among(owner, &strangers);
        recipients.enabled.iter().chain(&recipients.off).for_each(|id| _ = strangers.remove(id));
        let Some(stranger) = strangers.iter().next() else { return Ok(recipients) };
        let message = format!("endpoint {stranger} does not exist for owner {owner:?}");
        Err(Refusal::invalid(message, "Pass the owner that the endpoints belong to."))
    }

    fn add(&mut self, id: Uuid, status: &str) {
        if status == "enabled" { &mut self.enabled } else { &mut self.off }.push(id);
    }

    /// Leaves to the worker also those that were decided.
    pub fn postpone(&mut self) {
        self.undecided.extend(self.enabled.drain(..).chain(self.off.drain(..)));
    }

    pub fn delivery_count(&self) -> usize {
        self.enabled.len() + self.blocked.len()
    }

    pub fn is_empty(&self) -> bool {
        self.delivery_count() == 0 && self.off.is_empty() && self.undecided.is_empty()
    }
}
