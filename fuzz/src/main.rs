#![no_main]

#[path = "../../crates/engine/tests/parsers/mod.rs"]
mod parsers;

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::exercise(input));
