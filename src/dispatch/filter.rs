//! Endpoints' jsonpath filters. One that cannot be asked lets the event through: a receiver can
//! drop what it did not want, but cannot miss what it never got.

use std::cell::OnceCell;
use std::time::Duration;

use angarium_core::filter::{self, Reading};
use angarium_core::refusal::Refusal;
use angarium_core::text;
use nix::time::ClockId;
use pgrx::prelude::*;
use uuid::Uuid;

use super::payload::Payload;
use crate::pg::error::OrRaise;
use crate::pg::jsonb::{Jsonb, KeptPath, Path};
use crate::pg::memory;
use crate::pg::timeout::Limit;
use crate::pg::transaction::{self, Stopped};

/// For all of one event's filters. It is CPU time, so that a busy server gives the same answers.
/// A single filter is cut off by the clock, with as much again to spare.
const BUDGET: Duration = Duration::from_millis(250);

/// The filters of one event.
pub struct Filters<'e, 'a> {
    payload: &'e Payload<'a>,
    document: OnceCell<Option<Jsonb<'a>>>,
    deadline: Option<Duration>,
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

impl<'e, 'a> Filters<'e, 'a> {
    pub fn new(payload: &'e Payload<'a>) -> Self {
        Self { payload, document: OnceCell::new(), deadline: None }
    }

    pub fn let_through(&mut self, endpoint: Uuid, filter: &Path<'_>, selects: bool) -> bool {
        let Some(document) = *self.document.get_or_init(|| self.payload.jsonb()) else { return true };
        let now = cpu_time();
        let ask = |memory: &memory::Memory| {
            let passes =
                || document.first(filter, memory).is_some_and(|item| selects || !item.is_false_or_null());
            transaction::attempt(Limit { time: 2 * BUDGET, memory: Some((memory, 128 << 20)) }, passes).ok()
        };
        let answer = (now < *self.deadline.get_or_insert(now + BUDGET)).then(|| memory::scratch(ask));
        answer.flatten().unwrap_or_else(|| {
            debug1!("angarium skipped the filter of endpoint {endpoint}");
            true
        })
    }
}

/// Raises for a filter that could be slow. Returns whether it selects items.
#[pg_extern(sql = false)]
fn check_filter(printed: &str) -> bool {
    filter::check(printed).or_raise() == Reading::Selects
}

/// Reading a jsonpath compiles its regular expressions, before `check_filter` can judge them.
#[pg_extern(sql = false)]
fn check_filter_text(filter: &str) {
    text::check_length("filter", filter, 2048).or_raise();
    if let Err(Stopped::Timeout) = transaction::attempt(BUDGET, || KeptPath::parse(filter)) {
        Err(Refusal::over_limit("filter takes too long to read", "Use simpler regular expressions."))
            .or_raise()
    }
}
