//! Asking endpoints' jsonpath filters about a payload.
//!
//! Customers write filters, so the application's transaction spends only a moment on them. What it
//! leaves undecided goes to the routing worker, which asks in the same way and has more time.

use std::cell::Cell;
use std::time::{Duration, Instant};

use angarium_core::filter::{self, Reading};
use angarium_core::refusal::Refusal;
use angarium_core::text;
use nix::time::ClockId;
use pgrx::prelude::*;

use super::payload::Payload;
use crate::pg::datum::Time;
use crate::pg::error::OrRaise;
use crate::pg::jsonb::{Jsonb, KeptPath, Path};
use crate::pg::memory;
use crate::pg::timeout::Limit;
use crate::pg::transaction::{self, Stopped};

/// The CPU time that a transaction has for filters. Each event adds about what leaving it to the worker would cost.
const TRANSACTION_BUDGET: Duration = Duration::from_millis(20);
const BUDGET_PER_EVENT: Duration = Duration::from_micros(25);

/// Parsing cannot be stopped, and this much takes a few milliseconds.
const MAX_BYTES_PARSED_IN_TRANSACTION: usize = 256 * 1024;

/// The time and the memory for one filter.
const IN_TRANSACTION: (Duration, usize) = (Duration::from_millis(50), 16 << 20);
const IN_WORKER: (Duration, usize) = (Duration::from_secs(5), 256 << 20);

const TIME_TO_READ: Duration = Duration::from_millis(250);

thread_local! {
    /// When the last transaction that asked a filter began, and what it has left.
    static BUDGET: Cell<(Time, Duration)> = const { Cell::new((Time::EARLIEST, Duration::ZERO)) };
}

#[derive(Clone, Copy)]
pub enum Effort {
    /// Within the transaction's budget.
    Brief,
    /// Each filter is asked to its end, and none is begun once the turn is over.
    Full { turn: Duration },
}

#[derive(Clone)]
pub enum Verdict {
    Wanted,
    Unwanted,
    Undecided,
    /// It cannot be decided, for this reason.
    Failed(String),
}

/// The filters of one event.
pub struct Filters<'e, 'a> {
    payload: &'e Payload<'a>,
    effort: Effort,
    /// The payload as jsonb, or else the verdict of every filter; and when that was known.
    document: Option<(Result<Jsonb<'a>, Verdict>, Instant)>,
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

impl<'e, 'a> Filters<'e, 'a> {
    pub fn new(payload: &'e Payload<'a>, effort: Effort) -> Self {
        Self { payload, effort, document: None }
    }

    pub fn ask(&mut self, filter: &Path<'_>, selects: bool) -> Verdict {
        if let Effort::Full { turn } = self.effort {
            let is_over = self.document.as_ref().is_some_and(|(_, ready_at)| ready_at.elapsed() > turn);
            return if is_over { Verdict::Undecided } else { self.evaluate(filter, selects, IN_WORKER) };
        }
        let (began, (last_began, left)) = (transaction::began_at(), BUDGET.get());
        let left = if began == last_began { left } else { TRANSACTION_BUDGET };
        if left.is_zero() {
            return Verdict::Undecided;
        }
        let (left, before) = (left + BUDGET_PER_EVENT * u32::from(self.document.is_none()), cpu_time());
        let verdict = self.evaluate(filter, selects, IN_TRANSACTION);
        BUDGET.set((began, left.saturating_sub(cpu_time() - before)));
        if let Verdict::Failed(_) = verdict { Verdict::Undecided } else { verdict }
    }

    fn evaluate(&mut self, filter: &Path<'_>, selects: bool, (time, bytes): (Duration, usize)) -> Verdict {
        let (payload, effort) = (self.payload, self.effort);
        let document = match &self.document.get_or_insert_with(|| (parse(payload, effort), Instant::now())).0
        {
            Ok(document) => *document,
            Err(verdict) => return verdict.clone(),
        };
        let answer = memory::scratch(|memory| {
            let passes =
                || document.first(filter, memory).is_some_and(|item| selects || !item.is_false_or_null());
            transaction::attempt(Limit { time, memory: Some((memory, bytes)) }, passes)
        });
        match answer {
            Ok(true) => Verdict::Wanted,
            Ok(false) => Verdict::Unwanted,
            Err(stopped) => failure(stopped),
        }
    }
}

fn parse<'a>(payload: &Payload<'a>, effort: Effort) -> Result<Jsonb<'a>, Verdict> {
    if let Some(jsonb) = payload.as_jsonb() {
        return Ok(jsonb);
    }
    let is_long = payload.json().is_ok_and(|json| json.0.len() > MAX_BYTES_PARSED_IN_TRANSACTION);
    if is_long && matches!(effort, Effort::Brief) {
        return Err(Verdict::Undecided);
    }
    transaction::attempt(IN_WORKER.0, || payload.parse_as_jsonb()).map_err(failure)
}

fn failure(stopped: Stopped) -> Verdict {
    let (time, bytes) = IN_WORKER;
    let why = match stopped {
        Stopped::Error(error) if error.is_about_the_data() => text::cut(&error.message, 200).to_owned(),
        // Such as a cancellation or a full machine, which says nothing about this filter.
        Stopped::Error(error) => crate::pg::error::raise(error.code, error.message, "Try again."),
        Stopped::Timeout => format!("it takes more than {time:?}"),
        Stopped::OutOfMemory => format!("it takes more than {} MB", bytes >> 20),
    };
    Verdict::Failed(format!("the endpoint's filter could not be decided: {why}"))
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
    if let Err(Stopped::Timeout) = transaction::attempt(TIME_TO_READ, || KeptPath::parse(filter)) {
        Err(Refusal::over_limit("filter takes too long to read", "Use simpler regular expressions."))
            .or_raise()
    }
}
