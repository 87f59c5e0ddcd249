//! What has to be known of JSON text before it is parsed into a tree.

use std::borrow::Cow;

use crate::error::Error;

/// Parsing takes up to 350 bytes of memory for each, and cannot be canceled.
pub const MAX_VALUES: usize = 1_000_000;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Scalars, arrays and objects, apart from the outermost. An empty array or object counts twice.
    pub values: usize,
    /// The sum of the exponents of all numbers, which jsonb writes out.
    pub zeros: u64,
}

impl Size {
    pub fn of(json: &str) -> Self {
        let (mut rest, mut size) = (json.as_bytes(), Self::default());
        while let [byte, after @ ..] = rest {
            rest = after;
            match byte {
                b',' | b'[' | b'{' => size.values += 1,
                b'"' => rest = after_string(rest),
                b'e' | b'E' => {
                    let digits = rest.strip_prefix(b"+").or(rest.strip_prefix(b"-")).unwrap_or(rest);
                    let digits = digits.iter().map_while(|&digit| char::from(digit).to_digit(10));
                    let exponent =
                        digits.fold(0u64, |sum, digit| sum.saturating_mul(10).saturating_add(digit.into()));
                    size.zeros = size.zeros.saturating_add(exponent);
                }
                _ => {}
            }
        }
        size
    }

    pub fn check(&self, what: &str) -> Result<(), Error> {
        if self.values > MAX_VALUES {
            let hint = "Send a reference to the data instead.";
            return Err(Error::over_limit(format!("{what} has more than {MAX_VALUES} values"), hint));
        }
        Ok(())
    }
}

/// jsonb writes every number out in full, so a few stored bytes can print as a gigabyte.
/// Options pass this before anything prints them. Most then have a lower limit of their own.
pub fn check_printed_size(what: &str, bytes: usize) -> Result<(), Error> {
    if bytes > 1 << 20 {
        let hint = "Make it shorter. A number counts with all its digits.";
        return Err(Error::over_limit(format!("{what} is larger than 1 MB as text"), hint));
    }
    Ok(())
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// Replaces the escapes that JSON allows and jsonb does not, NUL and half a surrogate pair, with U+FFFD.
pub fn for_jsonb(json: &str) -> Cow<'_, str> {
    let code_at = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut text, mut from) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.as_bytes().get(from..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        let at = from + found;
        from = match (code_at(at), code_at(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at + 12,
            (Some(0 | 0xD800..=0xDFFF), _) => {
                text.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        let size = Size::of(r#"{"a,[1e9\"{": [1e3, 2E-4, true], "b\\": 5e+10}"#);
        assert_eq!(size, Size { values: 5, zeros: 17 });
    }
}
