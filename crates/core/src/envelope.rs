//! The JSON around a payload. The payload's own bytes are copied, never parsed.

use std::io::Write;

use jiff::Timestamp;
use uuid::Uuid;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Deserialize,
    serde::Serialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Envelope {
    #[default]
    Angarium,
    Standard,
    Axn,
    Raw,
}

pub struct Message<'a> {
    /// The delivery's id, which is also the `webhook-id`.
    pub id: Uuid,
    pub event: &'a str,
    pub created_at: Timestamp,
    pub payload: &'a [u8],
}

impl Envelope {
    /// The request body. It depends only on the message, so every attempt sends the same bytes.
    pub fn wrap(self, message: &Message<'_>) -> Vec<u8> {
        let Message { id, event, created_at, payload } = *message;
        let event = serde_json::Value::from(event);
        let mut body = Vec::with_capacity(payload.len() + 160);
        match self {
            Self::Raw => return payload.to_vec(),
            Self::Angarium => {
                write!(body, r#"{{"id":"{id}","event":{event},"created_at":"{created_at:.0}""#)
            }
            Self::Standard => {
                write!(body, r#"{{"id":"{id}","type":{event},"timestamp":"{created_at:.6}""#)
            }
            Self::Axn => {
                write!(body, r#"{{"id":"{id}","timestamp":{},"type":{event}"#, created_at.as_second())
            }
        }
        .expect("writing to memory cannot fail");
        body.reserve_exact(payload.len() + 9);
        body.extend_from_slice(br#","data":"#);
        body.extend_from_slice(payload);
        body.push(b'}');
        body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_envelope_keeps_the_payload_and_escapes_the_name() {
        let message = Message {
            id: Uuid::nil(),
            event: "a\"b",
            created_at: "2026-07-04T12:00:00.75Z".parse().unwrap(),
            payload: br#"{"z":1e400, "a":2}"#,
        };
        for (envelope, fields) in [
            (Envelope::Angarium, r#""event":"a\"b","created_at":"2026-07-04T12:00:00Z""#),
            (Envelope::Standard, r#""type":"a\"b","timestamp":"2026-07-04T12:00:00.750000Z""#),
            (Envelope::Axn, r#""timestamp":1783166400,"type":"a\"b""#),
        ] {
            let expected = format!(r#"{{"id":"{}",{fields},"data":{{"z":1e400, "a":2}}}}"#, Uuid::nil());
            assert_eq!(String::from_utf8(envelope.wrap(&message)).unwrap(), expected);
        }
        assert_eq!(Envelope::Raw.wrap(&message), message.payload);
    }
}
