//! What the launcher and the workers need from the system catalogs.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Oid};

/// `datconnlimit` of a database whose DROP was interrupted.
const HALF_DROPPED: i32 = -2;

pub fn current_database() -> Oid {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::MyDatabaseId }
}

pub struct Database {
    pub name: String,
    pub accepts_connections: bool,
}

/// Needs a transaction.
pub fn databases() -> HashMap<Oid, Database> {
    let mut databases = HashMap::new();
    // SAFETY: an ordinary catalog scan; only the fixed-size part of each row is read.
    unsafe {
        let table = pg_sys::table_open(pg_sys::DatabaseRelationId, pg_sys::AccessShareLock as _);
        let scan = pg_sys::table_beginscan_catalog(table, 0, null_mut());
        while let Some(tuple) =
            pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_mut()
        {
            let row = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(tuple);
            if (*row).datconnlimit != HALF_DROPPED {
                let name = CStr::from_ptr((*row).datname.data.as_ptr()).to_string_lossy().into_owned();
                databases.insert((*row).oid, Database { name, accepts_connections: (*row).datallowconn });
            }
        }
        pg_sys::heap_endscan(scan);
        pg_sys::table_close(table, pg_sys::AccessShareLock as _);
    }
    databases
}

/// Whether a command that needs the database to itself is under way. Needs a transaction.
pub fn is_locked(database: Oid) -> bool {
    let tag = pg_sys::LOCKTAG {
        locktag_field2: pg_sys::DatabaseRelationId.to_u32(),
        locktag_field3: database.to_u32(),
        locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        ..Default::default()
    };
    // SAFETY: the lock that a new connection takes, asked for without waiting.
    let result = unsafe { pg_sys::LockAcquire(&tag, pg_sys::RowExclusiveLock as _, false, true) };
    result == pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
}

fn extension(name: &CStr) -> Option<Oid> {
    // SAFETY: a catalog look-up inside a transaction.
    Some(unsafe { pg_sys::get_extension_oid(name.as_ptr(), true) }).filter(|&oid| oid != Oid::INVALID)
}

pub fn has_extension(name: &CStr) -> bool {
    extension(name).is_some()
}

/// Whether this is CREATE EXTENSION or ALTER EXTENSION UPDATE, of any extension.
pub fn is_running_extension_script() -> bool {
    // SAFETY: a plain read on the main thread.
    unsafe { pg_sys::creating_extension }
}

/// Finds the extension and keeps it from being dropped until the transaction ends,
/// so that no one can put tables of their own under its names in the meantime.
pub fn lock_extension() -> Option<Oid> {
    lock_and_look_up(extension(c"angarium")?, pg_sys::AccessShareLock)
}

pub fn lock_extension_alone() {
    extension(c"angarium").map(|found| lock_and_look_up(found, pg_sys::AccessExclusiveLock));
}

/// The same for an extension that was found earlier. False if it has been dropped since.
pub fn lock_extension_again(found: Oid) -> bool {
    lock_and_look_up(found, pg_sys::AccessShareLock) == Some(found)
}

fn lock_and_look_up(found: Oid, mode: u32) -> Option<Oid> {
    // SAFETY: a lock inside a transaction.
    unsafe { pg_sys::LockDatabaseObject(pg_sys::ExtensionRelationId, found, 0, mode as _) };
    extension(c"angarium")
}

/// False if there is no such function.
pub fn may_execute(role: Oid, schema: &CStr, name: &CStr, arguments: &[Oid]) -> bool {
    // SAFETY: catalog look-ups inside a transaction, with the keys that the cache has.
    unsafe {
        let function = pg_sys::GetSysCacheOid(
            pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _,
            pg_sys::Anum_pg_proc_oid as _,
            name.as_ptr().into(),
            pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as i32).into(),
            pg_sys::get_namespace_oid(schema.as_ptr(), true).into(),
            0.into(),
        );
        let arguments = [role.into_datum(), function.into_datum(), "EXECUTE".into_datum()];
        pgrx::direct_function_call(pg_sys::has_function_privilege_id_id, &arguments).unwrap_or(false)
    }
}

/// Whether the current user owns the database, or is a superuser.
pub(super) fn owns_database(database: Oid) -> bool {
    // SAFETY: a catalog look-up inside a transaction.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::pg_database_ownercheck(database, pg_sys::GetUserId());
        #[cfg(not(feature = "pg15"))]
        return pg_sys::object_ownercheck(pg_sys::DatabaseRelationId, database, pg_sys::GetUserId());
    }
}

pub(super) fn table_owner(table: Oid) -> Option<Oid> {
    // SAFETY: the cached row is read while it is pinned.
    unsafe {
        read_cached(pg_sys::SysCacheIdentifier::RELOID, table, |row: *mut pg_sys::FormData_pg_class| {
            Some((*row).relowner)
        })
    }
}

/// False also if it is gone.
pub(super) fn owns_table(table: Oid) -> bool {
    // SAFETY: a catalog look-up inside a transaction.
    table_owner(table).is_some_and(|owner| unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), owner) })
}

/// Whether `role` does not own the table, which has triggers, or children that might.
pub(super) fn may_fire_others_triggers(role: Oid, table: Oid) -> bool {
    // SAFETY: the cached row is read while it is pinned.
    unsafe {
        let read = |row: *mut pg_sys::FormData_pg_class| {
            ((*row).relhastriggers || (*row).relhassubclass).then_some((*row).relowner)
        };
        let owner = read_cached(pg_sys::SysCacheIdentifier::RELOID, table, read);
        owner.is_some_and(|owner| !pg_sys::has_privs_of_role(role, owner))
    }
}

/// Whether the current user may pass the database as a TEMPLATE.
pub(super) fn may_copy_database(database: Oid) -> bool {
    // SAFETY: each cached row is read while it is pinned.
    unsafe {
        let is_template = read_cached(
            pg_sys::SysCacheIdentifier::DATABASEOID,
            database,
            |row: *mut pg_sys::FormData_pg_database| (*row).datistemplate,
        );
        let may_create = read_cached(
            pg_sys::SysCacheIdentifier::AUTHOID,
            pg_sys::GetUserId(),
            |row: *mut pg_sys::FormData_pg_authid| (*row).rolcreatedb || (*row).rolsuper,
        );
        may_create && (is_template || owns_database(database))
    }
}

/// # Safety
/// `Row` is the struct of the catalog that `cache` indexes by OID.
unsafe fn read_cached<Row, T: Default>(
    cache: pg_sys::SysCacheIdentifier::Type,
    key: Oid,
    read: impl Fn(*mut Row) -> T,
) -> T {
    // SAFETY: as promised by the caller.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(cache as _, key.into());
        if tuple.is_null() {
            return T::default();
        }
        let value = read(pg_sys::heap_tuple_get_struct(tuple));
        pg_sys::ReleaseSysCache(tuple);
        value
    }
}
