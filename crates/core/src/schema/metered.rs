//! A payload that counts how often the validator looks at it.
//!
//! The validator has no limit or cancellation of its own, but it can do little without reading the
//! payload. So each read is charged here, and one that passes the limit unwinds out of it.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::iter::Map;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonText, JsonTextNode, Node, NodeIdentity, Object};
use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

/// The validator asks for a node's identity in order to remember a result for it.
const STEPS_TO_REMEMBER: usize = 16;

/// It asks for a node's value in order to build an error.
const STEPS_FOR_AN_ERROR: usize = 512;

const BYTES_PER_STEP: usize = 16;

#[derive(Clone, Copy)]
pub struct Meter {
    pub steps: u64,
    pub longest_key: usize,
    pub is_canceled: fn() -> bool,
}

pub enum Halt {
    OutOfSteps,
    /// A string is longer than the bytes that a pattern can be run on.
    LongString(usize),
    Canceled,
}

thread_local! {
    /// Not a field of each node, since the validator makes nodes of its own for property names.
    static METER: Cell<Option<Meter>> = const { Cell::new(None) };
}

impl Meter {
    pub fn run<'a, R>(
        self,
        root: JsonTextNode<'a>,
        work: impl FnOnce(Charged<JsonTextNode<'a>>) -> R,
    ) -> Result<R, Halt> {
        METER.set(Some(self));
        let result = catch_unwind(AssertUnwindSafe(|| work(Charged(root))));
        METER.set(None);
        result.map_err(|cause| *cause.downcast().unwrap_or_else(|other| resume_unwind(other)))
    }
}

fn halt(why: Halt) -> ! {
    resume_unwind(Box::new(why))
}

fn charge(steps: usize) {
    let Some(meter) = METER.get() else { return };
    if (meter.is_canceled)() {
        halt(Halt::Canceled);
    }
    let steps = meter.steps.checked_sub(steps as u64).unwrap_or_else(|| halt(Halt::OutOfSteps));
    METER.set(Some(Meter { steps, ..meter }));
}

fn charge_for_text(text: &str) {
    charge(1 + text.len() / BYTES_PER_STEP);
}

/// For a string that a pattern is about to read.
pub fn check_length(text: &str, longest: usize) {
    if text.len() > longest {
        halt(Halt::LongString(longest));
    }
}

/// The library's own reader of JSON text, with every part of it [`Charged`].
pub struct Metered;

#[derive(Clone, Copy)]
pub struct Charged<T>(T);

type TextObject<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Object;
type TextArray<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Array;
type Name<'a> = <TextObject<'a> as Object<'a, JsonText>>::MemberName;

impl<T> Charged<T> {
    fn read(&self) -> &T {
        charge(1);
        &self.0
    }
}

impl Json for Metered {
    type Node<'a> = Charged<JsonTextNode<'a>>;
    type PreparedKey = <JsonText as Json>::PreparedKey;
    type StringBuffer = <JsonText as Json>::StringBuffer;

    const KEYS_PER_LOOKUP: usize = JsonText::KEYS_PER_LOOKUP;
    const MEMBERS_PER_PROPERTY: usize = JsonText::MEMBERS_PER_PROPERTY;
    const ACYCLIC: bool = JsonText::ACYCLIC;

    fn prepare_key(key: &str) -> Self::PreparedKey {
        JsonText::prepare_key(key)
    }

    fn with_string_node<T>(
        buffer: &mut Self::StringBuffer,
        text: &str,
        work: impl FnOnce(Self::Node<'_>) -> T,
    ) -> T {
        JsonText::with_string_node(buffer, text, |node| work(Charged(node)))
    }
}

impl<'a> Node<'a, Metered> for Charged<JsonTextNode<'a>> {
    type Object = Charged<TextObject<'a>>;
    type Array = Charged<TextArray<'a>>;
    type Number = Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.read().as_object().map(Charged)
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.read().as_array().map(Charged)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.read().as_string().inspect(|text| charge_for_text(text))
    }

    fn as_number(&self) -> Option<Number> {
        self.read().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.read().as_boolean()
    }

    fn is_null(&self) -> bool {
        self.read().is_null()
    }

    fn json_type(&self) -> JsonType {
        self.read().json_type()
    }

    fn string_length(&self) -> Option<u64> {
        self.read().string_length().inspect(|&length| charge(length as usize / BYTES_PER_STEP))
    }

    fn equals_value(&self, expected: &Value) -> bool {
        self.read().equals_value(expected)
    }

    /// Only errors are left to ask, and they are shown without their values. A copy of the node for
    /// each of them would take memory out of all proportion.
    fn to_value(&self) -> Cow<'a, Value> {
        charge(STEPS_FOR_AN_ERROR);
        Cow::Owned(Value::Null)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        charge(STEPS_TO_REMEMBER);
        self.0.identity()
    }
}

impl<'a> Object<'a, Metered> for Charged<TextObject<'a>> {
    type Node = Charged<JsonTextNode<'a>>;
    type MemberName = Name<'a>;
    type MembersIter = Map<
        <TextObject<'a> as Object<'a, JsonText>>::MembersIter,
        fn((Name<'a>, JsonTextNode<'a>)) -> (Name<'a>, Self::Node),
    >;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, key: &<Metered as Json>::PreparedKey) -> Option<Self::Node> {
        // A look-up walks the members.
        charge(1 + self.0.len() / 4);
        self.0.get(key).map(Charged)
    }

    fn members(&self) -> Self::MembersIter {
        self.0.members().map(|(name, value)| {
            check_length(name.as_ref(), METER.get().map_or(usize::MAX, |meter| meter.longest_key));
            charge_for_text(name.as_ref());
            (name, Charged(value))
        })
    }
}

impl<'a> Array<'a, Metered> for Charged<TextArray<'a>> {
    type Node = Charged<JsonTextNode<'a>>;
    type ElementsIter =
        Map<<TextArray<'a> as Array<'a, JsonText>>::ElementsIter, fn(JsonTextNode<'a>) -> Self::Node>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.0.elements().map(|element| {
            charge(1);
            Charged(element)
        })
    }

    /// The library would build a tree of every item.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.0.elements().all(|element| seen.insert(digest(element)))
    }
}

/// Equal exactly for values that JSON Schema calls equal, such as `1` and `1.0`.
fn digest(node: JsonTextNode<'_>) -> [u8; 32] {
    charge(4);
    let mut hash = Sha256::new_with_prefix([node.json_type() as u8]);
    if let Some(object) = node.as_object() {
        let member = |(name, value): (Name<'_>, _)| {
            Sha256::new_with_prefix(digest(value)).chain_update(&*name).finalize()
        };
        let mut members: Vec<_> = object.members().map(member).collect();
        members.sort_unstable();
        members.iter().for_each(|member| hash.update(member));
    } else if let Some(array) = node.as_array() {
        array.elements().for_each(|element| hash.update(digest(element)));
    } else if let Some(text) = node.as_string() {
        charge(text.len() / BYTES_PER_STEP);
        hash.update(&*text);
    } else if let Some(number) = node.as_number() {
        let float = number.as_f64().unwrap_or_default();
        match number.as_i128().or((float as i128 as f64 == float).then_some(float as i128)) {
            Some(whole) => hash.update(whole.to_ne_bytes()),
            None => hash.update(float.to_ne_bytes()),
        }
    } else {
        hash.update([u8::from(node.as_boolean() == Some(true))]);
    }
    hash.finalize().into()
}
