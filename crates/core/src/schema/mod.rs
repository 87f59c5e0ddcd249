//! Checking payloads against an event's JSON Schema, in bounded time and memory.

mod metered;
mod patterns;

use jsonschema::Validator;
use jsonschema::json::JsonText;
use serde_json::Value;

use self::metered::{Halt, Meter, Metered};
use self::patterns::{BoundedPattern, Limits};
use crate::error::Error;
use crate::{json, text};

const MAX_SCHEMA_CHARS: usize = 256 * 1024;
const MAX_REFERENCES: usize = 500;

/// As jsonb prints them, which is without escapes.
const REFERENCE_KEYS: [&str; 3] = [r#""$ref":"#, r#""$dynamicRef":"#, r#""$recursiveRef":"#];

/// The validator recurses through references at each level of a payload, and an overflow would
/// take the server down. With the limits above this holds; pages are used only as needed.
const STACK_BYTES: usize = 256 << 20;

/// A step is about one look at one value. Ordinary schemas take one or two for each byte.
const BASE_STEPS: u64 = 4_000_000;
const STEPS_PER_BYTE: u64 = 32;

/// Saying why a payload fails keeps an error for every branch that was tried, so it gets fewer.
const STEPS_TO_EXPLAIN: u64 = 4_000_000;

pub struct Schema {
    validator: Validator<Metered>,
    longest_key: usize,
}

/// Why a payload did not pass.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    Refused(Error),
    Canceled,
}

fn on_deep_stack<R>(work: impl FnOnce() -> R) -> R {
    stacker::grow(STACK_BYTES, work)
}

impl Schema {
    /// A `$ref` may point only into the schema itself: nothing is fetched or read from disk.
    pub fn compile(json: &str) -> Result<Self, Error> {
        text::check_length("JSON Schema", json, MAX_SCHEMA_CHARS)?;
        if REFERENCE_KEYS.iter().map(|key| json.matches(key).count()).sum::<usize>() > MAX_REFERENCES {
            return Err(Error::over_limit(
                format!("JSON Schema has more than {MAX_REFERENCES} references"),
                "Leave out the definitions that this event does not use.",
            ));
        }
        let refuse = |why: String| {
            let hint = "Give a self-contained schema: a $ref can point only inside it.";
            Error::invalid("JSON Schema is not valid", hint).with_detail(text::storable(why.as_bytes(), 1024))
        };
        let schema: Value = serde_json::from_str(json).map_err(|error| refuse(error.to_string()))?;
        let limits = Limits::of(&schema);
        let options = jsonschema::options_for::<Metered>()
            .offline()
            .with_pattern_options(limits.options())
            .with_keyword("pattern", move |_, pattern, _| BoundedPattern::compile(pattern, limits));
        let validator = on_deep_stack(|| options.build(&schema).map_err(|error| refuse(error.to_string())))?;
        Ok(Self { validator, longest_key: limits.longest_key })
    }

    /// The error says where the payload fails, without quoting its values.
    /// `is_canceled` is asked at every step, on another stack.
    pub fn check(&self, event: &str, payload: &str, is_canceled: fn() -> bool) -> Result<(), Stop> {
        let mismatch = |flaw: &str| {
            let message = format!("payload does not match the schema of event {event:?}");
            let hint = "Fix the payload, or change the schema with angarium.define_event.";
            Stop::Refused(Error::invalid(message, hint).with_detail(text::storable(flaw.as_bytes(), 1024)))
        };
        let too_costly = |flaw: String| {
            let message = format!("payload is too costly to check against the schema of event {event:?}");
            let hint = "Send less, or simplify the schema with angarium.define_event.";
            Stop::Refused(Error::over_limit(message, hint).with_detail(flaw))
        };
        json::Size::of(payload).check("payload").map_err(Stop::Refused)?;
        let document = JsonText::parse(payload.as_bytes())
            .map_err(|error| mismatch(&format!("It cannot be checked: {error}.")))?;
        let meter = |steps| Meter { steps, longest_key: self.longest_key, is_canceled };
        let steps = BASE_STEPS + STEPS_PER_BYTE * payload.len() as u64;

        on_deep_stack(|| match meter(steps).run(document.root(), |root| self.validator.is_valid(root)) {
            Ok(true) => Ok(()),
            Ok(false) => {
                let explain = |root| {
                    let error = self.validator.validate(root).err()?;
                    Some(format!("At {:?}: {}.", error.instance_path().to_string(), error.masked()))
                };
                match meter(STEPS_TO_EXPLAIN).run(document.root(), explain) {
                    Ok(Some(flaw)) => Err(mismatch(&flaw)),
                    Err(Halt::Canceled) => Err(Stop::Canceled),
                    _ => Err(mismatch("Finding the place would take too long.")),
                }
            }
            Err(Halt::Canceled) => Err(Stop::Canceled),
            Err(Halt::OutOfSteps) => {
                Err(too_costly(format!("It takes more than the limit of {steps} steps.")))
            }
            Err(Halt::LongString(longest)) => Err(too_costly(format!(
                "A string is longer than the {longest} bytes that its pattern can be run on."
            ))),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::error::SqlState;

    fn check(schema: &Schema, payload: &str) -> Result<(), Error> {
        schema.check("e", payload, || false).map_err(|stop| match stop {
            Stop::Refused(why) => why,
            Stop::Canceled => unreachable!(),
        })
    }

    fn compile(schema: Value) -> Schema {
        Schema::compile(&schema.to_string()).unwrap()
    }

    #[test]
    fn a_recursive_schema_gives_its_verdict_at_any_depth() {
        let kind =
            |name| json!({"properties": {"children": {"items": {"$ref": "#"}}, "kind": {"const": name}}});
        let schema = compile(json!({"oneOf": (["a", "b", "c"].map(kind))}));
        let tree =
            |leaf| (0..60).fold(json!({"kind": leaf}), |child, _| json!({"kind": "a", "children": [child]}));
        assert_eq!(check(&schema, &tree("c").to_string()), Ok(()));
        assert_eq!(check(&schema, &tree("d").to_string()).unwrap_err().state, SqlState::INVALID_PARAMETER);
        assert_eq!(schema.check("e", &tree("c").to_string(), || true), Err(Stop::Canceled));
    }

    #[test]
    fn references_that_double_at_each_level_end() {
        for (keyword, leaf) in [("allOf", json!({})), ("anyOf", json!(false)), ("oneOf", json!({"not": {}}))]
        {
            let level = |n: usize| json!({keyword: vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 2]});
            let mut levels: serde_json::Map<_, _> = (0..100).map(|n| (n.to_string(), level(n))).collect();
            levels.insert("100".into(), leaf);
            let schema =
                compile(json!({"$defs": levels, "$ref": "#/$defs/0", "unevaluatedProperties": false}));
            for payload in ["1", r#"{"a": 1}"#] {
                let passes = keyword == "allOf" && payload == "1";
                assert_eq!(check(&schema, payload).is_ok(), passes, "{keyword} {payload}");
            }
        }
    }

    #[test]
    fn items_are_unique_by_value() {
        let schema = compile(json!({"uniqueItems": true}));
        for same in [r#"[1, 1.0]"#, r#"[{"a": [1], "b": "é"}, 2, {"b": "\u00e9", "a": [1e0]}]"#, "[0, -0.0]"]
        {
            assert!(check(&schema, same).is_err(), "{same}");
        }
        let different = r#"[1, "1", [1], [[1]], [1, 2], [2, 1], {"a": "b"}, {"b": "a"}, {}, [], null, false, 0,
                            9007199254740993, 9007199254740992, 0.5]"#;
        assert_eq!(check(&schema, different), Ok(()));
    }

    #[test]
    fn a_string_is_as_long_as_the_patterns_can_bear() {
        let text = json!("a".repeat(1 << 20)).to_string();
        assert_eq!(check(&compile(json!({"pattern": "^[a-z0-9]*$"})), &text), Ok(()));
        for pattern in ["(?=.*x)", ".{1,900}x", "a(.{40}){40}c"] {
            let other = json!({"properties": {"email": {"pattern": pattern}}, "pattern": "^a"});
            assert_eq!(check(&compile(other), &text), Ok(()));
            assert_eq!(
                check(&compile(json!({"pattern": pattern})), &text).unwrap_err().state,
                SqlState::LIMIT_EXCEEDED
            );
        }
    }

    #[test]
    fn a_miss_names_the_place_but_not_the_value() {
        let schema = Schema::compile(r#"{"properties": {"id": {"type": "integer"}}}"#).unwrap();
        assert_eq!(check(&schema, r#"{"id": 1}"#), Ok(()));
        let detail = check(&schema, r#"{"id": "hidden"}"#).unwrap_err().detail.unwrap();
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
        assert!(check(&looping, "{}").is_ok());

        let last = MAX_REFERENCES - 2;
        let link = |n| (format!("d{n}"), json!({"allOf": [{"$ref": format!("#/$defs/d{}", n + 1)}, {}]}));
        let mut chain: serde_json::Map<_, _> = (0..last).map(link).collect();
        chain.insert(format!("d{last}"), json!({"type": "array", "items": {"$ref": "#"}}));
        let schema = Schema::compile(&json!({"$defs": chain, "$ref": "#/$defs/d0"}).to_string()).unwrap();
        assert!(check(&schema, &format!("{}1{}", "[".repeat(127), "]".repeat(127))).is_err());
    }
}
