//! Asking the hook worker about a delivery, so that no user's function runs in this process.

use std::cell::LazyCell;

use angarium_core::HeaderMap;
use angarium_core::attempt::Failure;
use angarium_core::headers::{self, Source};
use angarium_core::keyring::Purpose;
use uuid::Uuid;

use super::flight::Claimed;
use crate::keys;
use crate::pg::spi::{Row, Spi, statement};
use crate::workers::{self, Duty};

statement!(ASK = "ask_hooks.sql");
statement!(TAKE_ANSWERS = "take_hook_answers.sql");

pub struct Answer {
    pub call: Uuid,
    pub headers: Result<HeaderMap, Failure>,
}

pub fn ask(spi: &Spi, claimed: &[Claimed], token: i64) {
    let calls: Vec<_> = claimed.iter().filter_map(|claimed| Some((claimed.call?, &claimed.ticket))).collect();
    if calls.is_empty() {
        return;
    }
    let columns = [
        spi.column(&calls, |(call, _)| call),
        spi.column(&calls, |(_, ticket)| ticket.grant.endpoint),
        spi.column(&calls, |(_, ticket)| ticket.delivery),
        spi.column(&calls, |(_, ticket)| &*ticket.owner),
        spi.arg(token),
    ];
    spi.run(&ASK, &columns);
    workers::wake_at_commit(Duty::Hooks);
}

/// The answers given since `snapshot`, or all of them.
pub fn take_answers(spi: &Spi, snapshot: Option<&str>, token: i64) -> Vec<Answer> {
    let keys = LazyCell::new(keys::read);
    let read = |mut row: Row<'_>| {
        let (call, blocked, error): (Uuid, bool, Option<&str>) = (row.get(), row.get(), row.get());
        let open = |sealed| {
            headers::parse(
                &keys.as_ref().map_err(Clone::clone)?.open(call, Purpose::Headers, sealed)?,
                Source::Signer,
            )
        };
        let headers = match (error, row.get::<Option<&[u8]>>()) {
            (Some(why), _) if blocked => Err(Failure::Blocked(why.to_owned())),
            (Some(why), _) => Err(Failure::Hook(why.to_owned())),
            (None, Some(sealed)) => open(sealed).map_err(|why| Failure::Hook(why.to_string())),
            (None, None) => Ok(HeaderMap::new()),
        };
        Answer { call, headers }
    };
    spi.run(&TAKE_ANSWERS, &[spi.arg(snapshot), spi.arg(token)]).map(read).collect()
}
