//! Running a user's code with that user's rights.

use std::ffi::{CStr, CString};
use std::time::Duration;

use pgrx::pg_sys::{self, Oid};

use super::transaction::{self, Stopped};
use super::{callers, guc};

/// Runs `work` as `role` in a subtransaction, which is rolled back if it fails or takes too long.
///
/// It is a security-restricted operation, so it can leave behind no deferred trigger, held cursor
/// or temporary object that would later run with the caller's rights. Settings are put back too.
pub fn run_as<R>(
    role: &str,
    search_path: &str,
    limit: Duration,
    work: impl FnOnce() -> R,
) -> Result<R, Stopped> {
    let [role, search_path] = [role, search_path].map(|text| CString::new(text).expect("text holds no NUL"));
    let switched = || {
        // SAFETY: a catalog look-up, which raises for an unknown role.
        let role = unsafe { pg_sys::get_role_oid(role.as_ptr(), false) };
        switch(role, pg_sys::SECURITY_RESTRICTED_OPERATION, &search_path, || {
            // The time limit bounds a wait for a lock; a worker's own short lock_timeout should not.
            guc::set_for_call(c"lock_timeout", c"0");
            callers::beginning_with(role, work)
        })
    };
    transaction::attempt(limit, switched)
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
