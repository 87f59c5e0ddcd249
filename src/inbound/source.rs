//! A source as `receive` needs it, kept for as long as its revision stays the same.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use angarium_core::inbound::body::Format;
use angarium_core::inbound::{Received, Verifier};
use angarium_core::keyring::Purpose;
use pgrx::prelude::*;
use uuid::Uuid;

use crate::keys;
use crate::pg::datum::Time;
use crate::pg::error::OrRaise;
use crate::pg::jsonb::{Jsonb, KeptPath};
use crate::pg::memory::{self, Memory};
use crate::pg::spi::{Row, Spi, statement};
use crate::pg::table::{self, Index};

statement!(LOAD = "load_source.sql");

const BY_NAME: Index<1> =
    Index { table: c"sources", name: c"sources_name_key", columns: [c"name"], condition: "true" };

const MAX_KEPT: usize = 1024;

thread_local! {
    static KEPT: RefCell<HashMap<Uuid, Rc<Source>>> = RefCell::default();
}

pub struct Source {
    pub id: Uuid,
    pub name: String,
    pub owner: String,
    /// None if a user's function verifies, or nothing does.
    pub verifier: Option<Verifier>,
    pub scheme: Option<String>,
    pub asks_if_first_leg: bool,
    pub has_parser: bool,
    pub shapes_response: bool,
    pub has_routes: bool,
    /// Whether some request could run a user's function before it is answered.
    pub runs_functions: bool,
    pub format: Format,
    pub json_field: Option<String>,
    pub key: Selectors,
    pub message_id: Selectors,
    /// The row that the secrets are sealed for.
    sealed_for: Uuid,
    secrets: Vec<Secret>,
}

struct Secret {
    sealed: Vec<u8>,
    opened: OnceCell<String>,
    valid_until: Time,
}

/// Where a value may be. One that begins with $ is a JSON path, and any other a header.
pub struct Selectors(Vec<Result<KeptPath, String>>);

impl Selectors {
    pub fn parse(given: Vec<&str>) -> Self {
        let parse = |selector: &str| match selector.starts_with('$') {
            true => Ok(KeptPath::parse(selector)),
            false => Err(selector.to_lowercase().trim_start_matches("header:").trim().to_owned()),
        };
        Self(given.into_iter().map(str::trim).map(parse).collect())
    }

    pub fn first<'a>(
        &self,
        payload: Option<Jsonb<'_>>,
        headers: &'a Received,
        memory: &'a Memory,
    ) -> Option<&'a str> {
        let select = |selector: &Result<KeptPath, String>| match selector {
            Ok(path) => payload?.first(&path.borrow(), memory)?.as_text(memory),
            Err(header) => headers.get(header),
        };
        self.0.iter().filter_map(select).find(|value| !value.is_empty())
    }
}

/// Raises for a path that does not parse, or that needs a variable.
#[pg_extern(sql = false)]
fn check_selectors(selectors: Vec<String>) {
    let selectors = Selectors::parse(selectors.iter().map(String::as_str).collect());
    memory::current(|memory| {
        selectors.first(Some(Jsonb::parse("{}", memory)), &Received::parse(""), memory);
    });
}

impl Source {
    pub fn find(spi: &Spi, name: &str) -> Option<Rc<Self>> {
        let mut revision = None;
        table::find(&BY_NAME, name, [c"revision"], |mut row| revision = Some(row.get::<Uuid>()));
        let revision = revision?;
        KEPT.with_borrow(|kept| kept.get(&revision).cloned()).or_else(|| {
            let mut row = spi.run(&LOAD, &[spi.arg(name)]).next()?;
            let (revision, source) = (row.get(), Rc::new(Self::read(row)));
            KEPT.with_borrow_mut(|kept| {
                if kept.len() >= MAX_KEPT {
                    kept.clear();
                }
                kept.insert(revision, Rc::clone(&source));
            });
            Some(source)
        })
    }

    fn read(mut row: Row<'_>) -> Self {
        let (scheme, options): (Option<&str>, &str) = (row.get(), row.get());
        let built_in = scheme.filter(|&scheme| scheme != "function");
        let (secrets, until): (Vec<&[u8]>, Vec<Time>) = (row.get(), row.get());
        let secret = |(sealed, valid_until)| Secret {
            sealed: Vec::from(sealed),
            opened: OnceCell::new(),
            valid_until,
        };
        Self {
            verifier: built_in.map(|scheme| Verifier::new(scheme, options).or_raise()),
            scheme: scheme.map(str::to_owned),
            secrets: secrets.into_iter().zip(until).map(secret).collect(),
            sealed_for: row.get(),
            id: row.get(),
            name: row.get::<&str>().to_owned(),
            owner: row.get::<&str>().to_owned(),
            asks_if_first_leg: row.get(),
            has_parser: row.get(),
            shapes_response: row.get(),
            has_routes: row.get(),
            runs_functions: row.get(),
            format: row.get::<Option<&str>>().and_then(|format| format.parse().ok()).unwrap_or_default(),
            json_field: row.get::<Option<&str>>().map(str::to_owned),
            key: Selectors::parse(row.get()),
            message_id: Selectors::parse(row.get()),
        }
    }

    /// The current secret, if there is one, and then those in their grace window.
    pub fn valid_secrets(&self) -> Vec<String> {
        let open = |sealed| keys::read().and_then(|keys| keys.open(self.sealed_for, Purpose::Secret, sealed));
        let valid = self.secrets.iter().filter(|secret| secret.valid_until > Time::now());
        valid.map(|secret| secret.opened.get_or_init(|| open(&secret.sealed).or_raise()).clone()).collect()
    }
}
