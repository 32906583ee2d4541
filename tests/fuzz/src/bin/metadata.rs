//! The input is a MessagePack document, which replaces the metadata of a valid code object.

#![no_main]

use hsa_fuzz::promises::{assert_printable, exercise};
use hsa_loader::CodeObject;

const OBJECT: &[u8] = include_bytes!("../../../../loader/tests/objects/sample-v5.hsaco");
const PT_NOTE: u8 = 4;
const NT_AMDGPU_METADATA: u32 = 32;

/// Appends a note, and points the note segment at it.
fn with_metadata(document: &[u8]) -> Vec<u8> {
    let header = [7, document.len() as u32, NT_AMDGPU_METADATA].map(u32::to_le_bytes);
    let mut file = [OBJECT, header.as_flattened(), b"AMDGPU\0\0", document].concat();
    file.resize(file.len().next_multiple_of(4), 0);
    let segment = (64..).step_by(56).find(|&at| file[at..at + 4] == [PT_NOTE, 0, 0, 0]).unwrap();
    for (field, value) in [(8, OBJECT.len()), (32, file.len() - OBJECT.len())] {
        file[segment + field..][..8].copy_from_slice(&(value as u64).to_le_bytes());
    }
    file
}

fn read(document: &[u8]) {
    if !document.is_empty() {
        let object = CodeObject::parse(with_metadata(document)).expect("metadata is read lazily");
        exercise(&object).unwrap_or_else(assert_printable);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| read(input));
