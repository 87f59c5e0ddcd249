//! Durations as people write them. A bare number is never one: 30 could be days or milliseconds.

use std::time::Duration;

use crate::error::Error;
use crate::text;

/// Such as `500ms`, `1.5h` or `30 Days`.
pub fn parse(input: &str) -> Option<Duration> {
    let input = text::trim(input);
    // humantime would add up "5s 10s", where a comma was probably meant.
    let run_on = input.split_whitespace().skip(1).any(|word| word.starts_with(char::is_numeric));
    if run_on || input.len() > 64 { None } else { humantime::parse_duration(&input.to_lowercase()).ok() }
}

/// A setting's value, where -1 stands for none and 0 needs no unit.
pub fn parse_setting(input: &str) -> Result<Option<Duration>, Error> {
    let hint = "Give a number with a unit (ms, s, min, h, d), such as '10s' or '30d'.";
    match text::trim(input) {
        "-1" => Ok(None),
        number if number != "0" && number.parse::<f64>().is_ok() => {
            Err(Error::invalid(format!("duration {number} has no unit"), hint))
        }
        other => match parse(other).filter(|span| span.as_secs() <= i32::MAX as u64) {
            Some(span) => Ok(Some(span)),
            None => Err(Error::invalid(
                format!("{:?} is not a duration of up to 68 years", text::cut(other, 64)),
                hint,
            )),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_needs_a_unit_unless_it_is_zero_or_minus_one() {
        let seconds = |text| parse_setting(text).map(|span| span.map(|span| span.as_secs_f64())).ok();
        assert_eq!(
            ["0", " -1", "1.5 min", "30 Days", "250ms", "1500us"].map(seconds),
            [Some(0.0), None, Some(90.0), Some(2_592_000.0), Some(0.25), Some(0.0015)].map(Some)
        );
        assert_eq!(["30", "0.5", "-2", "1e3", "", "-1s", "5s 5s", "100y"].map(seconds), [None; 8]);
    }
}
