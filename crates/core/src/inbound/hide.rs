//! Taking credentials out of what is stored of a request.

/// A request's URL without its user and password, and without the secrets.
pub fn without_credentials(url: &str, secrets: &[String]) -> String {
    let without_user =
        url.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?'])).and_then(|(scheme, rest)| {
            let at = rest[..rest.find(['/', '?']).unwrap_or(rest.len())].rfind('@')?;
            Some(format!("{scheme}//{}", &rest[at + 1..]))
        });
    hide(without_user.as_deref().unwrap_or(url), secrets)
}

/// Replaces each secret, however much of it is escaped as in a URL.
pub(super) fn hide(mut text: &str, secrets: &[String]) -> String {
    let mut hidden = String::new();
    while let Some(first) = text.chars().next() {
        let after = secrets
            .iter()
            .flat_map(|secret| [text.strip_prefix(secret.as_str()), strip_escaped(text, secret)]);
        let (shown, rest) = match after.flatten().min_by_key(|rest| rest.len()) {
            Some(rest) if rest.len() < text.len() => ("(secret)", rest),
            _ => text.split_at(first.len_utf8()),
        };
        hidden.push_str(shown);
        text = rest;
    }
    hidden
}

fn strip_escaped<'a>(text: &'a str, secret: &str) -> Option<&'a str> {
    let is_escape_of = |byte, digits: &[u8]| hex::decode(digits).is_ok_and(|decoded| decoded == [byte]);
    let rest = secret.bytes().try_fold(text.as_bytes(), |rest, byte| match rest {
        [b'%', high, low, rest @ ..] if is_escape_of(byte, &[*high, *low]) => Some(rest),
        [first, rest @ ..] if *first == byte || (*first, byte) == (b'+', b' ') => Some(rest),
        _ => None,
    })?;
    text.get(text.len() - rest.len()..)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_secret_is_hidden_in_any_spelling(secret in "K[a+/= é]{1,8}K", spellings: [u8; 10]) {
            let spell = |(letter, how): (char, u8)| match (letter, how % 3) {
                (' ', 0) => "+".to_owned(),
                (_, 0) => letter.to_string(),
                (_, 1) => letter.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
                _ => letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
            };
            let spelt: String = secret.chars().zip(spellings).map(spell).collect();
            let url = without_credentials(&format!("https://u:p@a.test/é?t={spelt}&n=%4"), &[secret]);
            prop_assert_eq!(url, "https://a.test/é?t=(secret)&n=%4");
        }
    }
}
