//! Limits for a schema's regular expressions. Neither compiling nor matching one can be interrupted.

use jsonschema::json::{Json, Node};
use jsonschema::{FancyRegex, Keyword, PatternOptions, ValidationError, Validator};
use serde_json::{Value, json};

use super::metered::{self, Metered};

/// For all of a schema's patterns together.
const MAX_COMPILED_BYTES: usize = 64 << 20;

/// Matching looks at most at each state of the pattern for each byte. This many take under a second.
const MAX_STATE_VISITS: usize = 1 << 27;

/// A pattern with a look-around or a back reference can read its string again from each byte.
const MAX_BACKTRACKED_BYTES: usize = 16 * 1024;
const MAX_BACKTRACKS: usize = 100_000;

const LOOK_AROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

#[derive(Clone, Copy)]
pub struct Limits {
    bytes_each: usize,
    /// For the patterns of `patternProperties`, which the library runs on keys by itself.
    pub longest_key: usize,
}

impl Limits {
    pub fn of(schema: &Value) -> Self {
        let (mut count, mut longest_key, mut unread) = (0, usize::MAX, vec![schema]);
        while let Some(value) = unread.pop() {
            let keys = || value["patternProperties"].as_object().into_iter().flat_map(|named| named.keys());
            longest_key = keys().map(|pattern| longest_string(pattern)).fold(longest_key, usize::min);
            let patterns = keys().map(String::as_str).chain(value["pattern"].as_str());
            // A look-around is compiled apart.
            count += patterns.map(|pattern| 1 + look_arounds(pattern)).sum::<usize>();
            unread.extend(value.as_array().into_iter().flatten());
            unread.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        }
        Self { bytes_each: MAX_COMPILED_BYTES / count.max(6), longest_key }
    }

    pub fn options(self) -> PatternOptions<FancyRegex> {
        PatternOptions::fancy_regex()
            .size_limit(self.bytes_each)
            .dfa_size_limit(self.bytes_each)
            .backtrack_limit(MAX_BACKTRACKS)
    }
}

/// The library's own `pattern` keyword, behind a limit on the string's length.
pub struct BoundedPattern {
    pattern: String,
    validator: Validator<Metered>,
    longest_string: usize,
}

impl BoundedPattern {
    pub fn compile(
        pattern: &Value,
        limits: Limits,
    ) -> Result<Box<dyn for<'i> Keyword<'i, Metered>>, ValidationError<'static>> {
        let options = jsonschema::options_for::<Metered>().offline().with_pattern_options(limits.options());
        let validator = options.build(&json!({"pattern": pattern}))?;
        let pattern = pattern.as_str().unwrap_or_default().to_owned();
        Ok(Box::new(Self { longest_string: longest_string(&pattern), pattern, validator }))
    }
}

impl<'i> Keyword<'i, Metered> for BoundedPattern {
    fn is_valid(&self, value: <Metered as Json>::Node<'i>) -> bool {
        value.as_string().inspect(|text| metered::check_length(text, self.longest_string));
        self.validator.is_valid(value)
    }

    fn validate(&self, value: <Metered as Json>::Node<'i>) -> Result<(), ValidationError<'i>> {
        let mismatch = || ValidationError::custom(format!("value does not match {:?}", self.pattern));
        self.is_valid(value).then_some(()).ok_or_else(mismatch)
    }
}

fn look_arounds(pattern: &str) -> usize {
    LOOK_AROUNDS.iter().map(|look| pattern.matches(look).count()).sum()
}

fn longest_string(pattern: &str) -> usize {
    let refers_back =
        pattern.split('\\').skip(1).any(|escaped| escaped.starts_with(|c| matches!(c, '1'..='9' | 'k')));
    let linear = MAX_STATE_VISITS / states(pattern).max(1);
    if refers_back || look_arounds(pattern) > 0 { linear.min(MAX_BACKTRACKED_BYTES) } else { linear }
}

/// The pattern's length with each `{n}` written out, and a class or an escape counted as one.
fn states(pattern: &str) -> usize {
    let (mut outer_groups, mut group, mut last_item) = (Vec::new(), 0_usize, 0_usize);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        let added = match c {
            '(' => {
                outer_groups.push(std::mem::take(&mut group));
                continue;
            }
            ')' => std::mem::replace(&mut group, outer_groups.pop().unwrap_or(0)),
            '{' => {
                let counts = chars.as_str().split('}').next().unwrap_or_default().split(',');
                let most = counts.filter_map(|count| count.parse::<usize>().ok()).max().unwrap_or(0);
                last_item.saturating_mul(most)
            }
            '[' => {
                while chars.find(|&c| c == ']' || c == '\\') == Some('\\') {
                    chars.next();
                }
                1
            }
            '\\' => chars.next().map_or(0, |_| 1),
            _ => 1,
        };
        (group, last_item) = (group.saturating_add(added), added);
    }
    outer_groups.into_iter().fold(group, usize::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_counts_multiply_and_those_in_a_row_add_up() {
        assert!((1600..2000).contains(&states("a(.{40}){40}c")));
        assert!((80..100).contains(&states(r"[(\]]{40}\({40}")));
    }
}
