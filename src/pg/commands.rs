//! The commands that angarium has to hear of before they run.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, AlterTableType, NodeTag, ObjectType, Oid};

use super::{catalog, memory, session};

pub enum Command {
    /// One that fails while anyone is connected to this database. The user's right to it has been
    /// checked, and new connections are locked out.
    NeedsAlone(Oid),
    /// COMMIT PREPARED, which tells no one what the prepared transaction wrote.
    CommitPrepared,
    /// A restore is about to load rows into one of angarium's tables.
    Loads,
    /// ALTER TABLE drops a column of this table, or changes its type.
    ChangesColumns(Oid),
    /// Something is renamed or dropped. With `cascades`, any table can lose a column.
    Removes { cascades: bool },
}

pub struct Listener {
    /// What it returns is given to `after`, once the command has succeeded.
    pub before: fn(Command) -> Option<String>,
    pub after: fn(&str),
}

struct Hooks {
    next_utility: pg_sys::ProcessUtility_hook_type,
    next_finish: pg_sys::ExecutorFinish_hook_type,
    listener: Listener,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

pub fn listen(listener: Listener) {
    // SAFETY: called once, in the postmaster, while libraries are preloaded.
    unsafe {
        HOOKS.get_or_init(|| Hooks {
            next_utility: pg_sys::ProcessUtility_hook,
            next_finish: pg_sys::ExecutorFinish_hook,
            listener,
        });
        pg_sys::ProcessUtility_hook = Some(process_utility);
        pg_sys::ExecutorFinish_hook = Some(finish_executor);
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
    fn standard_ExecutorFinish(query: *mut pg_sys::QueryDesc);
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
unsafe extern "C-unwind" fn finish_executor(query: *mut pg_sys::QueryDesc) {
    let next = HOOKS.get().and_then(|hooks| hooks.next_finish).unwrap_or(standard_ExecutorFinish);
    // SAFETY: the query is passed on as it came.
    unsafe {
        next(query);
        if (*query).operation == pg_sys::CmdType::CMD_INSERT && session::is_restoring_dump() {
            after_restored_insert(query);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn after_restored_insert(query: *mut pg_sys::QueryDesc) {
    // SAFETY: an INSERT's first range table entry is its target.
    let is_ours = unsafe {
        let target = items::<pg_sys::RangeTblEntry>((*(*query).plannedstmt).rtable).next();
        let schema = pg_sys::get_namespace_oid(INTERNAL_SCHEMA.as_ptr(), true);
        target.is_some_and(|target| pg_sys::get_rel_namespace(target.relid) == schema)
    };
    if let Some(hooks) = HOOKS.get().filter(|_| is_ours) {
        (hooks.listener.before)(Command::Loads);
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

const INTERNAL_SCHEMA: &CStr = c"angarium_internal";

/// # Safety
/// It is null or a list of `T`, which lives for `'a`.
unsafe fn items<'a, T: 'a>(list: *mut pg_sys::List) -> impl Iterator<Item = &'a T> {
    // SAFETY: as promised by the caller.
    unsafe {
        let cells = list
            .as_ref()
            .map_or(&[][..], |list| std::slice::from_raw_parts(list.elements, list.length as usize));
        cells.iter().map(|cell| &*cell.ptr_value.cast::<T>())
    }
}

/// # Safety
/// `statement` is a parse tree.
unsafe fn classify(statement: *mut pg_sys::Node) -> Option<Command> {
    let removes = |cascades| Command::Removes { cascades };
    // SAFETY: each cast follows the node's tag.
    unsafe {
        if let Some(database) = lock_database_needed_alone(statement) {
            return Some(Command::NeedsAlone(database));
        }
        match (*statement).type_ {
            NodeTag::T_TransactionStmt => {
                let kind = (*statement.cast::<pg_sys::TransactionStmt>()).kind;
                (kind == pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED)
                    .then_some(Command::CommitPrepared)
            }
            // Postgres is about to refuse the command.
            _ if pg_sys::XactReadOnly => None,
            NodeTag::T_CopyStmt => {
                let copy = &*statement.cast::<pg_sys::CopyStmt>();
                let schema = copy.relation.as_ref()?.schemaname.as_ref()?;
                (copy.is_from && CStr::from_ptr(schema) == INTERNAL_SCHEMA).then_some(Command::Loads)
            }
            NodeTag::T_AlterTableStmt => {
                let alter = &*statement.cast::<pg_sys::AlterTableStmt>();
                let kinds = [AlterTableType::AT_DropColumn, AlterTableType::AT_AlterColumnType];
                items::<pg_sys::AlterTableCmd>(alter.cmds).find(|step| kinds.contains(&step.subtype))?;
                owned_table(alter.relation).map(Command::ChangesColumns)
            }
            NodeTag::T_RenameStmt => {
                let kind = (*statement.cast::<pg_sys::RenameStmt>()).renameType;
                [ObjectType::OBJECT_TABLE, ObjectType::OBJECT_SCHEMA]
                    .contains(&kind)
                    .then_some(removes(false))
            }
            NodeTag::T_AlterObjectSchemaStmt => Some(removes(false)),
            NodeTag::T_DropStmt => {
                let drop = &*statement.cast::<pg_sys::DropStmt>();
                match (drop.removeType, drop.behavior == pg_sys::DropBehavior::DROP_CASCADE) {
                    (ObjectType::OBJECT_TRIGGER, _) | (ObjectType::OBJECT_TABLE, false) => {
                        Some(removes(false))
                    }
                    (_, cascades) => (cascades && !drop.concurrent).then_some(removes(true)),
                }
            }
            NodeTag::T_DropOwnedStmt => Some(removes(true)),
            _ => None,
        }
    }
}

/// The table, if the current user may alter it. Anyone else gets Postgres's own error, and no lock.
///
/// # Safety
/// `name` is part of a parse tree.
unsafe fn owned_table(name: *mut pg_sys::RangeVar) -> Option<Oid> {
    let (lock, missing_ok) = (pg_sys::NoLock as c_int, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: as promised by the caller.
    let table = unsafe { pg_sys::RangeVarGetRelidExtended(name, lock, missing_ok, None, null_mut()) };
    (table != Oid::INVALID && catalog::owns_table(table)).then_some(table)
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
            items::<pg_sys::DefElem>(options)
                .find(|option| CStr::from_ptr(option.defname) == name && !option.arg.is_null())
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
                Some((
                    template.map_or(c"template1".as_ptr(), |option| {
                        pg_sys::defGetString(std::ptr::from_ref(option).cast_mut())
                    }),
                    true,
                ))
            }
            _ => None,
        }
    }
}
