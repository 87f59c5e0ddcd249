//! jsonb documents and JSON paths, as the engine keeps them between statements.

use std::rc::Rc;

use angarium_engine::database::Parsed;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum};
use pgrx::{PgSqlErrorCode, PgTryBuilder, direct_function_call_as_datum as call, varlena_to_byte_slice};

use super::datum;
use super::memory::{self, Memory};

/// Each is a copy of a plain varlena, in words so that it stays aligned.
struct Document(Vec<u64>);
struct Path(Vec<u64>);

/// # Safety
/// The datum is a varlena.
unsafe fn copy(datum: Datum) -> Vec<u64> {
    // SAFETY: the detoasted value is copied whole, before the scratch context goes.
    memory::scratch(|memory| unsafe {
        let plain = memory.enter(|| pg_sys::pg_detoast_datum(datum.cast_mut_ptr()));
        let size = pgrx::varsize_any(plain);
        let mut words = vec![0_u64; size.div_ceil(8)];
        words.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(plain.cast(), size);
        words
    })
}

/// # Safety
/// The datum is a jsonb.
pub(super) unsafe fn copy_document(datum: Datum) -> Parsed {
    // SAFETY: as promised by the caller.
    Parsed(Rc::new(Document(unsafe { copy(datum) })))
}

/// # Safety
/// The datum is a jsonpath.
pub(super) unsafe fn copy_path(datum: Datum) -> Parsed {
    // SAFETY: as promised by the caller.
    Parsed(Rc::new(Path(unsafe { copy(datum) })))
}

/// It points into `document`.
pub(super) fn document_datum(document: &Parsed) -> Datum {
    document.0.downcast_ref::<Document>().expect("it is a document of this database's").0.as_ptr().into()
}

fn words_of(path: &Parsed) -> &[u64] {
    &path.0.downcast_ref::<Path>().expect("it is a path of this database's").0
}

pub fn is_same_path(one: &Parsed, other: &Parsed) -> bool {
    words_of(one) == words_of(other)
}

pub fn print_path(path: &Parsed) -> String {
    // SAFETY: the words are a jsonpath, and its text is copied before the scratch context goes.
    memory::scratch(|memory| unsafe {
        memory.enter(|| datum::print(words_of(path).as_ptr().into(), pg_sys::JSONPATHOID)).to_owned()
    })
}

/// # Safety
/// `input` is a type's input function that takes only the text.
unsafe fn parse(input: unsafe fn(pg_sys::FunctionCallInfo) -> Datum, text: &str, memory: &Memory) -> Datum {
    let text = memory.terminated(text).as_ptr().into();
    // SAFETY: as promised by the caller.
    memory.enter(|| unsafe { call(input, &[Some(text)]) }).expect("an input function gives a value")
}

/// Raises for what jsonb cannot hold, such as `\u0000`.
pub fn parse_document(json: &str) -> Parsed {
    // SAFETY: jsonb_in takes one C string, and gives a jsonb.
    memory::scratch(|memory| unsafe { copy_document(parse(pg_sys::jsonb_in, json, memory)) })
}

pub fn parse_path(path: &str) -> Parsed {
    // SAFETY: jsonpath_in takes one C string, and gives a jsonpath.
    memory::scratch(|memory| unsafe { copy_path(parse(pg_sys::jsonpath_in, path, memory)) })
}

/// A jsonb in `memory`.
fn first_item(document: &Parsed, path: &Parsed, memory: &Memory) -> Option<Datum> {
    let path = words_of(path).as_ptr().into();
    // SAFETY: the function takes a jsonb, a jsonpath, the variables as a jsonb, and whether to be silent.
    memory.enter(|| unsafe {
        let arguments = [document_datum(document), path, parse(pg_sys::jsonb_in, "{}", memory), true.into()];
        call(pg_sys::jsonb_path_query_first, &arguments.map(Some))
    })
}

/// As `#>> '{}'` gives it.
pub fn first_text(document: &Parsed, path: &Parsed) -> Option<String> {
    memory::scratch(|memory| {
        let item = first_item(document, path, memory)?;
        // SAFETY: the function takes a jsonb and an array of text, and gives new text.
        memory.enter(|| unsafe {
            let whole = pg_sys::construct_empty_array(pg_sys::TEXTOID).into();
            let text = call(pg_sys::jsonb_extract_path_text, &[Some(item), Some(whole)])?;
            Some(String::from_utf8_lossy(varlena_to_byte_slice(text.cast_mut_ptr())).into_owned())
        })
    })
}

/// Whether the first item is other than false and null. All that it allocates is in `memory`.
pub fn is_first_true(document: &Parsed, path: &Parsed, memory: &Memory) -> Option<bool> {
    let item = first_item(document, path, memory)?;
    // SAFETY: the function takes two jsonb values, and gives a boolean.
    let equals =
        |json| unsafe { call(pg_sys::jsonb_eq, &[item, parse(pg_sys::jsonb_in, json, memory)].map(Some)) };
    Some(
        !["false", "null"].into_iter().any(|json| equals(json).is_some_and(|is_equal| is_equal.value() != 0)),
    )
}

/// Uses Postgres's own parser for `json`, so that what is stored can be restored from a dump.
/// The error says what is wrong; the caller has to raise one in turn.
pub fn check_syntax(json: &str) -> Result<(), String> {
    let check = || {
        // SAFETY: json_in takes one C string.
        memory::scratch(|memory| _ = unsafe { parse(pg_sys::json_in, json, memory) });
        Ok(())
    };
    let explain = |error| match error {
        CaughtError::PostgresError(report) => Err(report.detail().unwrap_or(report.message()).to_owned()),
        other => other.rethrow(),
    };
    PgTryBuilder::new(check)
        .catch_when(PgSqlErrorCode::ERRCODE_INVALID_TEXT_REPRESENTATION, explain)
        .catch_when(PgSqlErrorCode::ERRCODE_STATEMENT_TOO_COMPLEX, |_| Err("It is nested too deeply.".into()))
        .execute()
}
