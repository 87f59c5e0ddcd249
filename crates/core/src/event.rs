//! Event names, and the patterns that endpoints subscribe with.

use crate::error::Error;
use crate::{pasted, text};

const MAX_PATTERNS: usize = 100;

/// Events under this prefix are angarium's own, and `*` does not match them.
const OPERATIONAL_PREFIX: &str = "angarium.";

pub fn parse_name(input: &str) -> Result<&str, Error> {
    let name = text::trim(input);
    text::check_length("event name", name, text::MAX_NAME_CHARS)?;
    match flaw(name) {
        None => Ok(name),
        Some(flaw) => Err(Error::invalid(
            format!("event name {name:?} {flaw}"),
            "Name an event with words joined by dots, such as 'invoice.paid'.",
        )),
    }
}

/// The name of an event that a user sends.
pub fn parse_own_name(input: &str) -> Result<&str, Error> {
    match parse_name(input)? {
        name if is_operational(name) => Err(Error::invalid(
            format!("event name {name:?} is reserved"),
            "Names that begin with 'angarium.' are for angarium's own events.",
        )),
        name => Ok(name),
    }
}

pub fn is_operational(name: &str) -> bool {
    name.starts_with(OPERATIONAL_PREFIX)
}

fn parse_pattern(input: &str) -> Result<&str, Error> {
    let pattern = pasted::unwrap(input);
    text::check_length("event pattern", pattern, text::MAX_NAME_CHARS)?;
    // In an array literal, a forgotten comma joins two patterns into one.
    let run_on = pattern
        .split_whitespace()
        .filter(|word| word.contains('.'))
        .nth(1)
        .and(Some("looks like two patterns"));
    let remnant = pasted::has_loose_end(pattern)
        .then_some("has a stray quote or bracket")
        .or(pattern.ends_with([';', '%']).then_some("ends with ; or %, and the only wildcard is .*"))
        .or(pattern.contains(pasted::is_invisible).then_some("contains an invisible character"));
    match run_on.or(remnant).or(flaw(pattern.strip_suffix(".*").unwrap_or(pattern))) {
        Some(flaw) if pattern != "*" => Err(Error::invalid(
            format!("event pattern {pattern:?} {flaw}"),
            "Give each pattern as its own array element: an event name, 'prefix.*' or '*'.",
        )),
        _ => Ok(pattern),
    }
}

/// Checks a subscription, and returns its patterns trimmed and without repeats.
pub fn parse_patterns<'a>(inputs: impl ExactSizeIterator<Item = &'a str>) -> Result<Vec<String>, Error> {
    if inputs.len() > MAX_PATTERNS {
        return Err(Error::over_limit(
            format!("an endpoint can subscribe to at most {MAX_PATTERNS} patterns"),
            "Cover related events with one pattern, such as 'invoice.*'.",
        ));
    }
    let mut patterns = Vec::<String>::new();
    for input in inputs {
        let pattern = parse_pattern(input)?;
        if !patterns.iter().any(|known| known == pattern) {
            patterns.push(pattern.to_owned());
        }
    }
    Ok(patterns)
}

fn flaw(name: &str) -> Option<&'static str> {
    if name.is_empty() {
        Some("is blank")
    } else if name.contains('*') {
        Some("has a misplaced \"*\"")
    } else if name.contains(',') {
        Some("contains a comma")
    } else if name.contains(char::is_control) {
        Some("contains a control character")
    } else if name.split('.').any(str::is_empty) {
        Some("has a dot with no word beside it")
    } else {
        None
    }
}

pub fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix(".*") {
        Some(prefix) => {
            name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        }
        None => pattern == name || pattern == "*" && !is_operational(name),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_prefix_matches_whole_words() {
        for name in ["invoice", "invoice.paid", "invoice.a.b"] {
            assert!(matches("invoice.*", name), "{name}");
        }
        for name in ["invoices.x", "Invoice.paid", "x.invoice"] {
            assert!(!matches("invoice.*", name), "{name}");
        }
    }

    #[test]
    fn a_star_leaves_out_operational_events() {
        assert!(!matches("*", "angarium.ping"));
        assert!(matches("angarium.*", "angarium.ping"));
        assert!(matches("*", "angariums.ping"));
    }

    #[test]
    fn patterns_that_could_never_match_are_refused() {
        for pattern in
            ["*.paid", "inv*", "a.*.b", "**", ".*", "", " ", "a.", "a..b", "a,b", "a.b c.d", "a\nb"]
        {
            assert!(parse_pattern(pattern).is_err(), "{pattern:?}");
        }
    }

    #[test]
    fn patterns_are_trimmed_and_repeats_dropped() {
        let patterns = parse_patterns(["\u{feff}a.* ", "b\r\n", "a.*"].into_iter());
        assert_eq!(patterns, Ok(vec!["a.*".to_owned(), "b".to_owned()]));
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn matching_agrees_with_comparing_words(
            prefix in prop::collection::vec("[abé]{1,2}", 1..3),
            name in prop::collection::vec("[abé]{1,2}", 1..5),
        ) {
            let (exact, joined) = (prefix.join("."), name.join("."));
            prop_assert_eq!(matches(&exact, &joined), prefix == name);
            prop_assert_eq!(matches(&(exact + ".*"), &joined), name.starts_with(&prefix));
        }

        #[test]
        fn every_accepted_pattern_matches_some_event(input in "[a.* ]{0,6}") {
            if let Ok(pattern) = parse_pattern(&input) {
                let name = pattern.replace('*', "x");
                prop_assert!(parse_name(&name).is_ok() && matches(pattern, &name));
            }
        }
    }
}
