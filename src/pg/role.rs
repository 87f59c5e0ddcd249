//! Whose rights the current code runs with.

use pgrx::pg_sys::{self, Oid};

/// The session's current role, outside any SECURITY DEFINER function. None where Postgres runs one
/// role's code in another's session, as in an index expression during a superuser's ANALYZE.
pub fn outer() -> Option<Oid> {
    // SAFETY: plain reads of this backend's state.
    unsafe { (!pg_sys::InSecurityRestrictedOperation()).then(|| pg_sys::GetOuterUserId()) }
}
