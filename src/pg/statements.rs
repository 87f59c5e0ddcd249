//! Reading from a parse tree what a command is about to do.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, AlterTableType, NodeTag, ObjectType, Oid};

use super::{catalog, session};

pub enum Command {
    /// One that fails while anyone is connected to this database. The user's right to it has been
    /// checked, and new connections are locked out.
    NeedsAlone(Oid),
    /// COMMIT PREPARED, which tells no one what the prepared transaction wrote.
    CommitPrepared,
    /// A restore is about to load rows into one of angarium's tables.
    Loads,
    /// ALTER TABLE or ALTER TYPE drops these columns, or changes their types. The relation is locked.
    ChangesColumns(Oid, Vec<String>),
    /// This table or one of its columns is about to lose its name. None: any table may.
    Renames(Option<Oid>),
    /// Something is dropped with all that depends on it, so any table can lose a column.
    Cascades,
    ChangesOwners,
}

pub(super) const INTERNAL_SCHEMA: &CStr = c"angarium_internal";

/// # Safety
/// It is null or a list of `T`, which lives for `'a`.
pub(super) unsafe fn items<'a, T: 'a>(list: *mut pg_sys::List) -> impl Iterator<Item = &'a T> {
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
pub(super) unsafe fn classify(statement: *mut pg_sys::Node) -> Option<Command> {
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
                let name = copy.relation.as_ref().filter(|_| copy.is_from)?;
                if session::is_loading_dump() || session::has_dump_settings() {
                    let table = find_table(copy.relation, pg_sys::NoLock)?;
                    if session::has_dump_settings() {
                        session::note_load_into(table);
                    }
                    session::note_write_to(table);
                }
                (CStr::from_ptr(name.schemaname.as_ref()?) == INTERNAL_SCHEMA).then_some(Command::Loads)
            }
            NodeTag::T_AlterTableStmt => classify_alter(&*statement.cast()),
            NodeTag::T_RenameStmt => {
                let rename = &*statement.cast::<pg_sys::RenameStmt>();
                match rename.renameType {
                    ObjectType::OBJECT_SCHEMA => Some(Command::Renames(None)),
                    ObjectType::OBJECT_TABLE | ObjectType::OBJECT_COLUMN => {
                        Some(Command::Renames(Some(owned_table(rename.relation)?)))
                    }
                    _ => None,
                }
            }
            NodeTag::T_AlterObjectSchemaStmt => Some(Command::Renames(None)),
            NodeTag::T_DropStmt => classify_drop(&*statement.cast()),
            NodeTag::T_DropOwnedStmt => Some(Command::Cascades),
            NodeTag::T_ReassignOwnedStmt => Some(Command::ChangesOwners),
            _ => None,
        }
    }
}

/// # Safety
/// `alter` is a parse tree.
unsafe fn classify_alter(alter: &pg_sys::AlterTableStmt) -> Option<Command> {
    let kinds = [AlterTableType::AT_DropColumn, AlterTableType::AT_AlterColumnType];
    // SAFETY: steps of these kinds name their column.
    unsafe {
        let steps = || items::<pg_sys::AlterTableCmd>(alter.cmds);
        let columns: Vec<_> = (steps().filter(|step| kinds.contains(&step.subtype)))
            .map(|step| CStr::from_ptr(step.name).to_string_lossy().into_owned())
            .collect();
        if columns.is_empty() {
            let changes_owner = steps().any(|step| step.subtype == AlterTableType::AT_ChangeOwner);
            let is_partitioned =
                |table| pg_sys::get_rel_relkind(table) as u8 == pg_sys::RELKIND_PARTITIONED_TABLE;
            return (changes_owner && owned_table(alter.relation).is_some_and(is_partitioned))
                .then_some(Command::ChangesOwners);
        }
        owned_table(alter.relation).filter(|_| catalog::has_extension(c"angarium"))?;
        // The command's own lock, so that nothing comes between the look at a watch and the change.
        Some(Command::ChangesColumns(find_owned(alter.relation, pg_sys::AccessExclusiveLock)?, columns))
    }
}

/// # Safety
/// `drop` is a parse tree.
unsafe fn classify_drop(drop: &pg_sys::DropStmt) -> Option<Command> {
    let cascades = drop.behavior == pg_sys::DropBehavior::DROP_CASCADE;
    match drop.removeType {
        // SAFETY: the objects of DROP TABLE are qualified names, which are only read.
        ObjectType::OBJECT_TABLE => unsafe {
            let find = |name: &pg_sys::List| {
                owned_table(pg_sys::makeRangeVarFromNameList(std::ptr::from_ref(name).cast_mut()))
            };
            let is_lasting = |&table: &Oid| !pg_sys::isTempNamespace(pg_sys::get_rel_namespace(table));
            match items::<pg_sys::List>(drop.objects).filter_map(find).filter(is_lasting).collect::<Vec<_>>()
                [..]
            {
                [] if !cascades || (*drop.objects).length == 1 => None,
                _ if cascades => Some(Command::Cascades),
                [table] => Some(Command::Renames(Some(table))),
                _ => Some(Command::Renames(None)),
            }
        },
        ObjectType::OBJECT_TRIGGER => Some(Command::Renames(None)),
        _ => (cascades && !drop.concurrent).then_some(Command::Cascades),
    }
}

/// The table, if the current user may alter it. Anyone else gets Postgres's own error, and no lock.
///
/// # Safety
/// `name` is part of a parse tree.
unsafe fn owned_table(name: *mut pg_sys::RangeVar) -> Option<Oid> {
    // SAFETY: as promised by the caller.
    unsafe { find_owned(name, pg_sys::NoLock) }
}

/// # Safety
/// `name` is part of a parse tree.
unsafe fn find_owned(name: *mut pg_sys::RangeVar, lock: u32) -> Option<Oid> {
    // SAFETY: as promised by the caller.
    unsafe { find_table(name, lock) }.filter(|&table| catalog::owns_table(table))
}

/// # Safety
/// `name` is part of a parse tree.
unsafe fn find_table(name: *mut pg_sys::RangeVar, lock: u32) -> Option<Oid> {
    let (lock, missing_ok) = (lock as c_int, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: as promised by the caller.
    let table = unsafe { pg_sys::RangeVarGetRelidExtended(name, lock, missing_ok, None, null_mut()) };
    (table != Oid::INVALID).then_some(table)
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
