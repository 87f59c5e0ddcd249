//! JSON paths, which only Postgres evaluates. A payload is parsed once and then asked many questions.

use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

use angarium_core::error::Result;

use super::Stopped;

/// A `jsonb` or a `jsonpath`, in a form that only the database which made it knows.
/// As a statement's parameter it is the first of the two.
#[derive(Clone)]
pub struct Parsed(pub Rc<dyn Any>);

/// What one evaluation may take.
#[derive(Clone, Copy)]
pub struct Limit {
    pub time: Duration,
    pub bytes: usize,
}

pub trait JsonPaths {
    /// Fails for what `jsonb` cannot hold.
    fn parse_document(&self, json: &str) -> Result<Parsed>;

    fn parse_path(&self, path: &str) -> Result<Parsed>;

    /// None if the text would not read back as the same path. Postgres drops the parentheses of `(a - b).abs()`.
    fn print_path(&self, path: &Parsed) -> Option<String>;

    /// The first item that the path gives, as text. A missing key or a wrong type gives none.
    fn first_text(&self, document: &Parsed, path: &Parsed) -> Result<Option<String>>;

    /// Whether the first item is other than false and null, or None if the path gives no item.
    /// It runs in a savepoint.
    fn is_first_true(&self, document: &Parsed, path: &Parsed, limit: Limit) -> Result<Option<bool>, Stopped>;
}
