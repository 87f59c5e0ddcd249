//! Ways to read freed memory. `make lint` checks that the compiler refuses each of these functions.

use pgrx::AnyElement;

use super::jsonb::Jsonb;
use super::memory::{self, Memory};
use super::spi;
use super::table::Field;
use super::value::Value;

fn jsonb_that_outlives_its_context() {
    let kept = memory::scratch(|memory| Jsonb::parse("1", memory));
    kept.is_false_or_null();
}

fn text_of_jsonb_that_outlives_its_context(json: Jsonb<'_>) -> Option<usize> {
    memory::scratch(|memory| json.as_text(memory)).map(str::len)
}

fn value_that_is_detoasted_in_a_connection_and_kept(value: &AnyElement) -> usize {
    let mut kept = "";
    spi::connect(|spi| kept = Value::of(value).to_text(spi.memory()));
    kept.len()
}

fn field_that_outlives_its_context() -> Field<'static> {
    memory::scratch(|memory| memory.field(c"name", "text"))
}

fn field_that_outlives_the_jsonb_in_it(outer: &Memory) -> Field<'_> {
    memory::scratch(|inner| outer.field(c"payload", Jsonb::parse("1", inner)))
}

fn result_that_outlives_its_connection() -> Option<usize> {
    spi::connect(|spi| spi.query_once("SELECT $1", "text")).map(str::len)
}
