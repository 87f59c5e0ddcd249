//! The headers of a request that came in, as a web framework hands them over in JSON.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::hide::hide;

/// For a request's headers and URL together.
pub const MAX_HEAD_BYTES: usize = 128 * 1024;

pub struct Received(BTreeMap<String, String>);

impl Received {
    /// Anything but a JSON object counts as no headers.
    pub fn parse(json: &str) -> Self {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
        let text = |raw: &str| {
            // Some frameworks give every header as a list, and some turn digits into numbers.
            let listed = || serde_json::from_str::<Vec<String>>(raw).map(|values| values.join(" "));
            let number = raw.starts_with(|c: char| c.is_ascii_digit()).then(|| raw.to_owned());
            serde_json::from_str(raw).or_else(|_| listed()).ok().or(number)
        };
        let entry = |(name, raw): (String, &RawValue)| {
            Some((name.trim().to_ascii_lowercase(), text(raw.get())?.trim().to_owned()))
        };
        Self(fields.into_iter().filter_map(entry).collect())
    }

    /// Removes the headers that carry credentials, and the secrets from the others.
    pub fn drop_credentials(&mut self, secrets: &[String]) {
        self.0.retain(|name, _| !["authorization", "proxy-authorization", "cookie"].contains(&name.as_str()));
        self.0.values_mut().for_each(|value| *value = hide(value, secrets));
    }

    pub fn into_map(self) -> BTreeMap<String, String> {
        self.0
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }

    /// `name` is lower-case.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn received_headers_read_the_same_in_any_case_or_shape(name in "[a-zA-Z-]{1,8}", value in "[ -~é]{0,12}", listed: bool) {
            let given = if listed { json!([value]) } else { json!(value) };
            let headers = Received::parse(&json!({&name: given, "0": null, "1": {}}).to_string());
            prop_assert_eq!(headers.to_json(), json!({name.to_lowercase(): value.trim()}).to_string());
        }
    }
}
