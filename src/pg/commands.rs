//! The hooks through which angarium hears of commands, before and after they run.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;
use std::sync::OnceLock;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, CommandTag};

pub use super::statements::Command;
use super::statements::{INTERNAL_SCHEMA, classify, items};
use super::{memory, session};

pub struct Listener {
    /// What it returns is given to `after`, once the command has succeeded.
    pub before: fn(Command) -> Option<String>,
    pub after: fn(&str),
}

struct Hooks {
    next_utility: pg_sys::ProcessUtility_hook_type,
    next_start: pg_sys::ExecutorStart_hook_type,
    listener: Listener,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

pub fn listen(listener: Listener) {
    // SAFETY: called once, in the postmaster, while libraries are preloaded.
    unsafe {
        HOOKS.get_or_init(|| Hooks {
            next_utility: pg_sys::ProcessUtility_hook,
            next_start: pg_sys::ExecutorStart_hook,
            listener,
        });
        pg_sys::ProcessUtility_hook = Some(process_utility);
        pg_sys::ExecutorStart_hook = Some(start_executor);
    }
}

unsafe extern "C-unwind" {
    fn standard_ProcessUtility(
        statement: *mut pg_sys::PlannedStmt,
        query: *const c_char,
        read_only_tree: bool,
        context: pg_sys::ProcessUtilityContext::Type,
        params: pg_sys::ParamListInfo,
        environment: *mut pg_sys::QueryEnvironment,
        destination: *mut pg_sys::DestReceiver,
        completion: *mut pg_sys::QueryCompletion,
    );
    fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);
}

/// Not guarded, on purpose: pgrx's guard rebuilds an error and drops its position, context and
/// constraint name, which would happen to every utility command on the server. An error may jump
/// over this frame, as nothing in it needs dropping.
#[allow(clippy::too_many_arguments)]
unsafe extern "C-unwind" fn process_utility(
    statement: *mut pg_sys::PlannedStmt,
    query: *const c_char,
    read_only_tree: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    params: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    let next = HOOKS.get().and_then(|hooks| hooks.next_utility).unwrap_or(standard_ProcessUtility);
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        let note = before_utility((*statement).utilityStmt);
        next(statement, query, read_only_tree, context, params, environment, destination, completion);
        if !note.is_null() {
            after_utility(note);
        }
    }
}

/// For a dump that has INSERTs in place of COPY. Not guarded, for the same reason.
unsafe extern "C-unwind" fn start_executor(query: *mut pg_sys::QueryDesc, flags: c_int) {
    let next = HOOKS.get().and_then(|hooks| hooks.next_start).unwrap_or(standard_ExecutorStart);
    // SAFETY: the query is passed on as it came. Once it has started, the user's rights are checked.
    unsafe {
        next(query, flags);
        if session::is_loading_dump() || session::has_dump_settings() {
            note_writes(query);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn note_writes(query: *mut pg_sys::QueryDesc) {
    // SAFETY: a plan and its portal. The tables that it writes have this lock, and an INSERT's is the first.
    unsafe {
        let plan = (*query).plannedstmt;
        let tables = items::<pg_sys::RangeTblEntry>((*plan).rtable);
        let targets = tables.filter(|table| table.rellockmode == pg_sys::RowExclusiveLock as c_int);
        let targets: Vec<_> = targets.map(|table| table.relid).collect();
        let is_clients_insert = pg_sys::ActivePortal.as_ref().is_some_and(|portal| {
            portal.commandTag == CommandTag::CMDTAG_INSERT
                && items::<pg_sys::PlannedStmt>(portal.stmts).any(|own| std::ptr::eq(own, plan))
        });
        if let Some(&target) = targets.first().filter(|_| is_clients_insert && session::has_dump_settings()) {
            session::note_load_into(target);
            if pg_sys::get_rel_namespace(target) == pg_sys::get_namespace_oid(INTERNAL_SCHEMA.as_ptr(), true)
            {
                HOOKS.get().map(|hooks| (hooks.listener.before)(Command::Loads));
            }
        }
        targets.into_iter().for_each(session::note_write_to);
    }
}

/// Returns the listener's note, in the command's own memory, or null.
#[pg_guard]
unsafe extern "C-unwind" fn before_utility(statement: *mut pg_sys::Node) -> *const c_char {
    // SAFETY: it is a parse tree.
    let note = unsafe { classify(statement) }
        .zip(HOOKS.get())
        .and_then(|(command, hooks)| (hooks.listener.before)(command));
    note.map_or(null(), |note| memory::current(|memory| memory.terminated(&note).as_ptr()))
}

#[pg_guard]
unsafe extern "C-unwind" fn after_utility(note: *const c_char) {
    // SAFETY: `before_utility` made it, and these commands stay within one transaction.
    let note = unsafe { CStr::from_ptr(note) }.to_string_lossy();
    HOOKS.get().inspect(|hooks| (hooks.listener.after)(&note));
}
