//! Running a user's code with that user's rights.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};

use super::{callers, guc};

/// Raises for an unknown one.
pub fn named(name: &str) -> Oid {
    // SAFETY: a catalog look-up inside a transaction.
    unsafe { pg_sys::get_role_oid(guc::c_string(name).as_ptr(), false) }
}

/// Runs `work` as `role`, and then puts the settings back.
///
/// It is a security-restricted operation, so it can leave behind no deferred trigger, held cursor
/// or temporary object that would later run with the caller's rights.
pub fn run_as<R>(role: Oid, search_path: &str, work: impl FnOnce() -> R) -> R {
    switch(role, pg_sys::SECURITY_RESTRICTED_OPERATION, &guc::c_string(search_path), || {
        // The caller's time limit bounds a wait for a lock; a worker's own short lock_timeout should not.
        guc::set_for_call(c"lock_timeout", c"0");
        callers::beginning_with(role, work)
    })
}

pub fn has_rights_of(member: Oid, role: Oid) -> bool {
    // SAFETY: a catalog look-up inside a transaction.
    unsafe { pg_sys::has_privs_of_role(member, role) }
}

/// Runs `work` as the body of a SECURITY DEFINER function that a superuser owns.
pub fn as_superuser<R>(work: impl FnOnce() -> R) -> R {
    switch(pg_sys::BOOTSTRAP_SUPERUSERID.into(), 0, c"pg_catalog, pg_temp", work)
}

/// After an error, the abort that follows puts the user and the settings back.
fn switch<R>(role: Oid, restriction: u32, search_path: &CStr, work: impl FnOnce() -> R) -> R {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: the pattern of Postgres's maintenance commands.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(
            role,
            flags | (pg_sys::SECURITY_LOCAL_USERID_CHANGE | restriction) as i32,
        );
        let level = pg_sys::NewGUCNestLevel();
        guc::set_for_call(c"search_path", search_path);
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}
