//! `mute()`. Anyone can make its setting, so the right to mute is checked at each write.

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

use crate::pg::{callers, catalog, role, transaction, trigger};
use crate::settings;

pub fn applies_to(trigger: &PgTrigger<'_>) -> bool {
    settings::is_muted() && trigger::table_owners(trigger).any(|owner| may_mute(callers::first(), owner))
}

#[pg_extern(sql = false)]
fn may_mute(role: Oid, table_owner: Oid) -> bool {
    role::has_rights_of(role, table_owner)
        || catalog::may_execute(role, c"angarium", c"unwatch", &[pg_sys::REGCLASSOID])
}

#[pg_extern(sql = false)]
fn is_in_transaction_block() -> bool {
    transaction::is_block()
}
