//! JSON that users give: measuring it before it is parsed, and reading their options into types.

mod member;
mod options;
mod size;

use serde::Serialize;
use serde_json::Value;

pub use self::member::Member;
pub use self::options::{Choice, Flaw, Text, read_known_members, read_members, read_object};
pub use self::size::{MAX_VALUES, Size, check_printed_size, for_jsonb};

/// For a type of angarium's own, all of which can be written.
pub fn print(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("every map has text for its keys")
}

/// As Postgres's `->>` gives it.
pub fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
