//! What finished deliveries mean for their endpoints.

use std::sync::Arc;

use angarium_core::retry::FinalState;
use angarium_http::request::Target;
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::flight::Ticket;
use crate::pg::spi::{Spi, statement};
use crate::settings::Settings;

statement!(TALLY = "tally.sql");

#[derive(Clone)]
struct Tally {
    owner: Arc<str>,
    /// Where the last success was, if there was one.
    succeeded_at: Option<Arc<Target>>,
    /// Since the last success, if there was one.
    failures: i32,
    gone: bool,
}

#[derive(Clone, Default)]
pub struct Tallies(FxHashMap<Uuid, Tally>);

impl Tallies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&mut self, ticket: &Ticket, state: FinalState) {
        let blank =
            || Tally { owner: Arc::clone(&ticket.owner), succeeded_at: None, failures: 0, gone: false };
        let tally = self.0.entry(ticket.grant.endpoint).or_insert_with(blank);
        match state {
            FinalState::Succeeded => (tally.succeeded_at, tally.failures) = (ticket.target.clone(), 0),
            FinalState::Exhausted | FinalState::Blocked => tally.failures += 1,
            FinalState::Gone => tally.gone = true,
            FinalState::Canceled => {}
        }
    }

    /// Updates the endpoints, and returns the tallies of those that a user has locked.
    pub fn apply(mut self, spi: &Spi, settings: &Settings) -> Self {
        if self.is_empty() {
            return self;
        }
        let args = [
            spi.array(self.0.keys()),
            spi.array(self.0.values().map(|tally| &*tally.owner)),
            spi.array(
                self.0.values().map(|tally| Some(tally.succeeded_at.as_ref()?.site.destination.url.as_str())),
            ),
            spi.array(self.0.values().map(|tally| tally.failures)),
            spi.array(self.0.values().map(|tally| tally.gone)),
            spi.arg(settings.auto_disable_after),
        ];
        Self(spi.run(&TALLY, &args).filter_map(|mut row| self.0.remove_entry(&row.get())).collect())
    }
}
