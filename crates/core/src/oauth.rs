//! An endpoint's OAuth2 client credentials (RFC 6749, section 4.4): asking for a token, and reading the answer.

use std::str::FromStr;
use std::time::Duration;

use http::header::HeaderValue;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded;

use crate::attempt::Response;
use crate::destination::Destination;
use crate::error::Error;
use crate::json::{self, Member};
use crate::text;

/// For a token that comes without `expires_in`. A 401 ends it sooner.
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The only words of a refusal that are logged: any others might quote the secret.
const ERROR_CODES: [&str; 7] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
];

pub struct Credentials {
    pub token_url: Destination,
    /// The Authorization header of the token request, unless the form carries the secret.
    pub basic_auth: Option<String>,
    pub form: String,
}

/// An endpoint's `oauth` option, as a user gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    token_url: Member<String>,
    client_id: Member<String>,
    client_secret: Member<String>,
    scope: Member<String>,
    audience: Member<String>,
    resource: Member<String>,
    auth_method: Member<String>,
}

/// A blank one counts as none.
fn trimmed(option: &Member<String>) -> Option<&str> {
    option.given().map(|given| text::trim(given)).filter(|given| !given.is_empty())
}

fn bad_oauth(flaw: impl std::fmt::Display) -> Error {
    Error::invalid(
        format!("invalid oauth option: {flaw}"),
        "Give a JSON object with token_url, client_id and client_secret, and any of scope, audience, \
         resource and auth_method.",
    )
}

impl FromStr for Credentials {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self, Error> {
        text::check_length("oauth option", json, 16_384)?;
        let options: Options = json::read_object(json).map_err(bad_oauth)?;
        let required =
            |name: &str, value| trimmed(value).ok_or_else(|| bad_oauth(format_args!("{name} is missing")));
        let url = required("token_url", &options.token_url)?;
        let (id, secret) =
            (required("client_id", &options.client_id)?, required("client_secret", &options.client_secret)?);
        let token_url = Destination::parse(url)
            .map_err(|why| bad_oauth(why.message.replacen("endpoint URL", "token_url", 1)))?;
        if token_url.basic_auth.is_some() {
            return Err(bad_oauth("token_url has a user or a password"));
        }

        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        for (name, value) in
            [("scope", &options.scope), ("audience", &options.audience), ("resource", &options.resource)]
        {
            form.extend_pairs(trimmed(value).map(|value| (name, value)));
        }
        let basic_auth = match trimmed(&options.auth_method).map(str::to_lowercase).as_deref() {
            None | Some("client_secret_basic") => {
                let encode =
                    |part: &str| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>();
                Some(crate::headers::basic_auth([encode(id), encode(secret)].join(":")))
            }
            Some("client_secret_post") => {
                form.append_pair("client_id", id).append_pair("client_secret", secret);
                None
            }
            Some(_) => {
                return Err(bad_oauth("auth_method is neither client_secret_basic nor client_secret_post"));
            }
        };
        Ok(Self { token_url, basic_auth, form: form.finish() })
    }
}

/// The Authorization header that a token server's response grants, and how long to use it.
pub fn read_token(response: &Response) -> Result<(HeaderValue, Duration), String> {
    let answer: Value = serde_json::from_str(text::trim(&response.body)).unwrap_or_default();
    if !(200..300).contains(&response.status) {
        let code = ERROR_CODES.iter().find(|&&code| answer["error"] == code);
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        return Err(format!("the token URL answered {}{code}", response.status));
    }
    let header = answer["access_token"]
        .as_str()
        .filter(|token| !token.is_empty())
        .and_then(|token| HeaderValue::from_str(&format!("Bearer {token}")).ok())
        .ok_or("the token URL's answer has no usable access_token")?;
    // Some servers send the number as a string.
    let seconds =
        answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.trim().parse().ok());
    let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // Given up early, so that none expires on its way to the receiver.
    Ok((header, lifetime.unwrap_or(USUAL_LIFETIME).min(LONGEST_LIFETIME).mul_f64(0.9)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn answer(status: u16, body: &str) -> Result<(HeaderValue, Duration), String> {
        read_token(&Response { status, body: body.into(), ..Response::default() })
    }

    #[test]
    fn a_lifetime_may_be_a_number_a_string_or_absent() {
        let lifetime =
            |field| answer(200, &format!(r#"{{"access_token": "t"{field}}}"#)).unwrap().1.as_secs();
        let fields = [r#", "expires_in": 100"#, r#", "expires_in": "100""#, "", r#", "expires_in": -1"#];
        assert_eq!(fields.map(lifetime), [90, 90, 270, 270]);
    }

    #[test]
    fn a_refusal_gives_only_its_standard_code() {
        let refusal = |body| answer(401, body).unwrap_err();
        assert_eq!(refusal(r#"{"error": "invalid_client"}"#), "the token URL answered 401 (invalid_client)");
        assert_eq!(refusal(r#"{"error": "hunter2 is wrong"}"#), "the token URL answered 401");
        assert!(answer(200, r#"{"access_token": "a\r\nb: c"}"#).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_secret_reaches_the_form_whole(secret in "[!-~]\\PC{0,40}[!-~]") {
            let options = json!({"token_url": "https://a.test/", "client_id": "id", "client_secret": secret,
                                 "auth_method": "client_secret_post"});
            let form = options.to_string().parse::<Credentials>().unwrap().form;
            let (name, sent) = form_urlencoded::parse(form.as_bytes()).last().unwrap();
            prop_assert_eq!((&*name, &*sent), ("client_secret", &*secret));
        }
    }
}
