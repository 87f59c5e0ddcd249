//! Which jsonpath filters are cheap enough to run inside the application's transaction.
//!
//! jsonpath can take exponential time, partly in loops that cannot be canceled. A filter that
//! passes here costs a bounded number of walks over the payload.

use std::time::Duration;

use crate::error::Error;
use crate::text;

pub const MAX_CHARS: usize = 2048;
pub const TIME_TO_READ: Duration = Duration::from_millis(250);
const MAX_REGEX_CHARS: usize = 128;

const WORDS: [&str; 20] = [
    "strict",
    "true",
    "false",
    "null",
    "exists",
    "is",
    "unknown",
    "starts",
    "with",
    "like_regex",
    "flag",
    "to",
    "last",
    "size",
    "type",
    "double",
    "abs",
    "floor",
    "ceiling",
    "lax",
];
/// What each of these counts is done once for every item at worst.
const QUOTAS: [(&str, usize, &[&str]); 3] = [
    ("paths", 32, &["$", "@"]),
    ("regular expressions", 4, &["like_regex"]),
    ("calculations", 16, &["+", "-", "*", "/", "%", "size", "type", "double", "abs", "floor", "ceiling"]),
];
const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

enum Token<'a> {
    /// A word, a number or an operator.
    Plain(&'a str),
    Quoted(&'a str),
    /// What stands between parentheses or brackets.
    Group(char, Vec<Token<'a>>),
}

/// What a filter's result means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It ends in `? (...)`, so any item is a match.
    Selects,
    /// Its first item is a match unless that is false or null.
    Tests,
}

impl Reading {
    pub fn selects(self) -> bool {
        self == Self::Selects
    }
}

fn too_costly(flaw: impl std::fmt::Display, hint: &str) -> Error {
    Error::invalid(format!("filter {flaw}"), format!("{hint} A filter has to be quick on any payload."))
}

/// Checks a filter in the form that Postgres prints, where every key is quoted.
pub fn check(printed: &str) -> Result<Reading, Error> {
    text::check_length("filter", printed, MAX_CHARS)?;
    let tokens = tokenize(&mut &*printed);
    if let Some((what, most, _)) = QUOTAS.iter().find(|(_, most, signs)| count(&tokens, signs) > *most) {
        return Err(too_costly(format_args!("has more than {most} {what}"), "Use fewer conditions."));
    }
    check_group(&tokens, printed.starts_with("strict "), false)?;
    let ends_in_filter = matches!(tokens[..], [.., Token::Plain("?"), Token::Group(..)]);
    Ok(if ends_in_filter { Reading::Selects } else { Reading::Tests })
}

/// Reads up to the end of the text, or of the group that it is in.
fn tokenize<'a>(rest: &mut &'a str) -> Vec<Token<'a>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let mut is_escaped = true;
        let closes_quote = |c| {
            let closes = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        };
        let length = match first {
            '"' => rest.find(closes_quote).map(|end| end + 1),
            '=' | '!' | '<' | '>' | '&' | '|' | '*' => rest.find(|c| !"=!<>&|*".contains(c)),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, *rest) = rest.split_at(length.unwrap_or(rest.len()));
        match first {
            ' ' => {}
            ')' | ']' => break,
            '(' | '[' => tokens.push(Token::Group(first, tokenize(rest))),
            '"' => tokens.push(Token::Quoted(token)),
            _ => tokens.push(Token::Plain(token)),
        }
    }
    tokens
}

fn is_one_of(token: &Token<'_>, texts: &[&str]) -> bool {
    matches!(token, Token::Plain(text) if texts.contains(text))
}

fn count(tokens: &[Token<'_>], texts: &[&str]) -> usize {
    let within = |token: &Token<'_>| match token {
        Token::Group(_, inner) => count(inner, texts),
        token => usize::from(is_one_of(token, texts)),
    };
    tokens.iter().map(within).sum()
}

/// `is_repeated` says that the group is evaluated once for each item.
fn check_group(tokens: &[Token<'_>], is_strict: bool, is_repeated: bool) -> Result<(), Error> {
    use Token::{Group, Plain, Quoted};
    for (index, token) in tokens.iter().enumerate() {
        let before = index.checked_sub(1).map(|before| &tokens[before]);
        match (before, token) {
            (Some(Plain("$")), Quoted(_)) => {
                Err(too_costly("has a variable", "Write its value in its place."))
            }
            (Some(Plain("like_regex")), Quoted(pattern)) => check_regex(pattern),
            (Some(Plain("flag")), Quoted(flags)) if flags.contains('x') => {
                Err(too_costly("uses the regex flag x", "Leave the flag out."))
            }
            (_, Plain("$")) if is_repeated => {
                Err(too_costly("uses $ inside ? (...) or [...]", "Start from @ there."))
            }
            (_, Plain(text @ ("**" | ","))) => {
                Err(too_costly(format_args!("uses \"{text}\""), "Name each key and subscript on its own."))
            }
            (_, Plain(word)) if word.starts_with(char::is_alphabetic) && !WORDS.contains(word) => {
                Err(too_costly(format_args!("uses {word}()"), "Compare the value as it is."))
            }
            (_, Group('[', inner)) if count(inner, &["@"]) > 0 => {
                Err(too_costly("has a path in a subscript", "Use a number, last, a range or *."))
            }
            (Some(Plain("?")), Group(_, inner)) | (_, Group('[', inner)) => {
                check_group(inner, is_strict, true)
            }
            (_, Group(_, inner)) => check_group(inner, is_strict, is_repeated),
            _ => Ok(()),
        }?;
    }
    // Each item on the left is compared with each on the right. In lax mode any path can be a list.
    let is_list = |side: &[Token<'_>]| count(side, &["$", "@"]) > 0 && (!is_strict || has_wildcard(side));
    for condition in tokens.split(|token| is_one_of(token, &["&&", "||"])) {
        if condition.split(|token| is_one_of(token, &COMPARISONS)).filter(|side| is_list(side)).count() > 1 {
            let hint = "Begin the filter with the word strict, and keep wildcards and ranges to one side.";
            return Err(too_costly("compares two paths that may both be arrays", hint));
        }
    }
    Ok(())
}

fn has_wildcard(tokens: &[Token<'_>]) -> bool {
    let in_group = |token: &Token<'_>| match token {
        Token::Group('[', inner) => count(inner, &["*", "to"]) > 0,
        Token::Group(_, inner) => has_wildcard(inner),
        _ => false,
    };
    tokens.iter().any(in_group)
        || tokens.windows(2).any(|pair| matches!(pair, [Token::Plain("."), Token::Plain("*")]))
}

/// Leaves a pattern that compiles to a small automaton, which reads its input once.
fn check_regex(quoted: &str) -> Result<(), Error> {
    let pattern: String = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
    text::check_length("filter's regular expression", &pattern, MAX_REGEX_CHARS)?;
    let chars: Vec<char> = pattern.trim_start_matches('^').trim_end_matches('$').chars().collect();
    let mut rest = &chars[..];
    loop {
        rest = match rest {
            [] => return Ok(()),
            ['\\', escaped, ..] if escaped.is_alphanumeric() && !"dDsSwW".contains(*escaped) => break,
            ['\\', _, rest @ ..] | ['[', '^', rest @ ..] => rest,
            ['(', '?', ..] | ['*', '*', ..] | ['[', '[', ..] | ['{' | '^' | '$', ..] => break,
            ['-', '\\', end, ..] | ['-', end, ..] if !end.is_ascii() => break,
            [_, rest @ ..] => rest,
        };
    }
    let hint = r"Use text, ASCII ranges, \d \s \w, groups and | ? * +, with ^ and $ only at the ends.";
    Err(too_costly("has a regular expression that could be slow", hint))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_final_filter_selects_and_anything_else_tests() {
        assert_eq!(check(r#"$."items"[*]?(@."paid" == false)"#), Ok(Reading::Selects));
        assert_eq!(check(r#"($."total" > 100)"#), Ok(Reading::Tests));
        assert_eq!(check(r#"$?(@."a" == 1)."paid""#), Ok(Reading::Tests));
    }

    #[test]
    fn quoted_text_is_not_read_as_syntax() {
        assert!(check(r#"($."**,$ \" keyvalue" == "\\" && $."a" == "$.b[0,0]")"#).is_ok());
        assert!(check(r#"($."\\".** == 1)"#).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_text_gets_an_answer(text in r#"([$@."\\()\[\]?*=&é ]|like_regex ){0,40}"#) {
            prop_assert!(check(&text).is_ok() || check(&text).unwrap_err().message.starts_with("filter"));
        }
    }
}
