use hsa_loader::CodeObject;

use crate::support::*;

const LOAD: u32 = 1;
const DYNAMIC: u32 = 2;
const NOTE: u32 = 4;

#[track_caller]
fn assert_refused(file: &[u8], reason: &str) {
    let (_, bytes) = allocations(|| {
        let message = CodeObject::parse(file).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    });
    assert!(bytes < 4096, "{bytes}");
}

fn with_u64(file: &[u8], offset: usize, value: u64) -> Vec<u8> {
    patched(file, offset, &value.to_le_bytes())
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_refused(b"", "truncated");
    assert_refused(b"kernel void f() {}", "ELF magic");
    assert_refused(b"BC\xc0\xde\x35\x14\0\0", "LLVM bitcode");
    assert_refused(UNLINKED, "unlinked object");
    assert_refused(PLAIN_BUNDLE, "offload bundle");
    assert_refused(&std::fs::read(std::env::current_exe().unwrap()).unwrap(), "host ELF");
}

#[test]
fn header_fields_are_checked() {
    for (offset, value, reason) in [
        (4, 1, "64-bit"),
        (5, 2, "little-endian"),
        (6, 2, "ELF version"),
        (7, 65, "OS ABI is 65"),
        (ABI_VERSION, 0, "version 2"),
        (ABI_VERSION, 5, "version 7"),
        (16, 2, "ELF type is 2"),
        (18, 243, "machine 243"),
        (FLAGS, 0xee, "unknown processor 0xee"),
        (FLAGS + 1, 3, r#"gfx1100 has no feature "xnack""#),
        (54, 32, "program headers have 32 bytes"),
        (56, 0, "no loadable segment"),
        (58, 40, "section headers have 40 bytes"),
    ] {
        assert_refused(&patched(SAMPLE_V5, offset, &[value]), reason);
    }
}

#[test]
fn segments_are_checked() {
    let (text, data) = (program_header(SAMPLE_V5, LOAD, 1), program_header(SAMPLE_V5, LOAD, 3));
    for (offset, value, reason) in [
        (text + 8, u64::MAX, "truncated"),
        (text + 16, 0x100, "overlaps"),
        (text + 40, 1, "larger in the file"),
        (text + 48, 3000, "power of two"),
        (text + 48, 1 << 40, "alignment is 1099511627776, over the limit"),
        (data + 40, 1 << 40, "image's size"),
        (data + 16, u64::MAX, "image's size"),
        (data + 40, 16, r#""zeroed" lies outside"#),
        (program_header(SAMPLE_V5, DYNAMIC, 0), 0, "no dynamic segment"),
        (program_header(SAMPLE_V5, DYNAMIC, 0) + 32, 32, "no final entry"),
        (program_header(SAMPLE_V5, NOTE, 0) + 32, 100, "notes are invalid"),
    ] {
        assert_refused(&with_u64(SAMPLE_V5, offset, value), reason);
    }
}

#[test]
fn entry_points_are_checked() {
    let kernel = CodeObject::parse(SAMPLE_V5).unwrap();
    let kernel = kernel.kernel("scale").unwrap();
    // The first segment lies at the same offset in the file as in the image.
    let with_entry = |entry: i64| with_u64(SAMPLE_V5, kernel.offset as usize + 16, entry as u64);
    assert_refused(&with_entry(0), r#"kernel "scale" lies outside the executable segments"#);
    assert_refused(&with_entry(i64::MIN), "outside the executable segments");
    assert_refused(&with_entry(kernel.descriptor.entry_offset + 4), "not aligned to 256");
}

#[test]
fn symbols_and_relocations_are_checked() {
    assert_refused(&patched(LINKING, position(LINKING, b"words"), b"\xff"), "no UTF-8 name");
    assert_refused(&patched(LINKING, LINKING_RELOCATIONS + 8, &[4]), "relocation of type 4");
    assert_refused(&patched(LINKING, LINKING_RELOCATIONS + 12, &[6]), "symbol 6, which does not");
    for place in [0, 0x31000, 0x3342c, u64::MAX] {
        assert_refused(
            &with_u64(LINKING, LINKING_RELOCATIONS, place),
            "outside the segments' data",
        );
    }
}
