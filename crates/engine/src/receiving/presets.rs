//! What a source's `verify` can name. A vendor is one row here.

use angarium_core::error::Result;
use angarium_core::text;

pub struct Preset {
    pub name: &'static str,
    pub check: Check,
    /// A source's own options go over these. A vendor's have to say where its key is, since
    /// `angarium.route` takes that for granted.
    pub options: &'static str,
    pub handshake: Option<Handshake>,
}

/// How a request is verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    StandardWebhooks,
    Stripe,
    Twilio,
    /// As the options `header`, `template`, `digest` and so on describe it.
    Hmac,
    BasicAuth,
    /// By the user's function in the option `verifier`.
    Function,
}

/// A signed request by which a vendor tests a URL. It is answered, and not stored.
pub struct Handshake {
    /// A JSON path, and the text that it has in such a request.
    pub when: (&'static str, &'static str),
    /// The JSON path of the text to answer with.
    pub answer: &'static str,
}

const fn preset(name: &'static str, check: Check, options: &'static str) -> Preset {
    Preset { name, check, options, handshake: None }
}

pub const PRESETS: &[Preset] = &[
    preset(
        "standard_webhooks",
        Check::StandardWebhooks,
        r#"{"key": ["$.type", "$.event"], "id": ["webhook-id", "svix-id"]}"#,
    ),
    preset("stripe", Check::Stripe, r#"{"key": "$.type", "id": "$.id", "body": "json"}"#),
    preset(
        "github",
        Check::Hmac,
        r#"{"header": "X-Hub-Signature-256", "prefix": "sha256=",
            "key": "X-GitHub-Event", "id": "X-GitHub-Delivery", "json_field": "payload"}"#,
    ),
    Preset {
        name: "slack",
        check: Check::Hmac,
        options: r#"{"header": "X-Slack-Signature", "prefix": "v0=", "template": "v0:{timestamp}:{body}",
            "timestamp_header": "X-Slack-Request-Timestamp", "unit": "seconds",
            "key": ["$.event.type", "$.type", "$.command"], "id": "$.event_id", "json_field": "payload"}"#,
        handshake: Some(Handshake { when: ("$.type", "url_verification"), answer: "$.challenge" }),
    },
    preset(
        "shopify",
        Check::Hmac,
        r#"{"header": "X-Shopify-Hmac-SHA256", "encoding": "base64",
            "key": "X-Shopify-Topic", "id": "X-Shopify-Webhook-Id", "body": "json"}"#,
    ),
    // MessageSid is no id, since all the status callbacks of a message have the same.
    preset(
        "twilio",
        Check::Twilio,
        r#"{"key": ["$.MessageStatus", "$.CallStatus", "$.SmsStatus"], "id": "I-Twilio-Idempotency-Token"}"#,
    ),
    preset("hmac", Check::Hmac, "{}"),
    preset("basic_auth", Check::BasicAuth, "{}"),
    preset("function", Check::Function, "{}"),
];

impl Preset {
    pub fn named(given: &str) -> Result<&'static Self> {
        let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
        let name = text::one_of("verify", given, &names)?;
        Ok(PRESETS.iter().find(|preset| preset.name == name).expect("the name is from this list"))
    }
}
