//! Whether angarium's tables are distributed, and whether this session is one of Citus's own.

use std::sync::LazyLock;

use angarium_engine::{args, queries};

use crate::pg::error::OrRaise;
use crate::pg::spi::{self, Snapshot};
use crate::pg::{catalog, guc, role};

queries!("queries.sql": IS_DISTRIBUTED);

fn is_loaded() -> bool {
    static IS_LOADED: LazyLock<bool> = LazyLock::new(|| guc::get(c"citus.version").is_some());
    *IS_LOADED
}

/// The answer stands until the transaction ends, since `distribute` locks the extension.
pub fn is_distributed() -> bool {
    is_loaded()
        && catalog::lock_extension().is_some()
        && catalog::has_extension(c"citus")
        && role::as_superuser(|| spi::value(&IS_DISTRIBUTED, args![], Snapshot::Latest)).or_raise()
            == Some(true)
}

/// Whether this session runs another node's statement on a shard.
pub fn is_internal_session() -> bool {
    is_loaded()
        && guc::get(c"application_name").is_some_and(|name| name.starts_with("citus_internal"))
        && is_distributed()
}

/// The caller may be a trigger on a shard in the client's own session, which can reach any node.
/// It lasts as long as the current nest level of settings.
pub fn allow_nested_statements() {
    if is_loaded() {
        guc::set_for_call(c"citus.allow_nested_distributed_execution", c"on");
    }
}
