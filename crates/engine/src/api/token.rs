//! A bearer token, and what it may do.

use angarium_core::error::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shown_time::ShownTime;
use crate::database::{Arg, Transaction, array};
use crate::time::Time;
use crate::{args, queries};

queries!("queries.sql": FIND_TOKEN);

#[derive(Deserialize)]
pub struct Token {
    /// The owner of the endpoints that it makes.
    pub owner: String,
    name: Option<String>,
    owners: Vec<String>,
    actions: Vec<String>,
    /// The attributes of an endpoint that it may write, beyond those that every token may.
    attributes: Vec<String>,
    pub create_unverified: bool,
    expires_at: Time,
}

#[derive(Serialize, JsonSchema)]
pub struct OneToken {
    token: ShownToken,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Token")]
struct ShownToken {
    name: Option<String>,
    owner: String,
    actions: Vec<String>,
    attributes: Vec<String>,
    expires_at: ShownTime,
}

impl Token {
    /// None unless it is valid.
    pub fn find(tx: &impl Transaction, given: &str) -> Result<Option<Self>> {
        FIND_TOKEN.optional_row(tx, args![given])
    }

    pub fn may(&self, action: &str) -> bool {
        self.actions.iter().any(|allowed| allowed == action)
    }

    pub fn may_write(&self, attribute: &str) -> bool {
        self.attributes.iter().any(|permitted| permitted == attribute)
    }

    /// Whether only a ping that succeeds can enable an endpoint which this token has made or moved.
    pub fn needs_ping(&self) -> bool {
        self.create_unverified && !self.may("verify")
    }

    /// The owners whose endpoints it reaches.
    pub fn scope(&self) -> Arg<'_> {
        array(&self.owners)
    }

    pub fn shown(&self) -> OneToken {
        let Self { name, owner, actions, attributes, expires_at, .. } = self;
        let (name, owner, actions, attributes) =
            (name.clone(), owner.clone(), actions.clone(), attributes.clone());
        OneToken {
            token: ShownToken { name, owner, actions, attributes, expires_at: ShownTime(*expires_at) },
        }
    }
}
