//! Text as people paste it, and as receivers send it.

use sha2::{Digest, Sha256};
use strum::VariantNames;
use subtle::ConstantTimeEq;

use crate::error::Error;

/// The most characters in a name, an owner, an event name or a pattern.
pub const MAX_NAME_CHARS: usize = 255;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Drops what comes along with a paste: spaces, line ends and a byte-order mark.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK)
}

/// Drops a byte-order mark, and outer spaces only if they are of a kind that JSON does not allow.
pub fn without_foreign_spaces(json: &str) -> &str {
    let json = json.trim_start_matches(BYTE_ORDER_MARK);
    if json.trim_matches([' ', '\t', '\r', '\n']).len() == trim(json).len() { json } else { trim(json) }
}

/// The entries of a list that is separated by commas or spaces.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty())
}

pub fn check_length(what: &str, text: &str, max_chars: usize) -> Result<(), Error> {
    if text.len() > max_chars && text.chars().nth(max_chars).is_some() {
        return Err(Error::over_limit(
            format!("{what} is longer than {max_chars} characters"),
            format!("Use a shorter {what}."),
        ));
    }
    Ok(())
}

pub fn cut(text: &str, max_chars: usize) -> &str {
    text.char_indices().nth(max_chars).map_or(text, |(end, _)| &text[..end])
}

/// As SQL would write it.
pub fn quote_whole(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// For an error's message, so it is cut short.
pub fn quote(text: &str) -> String {
    quote_whole(cut(text, 64))
}

/// One of a fixed set of lower-case words, given in any letter case.
pub fn one_of<'a>(what: &str, given: &str, choices: &[&'a str]) -> Result<&'a str, Error> {
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(trim(given))).copied();
    found.ok_or_else(|| {
        Error::invalid(
            format!("invalid {what} {}", quote(given)),
            format!("Use one of: {}.", choices.join(", ")),
        )
    })
}

/// The same for the names of an enum.
pub fn parse_choice<T: std::str::FromStr + VariantNames>(what: &str, given: &str) -> Result<T, Error> {
    one_of(what, given, T::VARIANTS)?
        .parse()
        .map_err(|_| Error::internal("an enum does not know its own name"))
}

/// They are hashed first, so that the time taken gives away neither their content nor their length.
pub fn is_same_secret(one: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> bool {
    Sha256::digest(one)[..].ct_eq(&Sha256::digest(other)[..]).into()
}

/// An enum's name among other options, or its default. The error does not quote what was given.
pub fn choice<T: std::str::FromStr + VariantNames + Default>(
    what: &str,
    given: Option<impl AsRef<str>>,
) -> Result<T, String> {
    let Some(given) = given else { return Ok(T::default()) };
    given.as_ref().trim().parse().map_err(|_| format!("{what} is not one of {}", T::VARIANTS.join(", ")))
}

/// Turns any bytes into at most `max_bytes` of text that Postgres accepts.
pub fn storable(bytes: &[u8], max_bytes: usize) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    if text.contains('\0') {
        text.retain(|c| c != '\0');
    }
    text.truncate(text.floor_char_boundary(max_bytes));
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn invalid_utf8_is_replaced_and_nul_removed() {
        assert_eq!(storable(b"\x1f\x8b\x00\xffok", 100), "\x1f\u{fffd}\u{fffd}ok");
    }

    #[test]
    fn length_counts_characters_not_bytes() {
        assert!(check_length("name", &"é".repeat(255), 255).is_ok());
        assert!(check_length("name", &"é".repeat(256), 255).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_bytes_become_bounded_text(bytes: Vec<u8>, max_bytes in 0..64usize) {
            let text = storable(&bytes, max_bytes);
            prop_assert!(text.len() <= max_bytes && !text.contains('\0'));
        }
    }
}
