//! The input is a code object.

#![no_main]

use hsa_fuzz::promises::{assert_printable, exercise};
use hsa_loader::{CodeObject, elf_length};

fn load(file: &[u8]) {
    elf_length(file).map(drop).unwrap_or_else(assert_printable);
    CodeObject::parse(file).and_then(|object| exercise(&object)).unwrap_or_else(assert_printable);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| load(input));
