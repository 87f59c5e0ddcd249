//! Asking endpoints' jsonpath filters about a payload.
//!
//! Customers write filters, so the application's transaction spends only a moment on them. What it
//! leaves undecided goes to the routing worker, which asks in the same way and has more time.

use std::cell::{Cell, LazyCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use angarium_core::error::Result;
use angarium_core::{json, text};
use nix::time::ClockId;

use super::payload::Payload;
use crate::database::{Limit, Parsed, Row, Stopped, Transaction};

/// The CPU time that a transaction has for filters.
pub const TRANSACTION_BUDGET: Duration = Duration::from_millis(20);

/// Each event adds to that budget about what it would cost to leave it to the worker.
const BUDGET_PER_EVENT: Duration = Duration::from_micros(25);

/// Parsing cannot be stopped, and this much takes a few milliseconds.
const MAX_BYTES_PARSED_IN_TRANSACTION: usize = 256 * 1024;

const IN_TRANSACTION: Limit = Limit { time: Duration::from_millis(50), bytes: 16 << 20 };
const IN_WORKER: Limit = Limit { time: Duration::from_secs(5), bytes: 256 << 20 };

pub enum Effort {
    /// With what the transaction has left of its budget.
    Brief(Rc<Cell<Duration>>),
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

pub struct Filter {
    path: Parsed,
    /// Whether any item that the path gives is a match, even false.
    selects: bool,
}

impl Filter {
    /// From an endpoint's row: the path in one column, and how to read its result in another.
    pub fn read(row: &impl Row, path: &str, selects: &str) -> Result<Option<Self>> {
        row.path(path).map(|path| Ok(Self { path, selects: row.get(selects)? })).transpose()
    }
}

enum Document {
    Ready(Parsed),
    /// The payload was not parsed, and so every filter has this verdict.
    Unavailable(Verdict),
}

/// The filters of one event.
pub struct Filters<'a> {
    pub payload: &'a dyn Payload,
    effort: LazyCell<Effort, &'a dyn Fn() -> Effort>,
    /// With the time at which it was ready.
    document: Option<(Document, Instant)>,
}

impl<'a> Filters<'a> {
    pub fn new(payload: &'a dyn Payload, effort: &'a dyn Fn() -> Effort) -> Self {
        Self { payload, effort: LazyCell::new(effort), document: None }
    }

    pub fn ask(&mut self, tx: &impl Transaction, filter: &Filter) -> Result<Verdict> {
        match &*self.effort {
            Effort::Full { turn }
                if self.document.as_ref().is_some_and(|(_, since)| since.elapsed() > *turn) =>
            {
                Ok(Verdict::Undecided)
            }
            Effort::Full { .. } => self.evaluate(tx, filter, IN_WORKER),
            Effort::Brief(budget) if budget.get().is_zero() => Ok(Verdict::Undecided),
            Effort::Brief(budget) => {
                let (budget, before) = (Rc::clone(budget), cpu_time());
                if self.document.is_none() {
                    budget.set(budget.get() + BUDGET_PER_EVENT);
                }
                let verdict = self.evaluate(tx, filter, IN_TRANSACTION)?;
                budget.set(budget.get().saturating_sub(cpu_time() - before));
                // The worker may yet decide it, with its larger limits.
                Ok(if let Verdict::Failed(_) = verdict { Verdict::Undecided } else { verdict })
            }
        }
    }

    fn evaluate(&mut self, tx: &impl Transaction, filter: &Filter, limit: Limit) -> Result<Verdict> {
        let (document, _) = match &self.document {
            Some(known) => known,
            None => self.document.insert((self.parse(tx)?, Instant::now())),
        };
        match document {
            Document::Unavailable(verdict) => Ok(verdict.clone()),
            Document::Ready(document) => match tx.is_first_true(document, &filter.path, limit) {
                Ok(Some(is_true)) if is_true || filter.selects => Ok(Verdict::Wanted),
                Ok(_) => Ok(Verdict::Unwanted),
                Err(stopped) => failure(stopped),
            },
        }
    }

    fn parse(&self, tx: &impl Transaction) -> Result<Document> {
        if let Some(document) = self.payload.as_document() {
            return Ok(Document::Ready(document));
        }
        let text = self.payload.json()?;
        if text.len() > MAX_BYTES_PARSED_IN_TRANSACTION && matches!(*self.effort, Effort::Brief(_)) {
            return Ok(Document::Unavailable(Verdict::Undecided));
        }
        let parsed = tx.savepoint(Some(IN_WORKER.time), || {
            json::Size::of(text).check("payload")?;
            tx.parse_document(&json::for_jsonb(text))
        });
        parsed.map(Document::Ready).or_else(|stopped| failure(stopped).map(Document::Unavailable))
    }
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

fn failure(stopped: Stopped) -> Result<Verdict> {
    let why = match stopped {
        Stopped::Error(error) if error.state.is_about_the_data() => text::cut(&error.message, 200).to_owned(),
        // Such as a full machine, which says nothing about this filter.
        Stopped::Error(error) => return Err(error),
        Stopped::Timeout => format!("it takes more than {:?}", IN_WORKER.time),
        Stopped::OutOfMemory => format!("it takes more than {} MB", IN_WORKER.bytes >> 20),
    };
    Ok(Verdict::Failed(format!("the endpoint's filter could not be decided: {why}")))
}
