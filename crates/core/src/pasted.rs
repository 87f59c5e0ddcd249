//! Text that was copied from a page, a chat or source code, with whatever came along.
//!
//! These rules are for new input only. What was stored before them is read as it is.

use uuid::Uuid;

const WRAPPERS: [(char, char); 6] =
    [('\'', '\''), ('"', '"'), ('`', '`'), ('‘', '’'), ('“', '”'), ('<', '>')];

/// Characters that take no space, which pages and chats put into long words.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || is_invisible(c))
}

/// Without the spaces and the pair of quotes around it.
pub fn unwrap(text: &str) -> &str {
    let text = trim(text);
    WRAPPERS.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close)).map_or(text, trim)
}

/// Whether it begins or ends with a quote or a bracket, as a piece of a pasted list does.
pub fn has_loose_end(text: &str) -> bool {
    let is_wrapper = |c| WRAPPERS.iter().any(|&(open, close)| c == open || c == close);
    text.starts_with(|c| is_wrapper(c) || "[{".contains(c))
        || text.ends_with(is_wrapper)
        || text.ends_with(']') && !text.contains('[')
}

/// The usual spelling of an owner that is a whole number or a UUID, if it is not spelt so already.
pub fn owner(name: &str) -> Option<String> {
    let bare = trim(name);
    let digits = bare.strip_prefix('-').unwrap_or(bare);
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_clean = bare.len() == name.len() && !bare.bytes().any(|byte| byte.is_ascii_uppercase());
    let is_uuid = || bare.len() == uuid::fmt::Hyphenated::LENGTH && Uuid::try_parse(bare).is_ok();
    (!is_clean && (is_number || is_uuid())).then(|| bare.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_and_uuids_are_respelt() {
        let id = "0198c5de-aaaa-7bbb-8ccc-00000000000f";
        assert_eq!(owner("\u{feff}42\r\n").as_deref(), Some("42"));
        assert_eq!(owner(&format!(" {}", id.to_uppercase())).as_deref(), Some(id));
        for exact in ["42", id, "Acme", "acme ", " ", "4 2", "0198C5DEAAAA7BBB8CCC00000000000F"] {
            assert_eq!(owner(exact), None, "{exact:?}");
        }
    }

    #[test]
    fn a_pair_of_quotes_comes_off_and_a_single_one_shows() {
        for wrapped in ["'a.b'", " “ a.b ”\n", "<a.b>", "\u{200b}a.b"] {
            assert_eq!(unwrap(wrapped), "a.b");
        }
        assert!(["'a.b", "a.b\"", "[a.b", "a.b]", "'"].map(unwrap).into_iter().all(has_loose_end));
        assert!(!has_loose_end("user's.items[0]"));
    }
}
