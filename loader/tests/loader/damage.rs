//! Sweeps over cut and changed files. None may panic, and what loads must be consistent.

use hsa_loader::{Bundle, CodeObject, Embedded, EmbeddedCode, Error, elf_length};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::bundles::compressed_bundles;
use crate::promises::{assert_printable, exercise};
use crate::support::*;

fn bundles() -> Vec<Vec<u8>> {
    [compressed_bundles(), vec![PLAIN_BUNDLE.to_vec()]].concat()
}

fn read(file: &[u8]) {
    elf_length(file).map(drop).unwrap_or_else(assert_printable);
    let object = match Bundle::is_bundle(file) {
        true => CodeObject::for_gpu(file, target("gfx1100")),
        false => CodeObject::parse(file),
    };
    object.and_then(|object| exercise(&object)).unwrap_or_else(assert_printable);
}

#[test]
fn an_object_cut_anywhere_is_truncated() {
    for file in OBJECTS {
        for length in 0..file.len() {
            let result = CodeObject::parse(&file[..length]);
            assert!(matches!(result, Err(Error::Truncated { .. })), "{length}: {result:?}");
        }
    }
}

#[test]
fn a_bundle_cut_anywhere_is_refused() {
    for file in bundles() {
        for length in 0..file.len() {
            assert!(Bundle::parse(&file[..length]).is_err(), "{length} of {}", file.len());
        }
    }
}

#[test]
fn every_word_of_an_object_can_hold_an_extreme_value() {
    for file in [LINKING, GENERIC_V6] {
        for offset in (0..file.len() - 7).step_by(4) {
            for value in [0, 1, 0x7fff_ffff, u32::MAX] {
                read(&patched(file, offset, &value.to_le_bytes()));
            }
            for value in [1 << 63, u64::MAX - 7, u64::MAX] {
                read(&patched(file, offset, &value.to_le_bytes()));
            }
        }
    }
}

/// A host object file with a bundle in HIP's section, and a code object among its data.
fn host_file() -> Vec<u8> {
    let path = format!("{}/embedding-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let part = |section, file| format!(".section {section}\n.incbin \"tests/objects/{file}\"\n");
    let source = part(".hip_fatbin", "zstd.bundle") + &part(".rodata", "linking.hsaco");
    std::fs::write(format!("{path}.s"), source).unwrap();
    let mut cc = std::process::Command::new("cc");
    assert!(cc.args(["-c", &format!("{path}.s"), "-o", &path]).status().unwrap().success());
    std::fs::read(path).unwrap()
}

#[test]
fn every_word_of_a_host_file_can_hold_an_extreme_value() {
    let file = host_file();
    let found: Vec<_> = EmbeddedCode::find(&file).unwrap().map(|(_, it)| it.unwrap()).collect();
    assert!(matches!(found[..], [Embedded::Bundle(_), Embedded::CodeObject(LINKING)]), "{found:?}");
    for offset in (0..file.len() - 7).step_by(4) {
        for value in [0, 1, u64::MAX - 7] {
            let file = patched(&file, offset, &value.to_le_bytes());
            let Ok(code) = EmbeddedCode::find(&file).map_err(assert_printable) else { continue };
            let starts: Vec<usize> = code.map(|(start, _)| start).take(100).collect();
            assert!(starts.is_sorted_by(|one, next| one < next), "{offset}: {starts:?}");
        }
    }
}

fn mutated(files: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let changes = prop::collection::vec((any::<Index>(), any::<u8>()), 1..6);
    (select(files), changes).prop_map(|(mut file, changes)| {
        changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut file) = byte);
        file
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn changed_objects_load_or_are_refused(file in mutated(OBJECTS.map(Vec::from).into())) {
        read(&file);
    }

    #[test]
    fn changed_bundles_load_or_are_refused(file in mutated(bundles())) {
        read(&file);
    }
}
