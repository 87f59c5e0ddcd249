//! Checking payloads against an event's JSON Schema.

use serde_json::Value;

use crate::refusal::Refusal;
use crate::text;

const MAX_SCHEMA_CHARS: usize = 256 * 1024;
const MAX_REFERENCES: usize = 500;

/// As jsonb prints them, which is without escapes.
const REFERENCE_KEYS: [&str; 3] = [r#""$ref":"#, r#""$dynamicRef":"#, r#""$recursiveRef":"#];

/// The validator recurses through references at each level of a payload, and an overflow would
/// take the server down. With the limits above this holds; pages are used only as needed.
const STACK_BYTES: usize = 256 << 20;

pub struct Schema(jsonschema::Validator);

fn on_deep_stack<R>(work: impl FnOnce() -> R) -> R {
    stacker::grow(STACK_BYTES, work)
}

impl Schema {
    /// A `$ref` may point only into the schema itself: nothing is fetched or read from disk.
    pub fn compile(json: &str) -> Result<Self, Refusal> {
        text::check_length("JSON Schema", json, MAX_SCHEMA_CHARS)?;
        if REFERENCE_KEYS.iter().map(|key| json.matches(key).count()).sum::<usize>() > MAX_REFERENCES {
            return Err(Refusal::over_limit(
                format!("JSON Schema has more than {MAX_REFERENCES} references"),
                "Leave out the definitions that this event does not use.",
            ));
        }
        let refuse = |why: String| {
            let hint = "Give a self-contained schema: a $ref can point only inside it.";
            Refusal::invalid("JSON Schema is not valid", hint)
                .with_detail(text::storable(why.as_bytes(), 1024))
        };
        let schema: Value = serde_json::from_str(json).map_err(|error| refuse(error.to_string()))?;
        on_deep_stack(|| {
            jsonschema::options().offline().build(&schema).map_err(|error| refuse(error.to_string()))
        })
        .map(Self)
    }

    /// The error says where the payload fails, without quoting its values.
    pub fn check(&self, event: &str, payload: &str) -> Result<(), Refusal> {
        let flaw = match serde_json::from_str::<Value>(payload) {
            Ok(payload) => on_deep_stack(|| {
                let error = self.0.validate(&payload).err()?;
                Some(format!("At {:?}: {}.", error.instance_path().to_string(), error.masked()))
            }),
            Err(error) => Some(format!("It cannot be checked: {error}.")),
        };
        let Some(flaw) = flaw else { return Ok(()) };
        let message = format!("payload does not match the schema of event {event:?}");
        let hint = "Fix the payload, or change the schema with angarium.define_event.";
        Err(Refusal::invalid(message, hint).with_detail(text::storable(flaw.as_bytes(), 1024)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_miss_names_the_place_but_not_the_value() {
        let schema = Schema::compile(r#"{"properties": {"id": {"type": "integer"}}}"#).unwrap();
        assert_eq!(schema.check("e", r#"{"id": 1}"#), Ok(()));
        let detail = schema.check("e", r#"{"id": "hidden"}"#).unwrap_err().detail.unwrap();
        assert!(detail.contains("/id") && !detail.contains("hidden"), "{detail}");
    }

    #[test]
    fn only_references_count_toward_their_limit() {
        let schema = |each: Value| json!({"allOf": vec![each; MAX_REFERENCES + 1]}).to_string();
        assert!(Schema::compile(&schema(json!({"properties": {"href": {}}}))).is_ok());
        assert!(Schema::compile(&schema(json!({"$ref": "#"}))).is_err());
    }

    #[test]
    fn outside_references_and_malformed_schemas_are_refused() {
        for schema in
            [json!({"$ref": "http://localhost:1/a"}), json!({"$ref": "file:///dev/null"}), json!({"type": 7})]
        {
            assert!(Schema::compile(&schema.to_string()).is_err(), "{schema}");
        }
    }

    #[test]
    fn loops_and_the_longest_chain_of_references_do_not_overflow_the_stack() {
        let looping = Schema::compile(r##"{"$ref": "#", "type": "object"}"##).unwrap();
        assert!(looping.check("e", "{}").is_ok());

        let last = MAX_REFERENCES - 2;
        let link = |n| (format!("d{n}"), json!({"allOf": [{"$ref": format!("#/$defs/d{}", n + 1)}, {}]}));
        let mut chain: serde_json::Map<_, _> = (0..last).map(link).collect();
        chain.insert(format!("d{last}"), json!({"type": "array", "items": {"$ref": "#"}}));
        let schema = Schema::compile(&json!({"$defs": chain, "$ref": "#/$defs/d0"}).to_string()).unwrap();
        assert!(schema.check("e", &format!("{}1{}", "[".repeat(127), "]".repeat(127))).is_err());
    }
}
