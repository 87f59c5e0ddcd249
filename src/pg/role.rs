//! Running a user's code with that user's rights, and knowing whose code is running.

use std::ffi::{CStr, CString};
use std::ptr::null;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use pgrx::pg_sys::{self, Oid};
use pgrx::{PgSqlErrorCode, check_for_interrupts};

use super::transaction::{Aborted, catch};
use super::{guc, timeout};

/// The role of the innermost [`run_as`], or zero.
static ACTING: AtomicU32 = AtomicU32::new(0);

/// The role on whose behalf the current code runs, outside any SECURITY DEFINER function.
/// None where Postgres runs one role's code in another's session, as it does for an index
/// expression during a superuser's ANALYZE, or for a trigger that a foreign key's cascade fires.
pub fn caller() -> Option<Oid> {
    // SAFETY: plain reads of this backend's state.
    unsafe {
        match ACTING.load(Ordering::Relaxed) {
            _ if pg_sys::InNoForceRLSOperation() => None,
            0 => (!pg_sys::InSecurityRestrictedOperation()).then(|| pg_sys::GetOuterUserId()),
            role => Some(role.into()),
        }
    }
}

pub enum Stopped {
    Error(Aborted),
    Timeout,
}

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
    let outer = ACTING.load(Ordering::Relaxed);
    // SAFETY: the pattern of PL/pgSQL's exception blocks. A rollback restores the user and settings.
    unsafe {
        let (context, resources) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(null());
        pg_sys::CurrentMemoryContext = context;
        let (result, ran_out) = timeout::within(limit, || catch(|| switched(&role, &search_path, work)));
        ACTING.store(outer, Ordering::Relaxed);
        match result {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, resources);

        let was_canceled =
            result.as_ref().is_err_and(|error| error.code == PgSqlErrorCode::ERRCODE_QUERY_CANCELED);
        if was_canceled && !ran_out && pg_sys::MyBgworkerEntry.is_null() {
            // The session's own statement was canceled, which is not the function's failure.
            (pg_sys::QueryCancelPending, pg_sys::InterruptPending) = (1, 1);
            check_for_interrupts!();
        }
        result.map_err(|error| if was_canceled && ran_out { Stopped::Timeout } else { Stopped::Error(error) })
    }
}

/// # Safety
/// The caller rolls a subtransaction back if this unwinds.
unsafe fn switched<R>(role: &CStr, search_path: &CStr, work: impl FnOnce() -> R) -> R {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: the pattern of Postgres's maintenance commands.
    unsafe {
        let role = pg_sys::get_role_oid(role.as_ptr(), false);
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
        pg_sys::SetUserIdAndSecContext(role, flags | restricted as i32);
        ACTING.store(role.to_u32(), Ordering::Relaxed);
        let level = pg_sys::NewGUCNestLevel();
        guc::set_for_call(c"search_path", search_path);
        // The time limit bounds a wait for a lock; a worker's own short lock_timeout should not.
        guc::set_for_call(c"lock_timeout", c"0");

        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}
