//! A small file costs little memory, and gets a short message.

use hsa_loader::{Bundle, CodeObject, EmbeddedCode, Error, limits};
use md5::{Digest, Md5};

use crate::bundles::bundle_of;
use crate::support::*;

const BLOCK: usize = 128 << 10;

/// A compressed bundle that holds `start` and then `blocks` blocks of zeros.
fn packed(start: &[u8], blocks: usize) -> Vec<u8> {
    let block =
        |size: usize, kind: usize, last| (size << 3 | kind << 1 | usize::from(last)).to_le_bytes();
    let mut stream =
        [b"\x28\xb5\x2f\xfd\x00\x38", &block(start.len(), 0, blocks == 0)[..3], start].concat();
    for left in (0..blocks).rev() {
        stream.extend(&block(BLOCK, 1, left == 0)[..4]);
    }
    let sizes = [32 + stream.len(), start.len() + blocks * BLOCK].map(usize::to_le_bytes).concat();
    [b"CCOB\x03\0\x01\0", &sizes[..], &Md5::digest(start)[..8], &stream].concat()
}

#[track_caller]
fn assert_refused<T>(words: &str, most_bytes: usize, work: impl FnOnce() -> Result<T, Error>) {
    let mut message = String::new();
    let (_, bytes) = allocations(|| message = work().err().unwrap().to_string());
    assert!(message.len() < 5000, "{} bytes", message.len());
    assert!(message.contains(words), "{message}");
    assert!(bytes < most_bytes, "{bytes}");
}

#[test]
fn a_bundle_is_judged_by_its_start() {
    let empty = bundle_of(&[]);
    let long_id = patched(&bundle_of(&["x"]), 48, &(100_u64 << 20).to_le_bytes());
    for (start, blocks, words) in [
        (&b"no magic"[..], 1000, "magic"),
        (&patched(&empty, 24, &2_000_000_u64.to_le_bytes()), 1000, "entries is 2000000"),
        (&long_id, 1000, "length of an entry's id"),
        (&empty, 8192, "unpacks to"),
    ] {
        let file = packed(start, blocks);
        assert_refused(words, 8 << 20, || Bundle::parse(&file));
    }
}

#[test]
fn the_bundles_of_a_file_share_one_limit() {
    let first = packed(&bundle_of(&[]), 0);
    let claiming = |size: u64| {
        let file = [first.clone(), patched(&first, 16, &size.to_le_bytes())].concat();
        let results: Vec<_> = EmbeddedCode::find(&file).unwrap().map(|it| it.1.err()).collect();
        assert_eq!(results[0], None);
        results[1].clone().unwrap()
    };
    let left = limits::UNPACKING_BASE + limits::UNPACKING_RATIO * 2 * first.len() as u64 - 32;
    assert!(matches!(claiming(left), Error::Damaged(_)));
    assert!(matches!(claiming(left + 1), Error::Limit { .. }));
}

#[test]
fn entries_may_not_repeat_one_object() {
    let mut file = bundle_of(&["a", "b"]);
    let place = [file.len(), SAMPLE_V5.len()].map(usize::to_le_bytes).concat();
    file.extend(SAMPLE_V5);
    let once = patched(&file, 32, &place);
    assert!(Bundle::parse(&once).is_ok());
    assert_refused("overlap", 1 << 20, || Bundle::parse(&patched(&once, 57, &place)).map(drop));
}

#[test]
fn a_long_list_of_entries_is_cut_short() {
    let file = bundle_of(&["\x1b".repeat(256).as_str(); 1024]);
    assert_refused("and 1022 more", 1 << 20, || CodeObject::for_gpu(&file, target("gfx906")));
}

#[test]
fn a_gap_between_segments_has_a_limit() {
    let last = program_header(SAMPLE_V5, 1, 3);
    let file = patched(SAMPLE_V5, last + 16, &(8_u64 << 30).to_le_bytes());
    assert_refused("padding", 1 << 20, || CodeObject::parse(&file));
}

fn with_metadata(document: &[u8]) -> CodeObject<'static> {
    let mut file = SAMPLE_V5.to_vec();
    file.resize(file.len().next_multiple_of(8), 0);
    let start = file.len();
    file.extend([7, document.len() as u32, 32].map(u32::to_le_bytes).concat());
    file.extend([b"AMDGPU\0\0", document].concat());
    file.resize(file.len().next_multiple_of(4), 0);
    let header = program_header(&file, 4, 0);
    let file = patched(&file, header + 8, &start.to_le_bytes());
    CodeObject::parse(patched(&file, header + 32, &(file.len() - start).to_le_bytes())).unwrap()
}

fn repeated(marker: u8, item: &[u8], count: u32) -> Vec<u8> {
    [&[marker][..], &count.to_be_bytes(), &item.repeat(count as usize)].concat()
}

#[test]
fn metadata_has_limits_and_short_messages() {
    let array = |item, count| repeated(0xdd, item, count);
    let text = |length| repeated(0xdb, b"\x1b", length);
    let kernel =
        |field: &[u8], value: Vec<u8>| [b"\x81\xaeamdhsa.kernels\x91\x81", field, &value].concat();
    for (document, words) in [
        ([b"\x81\xadamdhsa.printf", &array(b"\xa0", 4 << 20)[..]].concat(), "printf formats"),
        ([b"\x81\xaeamdhsa.version", &array(b"\0", 20 << 20)[..]].concat(), "2 integers"),
        ([b"\x81", &text(1 << 20)[..]].concat(), "... (1048576 bytes)"),
        (kernel(b"\xa5.name", text(1 << 20)), "... (1048576 bytes) lacks"),
        (kernel(b"\xa5.name", text(2 << 20)), "length of a string"),
        (kernel(b"\xa5.else", text(5 << 20)), "size of a kernel's metadata"),
    ] {
        let object = with_metadata(&document);
        assert_refused(words, 32 << 20, || object.metadata());
    }
    let object = with_metadata(&[b"\x81\xaeamdhsa.kernels", &array(b"\x80", 1 << 20)[..]].concat());
    assert_refused("number of kernels", 1 << 20, || object.kernel_metadata("any"));
}
