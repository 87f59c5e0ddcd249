//! A source as it works: over its parent and its preset. It is kept for as long as its revision stays.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use angarium_core::error::Result;
use angarium_core::inbound::Verifier;
use angarium_core::keyring::Purpose;
use uuid::Uuid;

use super::options::{Mode, SourceFunction, SourceOptions};
use super::presets::Preset;
use super::routes::{ANY_KEY, Route};
use super::selectors::Selectors;
use super::stored::StoredSource;
use crate::database::table::Index;
use crate::database::{Function, Row, Transaction};
use crate::host::Host;
use crate::secrets::Sealed;
use crate::time::Time;
use crate::{args, queries};

queries!("queries.sql": LOAD_SOURCE, FIND_REVISION);

const BY_NAME: Index<1> =
    Index { table: "sources", name: "sources_name_key", columns: ["name"], condition: "true" };

const MAX_CACHED: usize = 1024;

thread_local! {
    /// By revision.
    static CACHE: RefCell<HashMap<Uuid, Rc<Source>>> = RefCell::default();
}

pub struct Source {
    pub id: Uuid,
    pub name: String,
    pub owner: String,
    /// None if it only answers challenges.
    pub preset: Option<&'static Preset>,
    /// None also if a user's function verifies.
    pub verifier: Option<Verifier>,
    pub options: SourceOptions,
    pub functions: BTreeMap<SourceFunction, Function>,
    pub key: Selectors,
    pub message_id: Selectors,
    /// By key.
    pub routes: HashMap<String, Route>,
    /// Whether some request could run a user's function before it is answered.
    pub runs_functions: bool,
    /// The current one first, if there is one.
    secrets: Vec<Secret>,
    pub challenge_token: Option<Secret>,
}

pub struct Secret {
    /// The source that it is sealed for, which may be the parent.
    row: Uuid,
    purpose: Purpose,
    sealed: Sealed,
    valid_until: Time,
    opened: OnceCell<String>,
}

impl Secret {
    fn new(row: &StoredSource, purpose: Purpose, sealed: &Sealed, valid_until: Time) -> Self {
        Self { row: row.id, purpose, sealed: sealed.clone(), valid_until, opened: OnceCell::new() }
    }

    pub fn open(&self, host: &impl Host) -> Result<&String> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let opened = self.sealed.open(host, self.row, self.purpose)?;
        Ok(self.opened.get_or_init(|| opened))
    }
}

impl Source {
    pub fn named(tx: &impl Transaction, name: &str) -> Result<Option<Rc<Self>>> {
        let mut found = None;
        tx.find(&BY_NAME, name, &["id", "revision"], |row| {
            found = Some((row.get("id")?, row.get("revision")?));
            Ok(())
        })?;
        found.map_or(Ok(None), |(id, revision)| Self::cached(tx, id, revision))
    }

    pub fn with_id(tx: &impl Transaction, id: Uuid) -> Result<Option<Rc<Self>>> {
        FIND_REVISION
            .optional_value(tx, args![id])?
            .map_or(Ok(None), |revision| Self::cached(tx, id, revision))
    }

    fn cached(tx: &impl Transaction, id: Uuid, revision: Uuid) -> Result<Option<Rc<Self>>> {
        if let Some(known) = CACHE.with_borrow(|cache| cache.get(&revision).cloned()) {
            return Ok(Some(known));
        }
        let (mut own, mut parent, mut routes) = (None, None, Vec::new());
        tx.run(&LOAD_SOURCE, args![id], |row| {
            let stored: StoredSource = row.read()?;
            if stored.id == id {
                routes = row.get("routes")?;
                own = Some(stored);
            } else {
                parent = Some(stored);
            }
            Ok(())
        })?;
        let Some(own) = own else { return Ok(None) };
        let source = Rc::new(Self::new(tx, &own, parent.as_ref(), routes)?);
        CACHE.with_borrow_mut(|cache| {
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(own.revision, Rc::clone(&source));
        });
        Ok(Some(source))
    }

    pub fn new(
        tx: &impl Transaction,
        own: &StoredSource,
        parent: Option<&StoredSource>,
        routes: Vec<Route>,
    ) -> Result<Self> {
        // A child without a `verify` of its own has its parent's, and its parent's secrets with it.
        let verifying = parent.filter(|_| own.verify.is_none()).unwrap_or(own);
        let preset = verifying.verify.as_deref().map(Preset::named).transpose()?;
        let layers = || parent.into_iter().chain([own]);
        let options = SourceOptions::in_effect(preset, layers().map(|layer| &layer.options));
        let functions: BTreeMap<_, _> = layers().flat_map(|layer| layer.functions.clone()).collect();

        let current = verifying.sealed_secret.iter().map(|sealed| (sealed, Time::LATEST));
        let retired = verifying.retired_secrets.iter().zip(verifying.retired_until.iter().copied());
        let token = |row: &StoredSource| {
            Some(Secret::new(row, Purpose::Token, row.sealed_token.as_ref()?, Time::LATEST))
        };
        Ok(Self {
            id: own.id,
            name: own.name.clone(),
            owner: own.owner.clone(),
            preset,
            verifier: preset.map_or(Ok(None), |preset| options.verifier(preset.check))?,
            key: Selectors::parse(tx, options.key.as_ref())?,
            message_id: Selectors::parse(tx, options.id.as_ref())?,
            runs_functions: !functions.is_empty()
                || may_run_before_answer(tx, &routes, options.mode.map(|mode| mode.0))?,
            routes: routes.into_iter().map(|route| (route.key.clone(), route)).collect(),
            secrets: current
                .chain(retired)
                .map(|(sealed, until)| Secret::new(verifying, Purpose::Secret, sealed, until))
                .collect(),
            challenge_token: layers().rev().find_map(token),
            options,
            functions,
        })
    }

    /// The current secret, if there is one, and then those in their grace window.
    pub fn valid_secrets(&self, host: &impl Host) -> Result<Vec<String>> {
        let valid = self.secrets.iter().filter(|secret| secret.valid_until > Time::now());
        valid.map(|secret| secret.open(host).cloned()).collect()
    }

    pub fn has_secret(&self) -> bool {
        !self.secrets.is_empty()
    }

    pub fn has_challenge(&self) -> bool {
        self.options.challenge_param.is_some() || self.functions.contains_key(&SourceFunction::Challenge)
    }

    pub fn mode(&self) -> Option<Mode> {
        self.options.mode.map(|mode| mode.0)
    }

    pub fn route(&self, key: Option<&str>) -> Option<&Route> {
        key.and_then(|key| self.routes.get(key)).or_else(|| self.routes.get(ANY_KEY))
    }
}

fn may_run_before_answer(tx: &impl Transaction, routes: &[Route], source_mode: Option<Mode>) -> Result<bool> {
    for route in routes {
        // By convention, the key decides which function it is, so any could respond.
        let may_respond =
            route.by_convention || route.find_handler(tx, None)?.is_some_and(|handler| handler.responds);
        if route.via.is_some() || route.is_sync(source_mode, may_respond) {
            return Ok(true);
        }
    }
    Ok(false)
}
