//! Limits for a schema's regular expressions. Neither compiling nor matching one can be interrupted.

use serde_json::Value;

/// For all of a schema's patterns together.
const MAX_COMPILED_BYTES: usize = 64 << 20;

/// Matching looks at most at each state of the pattern for each byte. This many take about a second.
const MAX_STATE_VISITS: usize = 1 << 27;

/// A pattern with a look-around or a back reference can read its string again from each byte.
const MAX_BACKTRACKED_BYTES: usize = 16 * 1024;
pub const MAX_BACKTRACKS: usize = 100_000;

#[derive(Default)]
pub struct Patterns {
    /// A look-around is compiled apart, so it counts as one more.
    count: usize,
    most_states: usize,
    backtracks: bool,
}

impl Patterns {
    pub fn of(schema: &Value) -> Self {
        let (mut patterns, mut unread) = (Self::default(), vec![schema]);
        while let Some(value) = unread.pop() {
            let names = value["patternProperties"].as_object().into_iter().flat_map(|named| named.keys());
            names
                .map(String::as_str)
                .chain(value["pattern"].as_str())
                .for_each(|pattern| patterns.add(pattern));
            unread.extend(value.as_array().into_iter().flatten());
            unread.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        }
        patterns
    }

    fn add(&mut self, pattern: &str) {
        let looks: usize =
            ["(?=", "(?!", "(?<=", "(?<!"].iter().map(|look| pattern.matches(look).count()).sum();
        let refers_back =
            pattern.split('\\').skip(1).any(|escaped| escaped.starts_with(|c| matches!(c, '1'..='9' | 'k')));
        let repeats = pattern.split_inclusive('}').filter_map(|part| {
            let (_, counts) = part.strip_suffix('}')?.rsplit_once('{')?;
            counts.split(',').filter_map(|count| count.parse::<u32>().ok()).max()
        });
        self.count += 1 + looks;
        self.backtracks |= looks > 0 || refers_back;
        self.most_states =
            self.most_states.max(pattern.len() + repeats.map(|count| count as usize).sum::<usize>());
    }

    pub fn bytes_each(&self) -> usize {
        MAX_COMPILED_BYTES / self.count.max(6)
    }

    pub fn longest_string(&self) -> usize {
        let linear = MAX_STATE_VISITS.checked_div(self.most_states).unwrap_or(usize::MAX);
        if self.backtracks { linear.min(MAX_BACKTRACKED_BYTES) } else { linear }
    }
}
