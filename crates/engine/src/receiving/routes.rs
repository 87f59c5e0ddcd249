//! A source's routes, and finding the function that one of them leads to.

use angarium_core::error::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::options::Mode;
use crate::database::{Function, Transaction};
use crate::{args, queries};

queries!("queries.sql": FIND_HANDLER);

/// The route that takes the keys which have none of their own.
pub const ANY_KEY: &str = "*";

#[derive(Deserialize)]
pub struct Route {
    pub key: String,
    /// None follows the source.
    pub mode: Option<Mode>,
    /// For a route by convention, its name is only that of a schema.
    pub handler: Function,
    pub by_convention: bool,
    /// Turns a key into the name of a function in that schema.
    pub via: Option<Function>,
    /// The names of the handler's arguments, each with its JSON path.
    arguments: Option<Box<RawValue>>,
}

/// A route's function as it is now in the catalogs.
#[derive(Deserialize)]
pub struct Handler {
    /// Quoted and with its schema.
    pub name: String,
    /// SQL that makes its arguments from `$1`.
    pub arguments: String,
    /// Whether `$1` is an `angarium.request`. Otherwise it is the payload.
    pub takes_request: bool,
    /// Whether it returns an `angarium.response`.
    pub responds: bool,
}

impl Route {
    /// None if there is no such function, or none whose signature fits.
    /// `name_in_schema` is for a route by convention.
    pub fn find_handler(
        &self,
        tx: &impl Transaction,
        name_in_schema: Option<&str>,
    ) -> Result<Option<Handler>> {
        let arguments = self.arguments.as_deref().map(RawValue::get);
        FIND_HANDLER.optional_row(tx, args![&self.handler.name, name_in_schema, arguments])
    }

    /// Unless a mode is given, a handler that shapes the response runs before that is sent, and any other after.
    pub fn is_sync(&self, source_mode: Option<Mode>, responds: bool) -> bool {
        self.mode.or(source_mode).map_or(responds, |mode| mode == Mode::Sync)
    }
}

/// The function that a route by convention has for a key: `Invoice.paid` goes to `invoice_paid`.
pub fn conventional_name(key: &str) -> String {
    let key = key.to_lowercase();
    let words = key.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}
