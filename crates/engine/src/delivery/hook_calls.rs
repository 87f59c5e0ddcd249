//! Asking the hook worker about a delivery, so that no user's function runs in the delivery worker.

use std::cell::LazyCell;

use angarium_core::HeaderMap;
use angarium_core::attempt::Failure;
use angarium_core::error::Result;
use angarium_core::headers::{self, Source};
use angarium_core::keyring::Purpose;
use serde::Deserialize;
use uuid::Uuid;

use super::claim::{Action, Claimed};
use crate::database::{Row, Transaction, array};
use crate::host::{Host, Wake, WorkerKind};
use crate::{args, queries};

queries!("hooks.sql": ADD_CALLS, TAKE_ANSWERS);

pub struct Answer {
    pub call: Uuid,
    pub headers: Result<HeaderMap, Failure>,
}

#[derive(Deserialize)]
struct AnsweredCall<'r> {
    id: Uuid,
    blocked: bool,
    error: Option<&'r str>,
    sealed_headers: Option<&'r [u8]>,
}

pub fn add(tx: &impl Transaction, claimed: &[Claimed], token: i64) -> Result<()> {
    let calls = claimed.iter().filter_map(|Claimed { claim, action, .. }| match action {
        Action::AskHooks(call, ..) => Some((*call, claim)),
        _ => None,
    });
    if calls.clone().next().is_none() {
        return Ok(());
    }
    let args = args![
        array(calls.clone().map(|(call, _)| call)),
        array(calls.clone().map(|(_, claim)| claim.grant.endpoint)),
        array(calls.clone().map(|(_, claim)| claim.delivery)),
        array(calls.map(|(_, claim)| &*claim.owner)),
        token,
    ];
    ADD_CALLS.execute(tx, args)?;
    tx.host().wake_at_commit(Wake::Worker(WorkerKind::Hooks));
    Ok(())
}

/// The answers given since `snapshot`, or all of them.
pub fn take_answers(tx: &impl Transaction, snapshot: Option<&String>, token: i64) -> Result<Vec<Answer>> {
    let keys = LazyCell::new(|| tx.host().keys());
    let open = |call, sealed: &[u8]| {
        let json = keys.as_ref().map_err(Clone::clone)?.open(call, Purpose::Headers, sealed)?;
        headers::parse(&json, Source::Signer)
    };
    let mut answers = Vec::new();
    tx.run(&TAKE_ANSWERS, args![snapshot, token], |row| {
        let AnsweredCall { id, blocked, error, sealed_headers } = row.read()?;
        let headers = match (error, sealed_headers) {
            (Some(why), _) if blocked => Err(Failure::Blocked(why.to_owned())),
            (Some(why), _) => Err(Failure::Hook(why.to_owned())),
            (None, Some(sealed)) => open(id, sealed).map_err(|why| Failure::Hook(why.to_string())),
            (None, None) => Ok(HeaderMap::new()),
        };
        answers.push(Answer { call: id, headers });
        Ok(())
    })?;
    Ok(answers)
}
