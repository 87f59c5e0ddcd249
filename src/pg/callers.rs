//! Whose code has led to the current call.
//!
//! Inside a SECURITY DEFINER function, Postgres does not say who called it. The session's role is no
//! answer either: a superuser's statement can run another role's definer function, index
//! expression or materialized view, and that code must not borrow the superuser's rights.
//!
//! So each function with a SET clause or SECURITY DEFINER is noted as it starts, with the role that
//! it runs as. Postgres's other switches of user cannot be seen as they happen, but they show when
//! a function returns to a role that was not noted. If [`all`] was asked meanwhile, that is an
//! error, which undoes whatever was done on the strength of the answer.

use std::cell::RefCell;
use std::sync::OnceLock;

use angarium_core::error::Error;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, FmgrHookEventType, FmgrInfo, Oid};

use super::error;

#[derive(Default)]
struct Chain {
    /// The role of the user's function that angarium is running. Otherwise it is the session's.
    first: Option<Oid>,
    calls: Vec<Call>,
}

struct Call {
    function: *mut FmgrInfo,
    role: Oid,
    was_relied_on: bool,
}

thread_local! {
    static CHAIN: RefCell<Chain> = RefCell::default();
}

static NEXT_HOOK: OnceLock<pg_sys::fmgr_hook_type> = OnceLock::new();

pub fn install() {
    // SAFETY: called once, in the postmaster, while libraries are preloaded.
    unsafe {
        NEXT_HOOK.get_or_init(|| pg_sys::fmgr_hook);
        pg_sys::fmgr_hook = Some(hook);
    }
}

/// Not guarded, so that another extension's error passes unchanged. Nothing here needs dropping.
unsafe extern "C-unwind" fn hook(
    event: FmgrHookEventType::Type,
    function: *mut FmgrInfo,
    private: *mut Datum,
) {
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        if let Some(Some(next)) = NEXT_HOOK.get() {
            next(event, function, private);
        }
        note(event, function);
    }
}

// This runs for every such function on the server, and pgrx's guard around the call would cost
// more than all the rest.
unsafe extern "C" {
    safe fn GetUserId() -> Oid;
}

#[pg_guard]
extern "C-unwind" fn note(event: FmgrHookEventType::Type, function: *mut FmgrInfo) {
    let role = GetUserId();
    let was_misled = CHAIN.with_borrow_mut(|chain| {
        if event == FmgrHookEventType::FHET_START {
            chain.calls.push(Call { function, role, was_relied_on: false });
            return false;
        }
        let Some(place) = chain.calls.iter().rposition(|call| call.function == function) else {
            return false;
        };
        let was_relied_on = chain.calls[place].was_relied_on;
        chain.calls.truncate(place);
        was_relied_on && event == FmgrHookEventType::FHET_END && !chain.roles().any(|noted| noted == role)
    });
    if was_misled {
        cannot_tell();
    }
}

impl Chain {
    fn roles(&self) -> impl Iterator<Item = Oid> {
        // SAFETY: a plain read of this backend's state.
        let first = self.first.unwrap_or_else(|| unsafe { pg_sys::GetOuterUserId() });
        [first].into_iter().chain(self.calls.iter().map(|call| call.role))
    }
}

fn cannot_tell() -> ! {
    error::raise(Error::forbidden(
        "cannot tell the calling role within a maintenance command or a foreign key's action",
        "Call this function from an ordinary statement.",
    ))
}

/// Runs `work` as code that `role` alone answers for, whoever had it run.
pub(super) fn beginning_with<R>(role: Oid, work: impl FnOnce() -> R) -> R {
    struct Restore(Chain);
    impl Drop for Restore {
        fn drop(&mut self) {
            CHAIN.set(std::mem::take(&mut self.0));
        }
    }
    let _restore = Restore(CHAIN.replace(Chain { first: Some(role), calls: Vec::new() }));
    work()
}

/// The session's current role, or that of the user's function which angarium is running.
pub fn first() -> Oid {
    CHAIN.with_borrow(|chain| chain.roles().next()).expect("a chain has a first role")
}

/// Every role that had a say in this call, outermost first. Each has to have the right to it.
pub fn all() -> Vec<Oid> {
    // SAFETY: plain reads of this backend's state.
    let (is_restricted, is_key_action) =
        unsafe { (pg_sys::InSecurityRestrictedOperation(), pg_sys::InNoForceRLSOperation()) };
    let roles = CHAIN.with_borrow_mut(|chain| {
        chain.calls.iter_mut().for_each(|call| call.was_relied_on = true);
        // No call is noted if another extension has replaced the hook.
        let is_unknown = is_key_action || is_restricted && chain.first.is_none() || chain.calls.is_empty();
        (!is_unknown).then(|| chain.roles().collect())
    });
    roles.unwrap_or_else(|| cannot_tell())
}
