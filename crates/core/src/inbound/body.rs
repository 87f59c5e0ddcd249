//! Turning a body into JSON text that `jsonb` can hold. Numbers are never parsed here.

use std::borrow::Cow;
use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use serde_json::{Map, Value, json};
use url::form_urlencoded;

use crate::{json, text};

pub const MAX_FIELDS: usize = 10_000;

/// `jsonb` prints a number without an exponent, so a few bytes such as `1e100000` become many.
const MAX_ZEROS: u64 = 10_000_000;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    /// A form if the Content-Type says so, and otherwise JSON.
    #[default]
    Auto,
    Json,
    Form,
}

pub(super) fn looks_like_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
}

/// A form becomes an object of its fields, or else the JSON in its field `json_field`.
/// Postgres is left to check the syntax of JSON.
pub fn parse<'a>(
    body: &'a [u8],
    content_type: &str,
    format: Format,
    json_field: Option<&str>,
) -> Result<Cow<'a, str>, String> {
    let is_form = match format {
        // curl and many scripts label any body as a form.
        Format::Auto => is_form_type(content_type) && !looks_like_json(body),
        _ => format == Format::Form,
    };
    if !is_form {
        let json = str::from_utf8(body).map_err(|_| "the body is not valid UTF-8")?;
        return storable_json(text::trim(json));
    }
    let fields = form(body, content_type)?;
    match json_field.and_then(|name| fields.get(name)?.as_str()) {
        Some(json) => Ok(storable_json(json)?.into_owned().into()),
        None => Ok(Value::from(fields).to_string().into()),
    }
}

/// The fields of a form, or for any other request those of the query. Never both.
pub fn params(body: &[u8], content_type: &str, url: &str) -> String {
    let query = url.split('#').next().and_then(|url| url.split_once('?')).map_or("", |(_, query)| query);
    let has_form = is_form_type(content_type) && !body.is_empty() && !looks_like_json(body);
    let fields = if has_form { form(body, content_type) } else { form(query.as_bytes(), "") };
    Value::from(fields.unwrap_or_default()).to_string()
}

fn is_form_type(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    ["application/x-www-form-urlencoded", "multipart/form-data"]
        .iter()
        .any(|form| essence.eq_ignore_ascii_case(form))
}

/// A name that repeats gets an array. A file gets its name, type and size; its bytes stay in the body.
fn form(body: &[u8], content_type: &str) -> Result<Map<String, Value>, String> {
    let clean = |bytes: &[u8]| text::storable(bytes, usize::MAX);
    let mut fields = Vec::new();
    if content_type.trim().to_ascii_lowercase().starts_with("multipart/") {
        let boundary = multer::parse_boundary(content_type.trim()).map_err(|error| error.to_string())?;
        let chunks = stream::iter([Ok::<_, Infallible>(Bytes::copy_from_slice(body))]);
        let mut parts = multer::Multipart::new(chunks, boundary);
        let read = async {
            while fields.len() <= MAX_FIELDS
                && let Some(part) = parts.next_field().await?
            {
                let name = clean(part.name().unwrap_or_default().as_bytes());
                let file = part
                    .file_name()
                    .map(|file| (clean(file.as_bytes()), part.content_type().map(ToString::to_string)));
                let bytes = part.bytes().await?;
                fields.push(match file {
                    Some((file, kind)) => {
                        (name, json!({"filename": file, "content_type": kind, "size": bytes.len()}))
                    }
                    None => (name, clean(&bytes).into()),
                });
            }
            Ok::<(), multer::Error>(())
        };
        // The whole body is at hand, so there is never anything to wait for.
        read.now_or_never().ok_or("the multipart body is incomplete")?.map_err(|error| error.to_string())?;
    } else {
        let pairs = form_urlencoded::parse(body.trim_ascii_end()).take(MAX_FIELDS + 1);
        fields.extend(pairs.map(|(name, value)| (clean(name.as_bytes()), clean(value.as_bytes()).into())));
    }
    if fields.len() > MAX_FIELDS {
        return Err(format!("the form has more than {MAX_FIELDS} fields"));
    }

    let mut object = Map::new();
    for (name, value) in fields {
        match object.get_mut(&name) {
            Some(Value::Array(values)) => values.push(value),
            Some(first) => *first = json!([first.take(), value]),
            None => drop(object.insert(name, value)),
        }
    }
    Ok(object)
}

fn storable_json(json: &str) -> Result<Cow<'_, str>, String> {
    if json.contains('\0') {
        return Err("the body contains a NUL byte".to_owned());
    }
    let size = json::Size::of(json);
    if size.zeros > MAX_ZEROS {
        return Err("the exponents of its numbers are too large".to_owned());
    }
    size.check("the body").map_err(|why| why.message)?;
    Ok(json::for_jsonb(json))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    const FORM: &str = "Application/X-WWW-Form-Urlencoded; charset=utf-8";
    const MULTIPART: &str = "multipart/form-data; boundary=\"--b\"";

    #[test]
    fn escapes_that_jsonb_refuses_are_replaced_and_no_others() {
        let json = r#"["a\u0000", "\\u0000", "\ud83d\ude00", "\ud83d", "\ude00é\\", 1e400]"#;
        let expected = r#"["a\ufffd", "\\u0000", "\ud83d\ude00", "\ufffd", "\ufffdé\\", 1e400]"#;
        assert_eq!(
            parse(format!("\u{feff}{json}\r\n").as_bytes(), FORM, Format::Json, None).unwrap(),
            expected
        );
    }

    #[test]
    fn numbers_that_would_print_as_gigabytes_are_refused() {
        let numbers = "1E+131071,".repeat(100);
        assert!(storable_json(&format!("[{numbers}true]")).is_err());
        assert!(storable_json(&format!(r#"["\"{numbers}", 1e400]"#)).is_ok());
    }

    #[test]
    fn repeated_fields_make_an_array_and_a_json_field_is_unwrapped() {
        assert_eq!(
            parse(b"a=1&a=2&a=%2B+\n", FORM, Format::Auto, Some("p")).unwrap(),
            r#"{"a":["1","2","+ "]}"#
        );
        assert_eq!(parse(b"a=1&p=%5B1%5D", FORM, Format::Auto, Some("p")).unwrap(), "[1]");
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn both_kinds_of_form_give_back_their_fields(fields in prop::collection::btree_map("[a-z]{1,4}", "[a-zé&=+% \r\n\"]{0,8}", 1..5)) {
            let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(&fields).finish();
            let part = |(name, value)| format!("----b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
            let multipart = fields.iter().map(part).collect::<String>() + "----b--\r\n";
            for (body, content_type) in [(encoded, FORM), (multipart, MULTIPART)] {
                let json = parse(body.as_bytes(), content_type, Format::Auto, None).unwrap();
                prop_assert_eq!(&serde_json::from_str::<BTreeMap<String, String>>(&json).unwrap(), &fields);
            }
        }

        #[test]
        fn no_body_gives_text_that_postgres_refuses(body in r"(\\u0000|\\ud800|\\|%00|%ff|é|=|&|\x00|----b|\r\n){0,12}") {
            for content_type in [FORM, MULTIPART, "application/json"] {
                let json = parse(body.as_bytes(), content_type, Format::Auto, None).unwrap_or_default();
                prop_assert!(!json.contains('\0') && !json.replace(r"\\", "").contains(r"\u0000"));
            }
        }
    }
}
