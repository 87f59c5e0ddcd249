//! Finding tokens and secrets in statements that are about to be logged. Nothing here allocates.

use std::ops::Range;

use memchr::memmem;

/// What tokens, shared secrets and private keys begin with.
const PREFIXES: [&str; 3] = ["whtk_", "whsec_", "whsk_"];

/// Shorter ones are more likely a name, such as that of a column.
const MIN_SECRET_BYTES: usize = 6;

/// The functions whose arguments can hold a credential that has no prefix, such as a header.
const TAKING_SECRETS: [&str; 14] = [
    "api",
    "receive",
    "try_receive",
    "create_endpoint",
    "update_endpoint",
    "send",
    "rotate_secret",
    "create_source",
    "update_source",
    "rotate_source_secret",
    "revoke_token",
    "sign",
    "verify",
    "hmac_check",
];

/// Whether the text names one of those functions with its schema, quoted or not.
pub fn takes_secrets(statement: &[u8]) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let words = || statement.split(|byte| !is_word(byte)).filter(|word| !word.is_empty());
    words().zip(words().skip(1)).any(|(schema, name)| {
        schema.eq_ignore_ascii_case(b"angarium")
            && TAKING_SECRETS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
    })
}

fn first_secret(text: &[u8]) -> Option<Range<usize>> {
    let is_encoded = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=_-".contains(byte);
    memmem::find_iter(text, b"wh").find_map(|at| {
        let start = at + PREFIXES.iter().find(|prefix| text[at..].starts_with(prefix.as_bytes()))?.len();
        let length = text[start..].iter().take_while(is_encoded).count();
        (length >= MIN_SECRET_BYTES).then_some(start..start + length)
    })
}

pub fn has_secret(text: &[u8]) -> bool {
    first_secret(text).is_some()
}

/// Writes stars over each secret, after its prefix.
pub fn mask(mut text: &mut [u8]) {
    while let Some(secret) = first_secret(text) {
        text[secret.clone()].fill(b'*');
        text = &mut text[secret.end..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_names_are_not() {
        let mut text = *b"whsec_id = 'whsec_c2VjcmV0c2VjcmV0+/==' OR 'Bearer whtk_0123456789abcdef'";
        mask(&mut text);
        assert_eq!(&text, b"whsec_id = 'whsec_********************' OR 'Bearer whtk_****************'");
        assert!(!has_secret(&text));
    }

    #[test]
    fn a_call_is_known_however_it_is_spelt() {
        assert!(takes_secrets(br#"SELECT * FROM "angarium" . "api"($1)"#));
        assert!(takes_secrets(b"select ANGARIUM.Receive($1)"));
        assert!(!takes_secrets(b"SELECT angarium.dispatch($1), api, angarium.verify_endpoint($2)"));
    }
}
