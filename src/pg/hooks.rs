//! Where Postgres calls angarium: at the end of a transaction, at exit, and before some DDL.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, NodeTag, Oid, XactEvent};

use super::catalog;

/// Calls `listener(true)` once a transaction's writes are visible, and `listener(false)` after
/// a rollback or a PREPARE. It must not fail. A process has one listener.
pub fn on_transaction_end(listener: fn(bool)) {
    static LISTENER: OnceLock<fn(bool)> = OnceLock::new();

    #[pg_guard]
    unsafe extern "C-unwind" fn callback(event: XactEvent::Type, _argument: *mut c_void) {
        let committed = match event {
            XactEvent::XACT_EVENT_COMMIT => true,
            XactEvent::XACT_EVENT_ABORT | XactEvent::XACT_EVENT_PREPARE => false,
            _ => return,
        };
        LISTENER.get().inspect(|listener| listener(committed));
    }

    LISTENER.get_or_init(|| {
        // SAFETY: the callback lives as long as the process, as libraries are never unloaded.
        unsafe { pg_sys::RegisterXactCallback(Some(callback), null_mut()) };
        listener
    });
}

/// Calls `listener` when this process exits, after its last transaction has ended.
pub fn on_exit(listener: fn()) {
    static LISTENER: OnceLock<fn()> = OnceLock::new();

    #[pg_guard]
    unsafe extern "C-unwind" fn callback(_code: c_int, _argument: pg_sys::Datum) {
        LISTENER.get().inspect(|listener| listener());
    }

    LISTENER.get_or_init(|| {
        // SAFETY: as in `on_transaction_end`.
        unsafe { pg_sys::on_shmem_exit(Some(callback), 0.into()) };
        listener
    });
}

/// A utility command that is about to run.
pub enum Command {
    /// One that fails while anyone is connected to this database. The user's right to it has been
    /// checked, and new connections are locked out.
    NeedsAlone(Oid),
    /// COMMIT PREPARED, which tells no one what the prepared transaction wrote.
    CommitPrepared,
}

struct UtilityHook {
    next: pg_sys::ProcessUtility_hook_type,
    listener: fn(Command),
}

static UTILITY_HOOK: OnceLock<UtilityHook> = OnceLock::new();

pub fn on_command(listener: fn(Command)) {
    // SAFETY: called once, in the postmaster, while libraries are preloaded.
    unsafe {
        UTILITY_HOOK.get_or_init(|| UtilityHook { next: pg_sys::ProcessUtility_hook, listener });
        pg_sys::ProcessUtility_hook = Some(process_utility);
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
    let next = UTILITY_HOOK.get().and_then(|hook| hook.next).unwrap_or(standard_ProcessUtility);
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        before_utility((*statement).utilityStmt);
        next(statement, query, read_only_tree, context, params, environment, destination, completion);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn before_utility(command: *mut pg_sys::Node) {
    // SAFETY: `command` is a parse tree, and the cast follows its tag.
    let command = unsafe {
        if (*command).type_ == NodeTag::T_TransactionStmt {
            let kind = (*command.cast::<pg_sys::TransactionStmt>()).kind;
            (kind == pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED)
                .then_some(Command::CommitPrepared)
        } else {
            lock_database_needed_alone(command).map(Command::NeedsAlone)
        }
    };
    if let (Some(command), Some(hook)) = (command, UTILITY_HOOK.get()) {
        (hook.listener)(command);
    }
}

/// # Safety
/// `command` is a parse tree.
unsafe fn lock_database_needed_alone(command: *mut pg_sys::Node) -> Option<Oid> {
    // SAFETY: catalog look-ups, and the lock that the command is about to take itself.
    unsafe {
        let (name, is_copied) = database_needed_alone(command)?;
        let database = pg_sys::get_database_oid(name, true);
        if database == Oid::INVALID || database == catalog::current_database() || pg_sys::RecoveryInProgress()
        {
            return None;
        }
        let (permitted, mode) = match is_copied {
            true => (catalog::may_copy_database(database), pg_sys::ShareLock),
            false => (catalog::owns_database(database), pg_sys::AccessExclusiveLock),
        };
        permitted.then(|| {
            pg_sys::LockSharedObject(pg_sys::DatabaseRelationId, database, 0, mode as _);
            database
        })
    }
}

/// The database's name, and whether the command only copies it.
///
/// # Safety
/// `command` is a parse tree.
unsafe fn database_needed_alone(command: *mut pg_sys::Node) -> Option<(*const c_char, bool)> {
    // SAFETY: each cast follows the node's tag.
    unsafe {
        let option = |options: *mut pg_sys::List, name: &CStr| {
            let list = options.as_ref()?;
            let cells = std::slice::from_raw_parts(list.elements, list.length as usize);
            cells
                .iter()
                .map(|cell| cell.ptr_value.cast::<pg_sys::DefElem>())
                .find(|&option| CStr::from_ptr((*option).defname) == name && !(*option).arg.is_null())
        };
        match (*command).type_ {
            NodeTag::T_DropdbStmt => Some(((*command.cast::<pg_sys::DropdbStmt>()).dbname, false)),
            NodeTag::T_RenameStmt => {
                let rename = &*command.cast::<pg_sys::RenameStmt>();
                (rename.renameType == pg_sys::ObjectType::OBJECT_DATABASE).then_some((rename.subname, false))
            }
            NodeTag::T_AlterDatabaseStmt => {
                let alter = &*command.cast::<pg_sys::AlterDatabaseStmt>();
                option(alter.options, c"tablespace").and(Some((alter.dbname, false)))
            }
            NodeTag::T_CreatedbStmt => {
                let template = option((*command.cast::<pg_sys::CreatedbStmt>()).options, c"template");
                Some((template.map_or(c"template1".as_ptr(), |option| pg_sys::defGetString(option)), true))
            }
            _ => None,
        }
    }
}
