//! A source's row. The struct is the one list of its columns, for reading and for writing.

use std::collections::BTreeMap;

use angarium_core::error::Result;
use angarium_core::keyring::Purpose;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::options::{Declared, SourceFunction};
use crate::database::{Function, Transaction, table};
use crate::secrets::Sealed;
use crate::time::Time;

/// `sql/receiving/tables.sql` says what each column means.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct StoredSource {
    pub id: Uuid,
    pub name: String,
    pub owner: String,
    pub parent_id: Option<Uuid>,
    pub revision: Uuid,
    pub verify: Option<String>,
    pub options: Declared,
    pub functions: BTreeMap<SourceFunction, Function>,
    pub sealed_secret: Option<Sealed>,
    pub retired_secrets: Vec<Sealed>,
    pub retired_until: Vec<Time>,
    pub sealed_token: Option<Sealed>,
    pub created_at: Time,
    pub updated_at: Time,
}

impl StoredSource {
    /// For a row that the caller has locked.
    pub fn save(&mut self, tx: &impl Transaction) -> Result<()> {
        self.revision = Uuid::now_v7();
        table::replace_row(tx, "sources", &["id"], self)
    }

    pub fn sealed_values(&mut self) -> impl Iterator<Item = (Purpose, &mut Sealed)> {
        let secrets = self.sealed_secret.iter_mut().chain(&mut self.retired_secrets);
        let token = self.sealed_token.iter_mut().map(|token| (Purpose::Token, token));
        secrets.map(|secret| (Purpose::Secret, secret)).chain(token)
    }
}
