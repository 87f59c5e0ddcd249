//! Which of an owner's endpoints an event is for.

use angarium_core::event;
use angarium_core::refusal::Refusal;
use rustc_hash::FxHashSet;
use uuid::Uuid;

use super::Event;
use super::filter::Filters;
use crate::pg::table::{self, Index};

const BY_OWNER: Index<1> =
    Index { table: c"endpoints", name: c"endpoints_by_owner", columns: [c"owner"], condition: "NOT one_off" };

#[derive(Default)]
pub struct Recipients {
    pub enabled: Vec<Uuid>,
    /// These get no delivery, until a replay.
    pub off: Vec<Uuid>,
}

impl Recipients {
    pub fn subscribed(event: &Event<'_>) -> Self {
        let (mut recipients, mut filters) = (Self::default(), Filters::new(&event.payload));
        let columns = [c"id", c"status", c"subscribed_events", c"filter", c"filter_selects"];
        table::find(&BY_OWNER, event.owner, columns, |mut row| {
            let (id, status, patterns): (_, _, Vec<&str>) = (row.get(), row.get(), row.get());
            let covers = |name| patterns.iter().any(|pattern| event::matches(pattern, name));
            if (covers(event.name) || event.wire_type().is_some_and(covers))
                && row.get::<Option<_>>().is_none_or(|filter| filters.let_through(id, &filter, row.get()))
            {
                recipients.add(id, status);
            }
        });
        recipients
    }

    pub fn chosen(owner: &str, chosen: &[Uuid]) -> Result<Self, Refusal> {
        let (mut recipients, mut wanted) = (Self::default(), chosen.iter().collect::<FxHashSet<_>>());
        table::find(&BY_OWNER, owner, [c"id", c"status"], |mut row| {
            if let Some(&id) = wanted.take(&row.get::<Uuid>()) {
                recipients.add(id, row.get());
            }
        });
        let Some(stranger) = wanted.iter().next() else { return Ok(recipients) };
        let message = format!("endpoint {stranger} does not exist for owner {owner:?}");
        Err(Refusal::invalid(message, "Pass the owner that the endpoints belong to."))
    }

    fn add(&mut self, id: Uuid, status: &str) {
        if status == "enabled" { &mut self.enabled } else { &mut self.off }.push(id);
    }

    pub fn is_empty(&self) -> bool {
        self.enabled.is_empty() && self.off.is_empty()
    }
}
