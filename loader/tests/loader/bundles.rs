use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use hsa_loader::{Bundle, CodeObject, Error};

use crate::support::*;

/// `PLAIN_BUNDLE` in each header version, with zlib and with the zstd stream that clang wrote.
pub fn compressed_bundles() -> Vec<Vec<u8>> {
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::default());
    zlib.write_all(PLAIN_BUNDLE).unwrap();
    let streams = [zlib.finish().unwrap(), ZSTD_BUNDLE[24..].to_vec()];
    let hash = &ZSTD_BUNDLE[16..24];
    let size = PLAIN_BUNDLE.len().to_le_bytes();
    let mut bundles = Vec::new();
    for (method, stream) in (0..).zip(&streams) {
        let total = |header: usize| (header + stream.len()).to_le_bytes();
        for (version, sizes) in [
            (1, size[..4].to_vec()),
            (2, [&total(24)[..4], &size[..4]].concat()),
            (3, [total(32), size].concat()),
        ] {
            bundles.push([b"CCOB", &[version, 0, method, 0][..], &sizes, hash, stream].concat());
        }
    }
    bundles
}

pub fn bundle_of(ids: &[&str]) -> Vec<u8> {
    let mut file = [&PLAIN_BUNDLE[..24], &ids.len().to_le_bytes()].concat();
    for id in ids {
        file.extend([&[0; 16], &id.len().to_le_bytes()[..], id.as_bytes()].concat());
    }
    file
}

#[test]
fn every_form_gives_the_same_entries_and_its_own_size() {
    let plain = Bundle::parse(PLAIN_BUNDLE).unwrap();
    let targets: Vec<_> = plain.entries().map(|entry| entry.target).collect();
    let [on, off, navi] = ["gfx906:xnack+", "gfx906:xnack-", "gfx1100"].map(|id| Some(target(id)));
    assert_eq!(targets, [None, on, off, navi]);

    for file in compressed_bundles().into_iter().chain([PLAIN_BUNDLE.into(), ZSTD_BUNDLE.into()]) {
        let followed = [&file, PLAIN_BUNDLE].concat();
        let bundle = Bundle::parse(&followed).unwrap();
        assert!(bundle.entries().eq(plain.entries()));
        assert_eq!(bundle.file_size(), file.len());
        assert_eq!(bundle.is_compressed(), file != PLAIN_BUNDLE);
        let object = CodeObject::for_gpu(&file, target("gfx906:sramecc+:xnack-")).unwrap();
        assert_eq!(Some(object.target()), off);
        assert!(object.kernel("empty").is_some());
    }
}

#[test]
fn the_most_specific_entry_wins() {
    let mut ids = vec![
        "hipv4-amdgcn-amd-amdhsa--gfx9999",
        "hipv4-amdgcn-amd-amdhsa--gfx906:sramecc-:xnack-",
        "hipv4-amdgcn-amd-amdhsa--gfx9-generic",
        "hipv4-amdgcn-amd-amdhsa-unknown-gfx9-generic:xnack-",
        "hip-amdgcn-amd-amdhsa-gfx906",
        "openmp-amdgcn-amd-amdhsa--gfx906:xnack-",
        "hipv4-amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-",
    ];
    let gpu = target("gfx906:sramecc+:xnack-");
    while ids.len() > 2 {
        let file = bundle_of(&ids);
        assert_eq!(Some(Bundle::parse(&file).unwrap().best_entry(gpu).unwrap().id), ids.pop());
    }
    let message = CodeObject::for_gpu(&bundle_of(&ids), gpu).unwrap_err().to_string();
    assert!(message.contains("no code for gfx906:sramecc+:xnack-") && message.contains("gfx9999"));
}

#[test]
fn an_entry_is_judged_by_its_own_header() {
    let file = patched(PLAIN_BUNDLE, position(PLAIN_BUNDLE, b"gfx1100"), b"gfx1101");
    let result = CodeObject::for_gpu(&file, target("gfx1101"));
    assert!(matches!(result, Err(Error::Incompatible { .. })));
}

#[test]
fn false_sizes_are_refused_in_little_memory() {
    let bundles = compressed_bundles();
    for version_3 in [&bundles[2], &bundles[5]] {
        for (size, reason) in [
            (1u64 << 40, "over the limit"),
            (1 << 31, "over the limit"),
            (1 << 27, "states"),
            (100, "states"),
        ] {
            let file = patched(version_3, 16, &size.to_le_bytes());
            let (_, bytes) = allocations(|| {
                let message = Bundle::parse(&file).unwrap_err().to_string();
                assert!(message.contains(reason), "{message}");
            });
            assert!(bytes < 1 << 20, "{bytes}");
        }
    }
    assert!(Bundle::parse(&patched(PLAIN_BUNDLE, 24, &[0xff; 8])).is_err());
    for field in [4, 6] {
        let file = patched(ZSTD_BUNDLE, field, &[9]);
        assert!(matches!(Bundle::parse(&file), Err(Error::Unsupported(_))));
    }
}

#[test]
fn no_changed_bit_of_a_compressed_bundle_changes_its_code() {
    let plain = Bundle::parse(PLAIN_BUNDLE).unwrap();
    let mut caught_by_hash = 0;
    for at in (24..ZSTD_BUNDLE.len()).step_by(5) {
        match Bundle::parse(&patched(ZSTD_BUNDLE, at, &[ZSTD_BUNDLE[at] ^ 1 << (at % 8)])) {
            Ok(bundle) => assert!(bundle.entries().eq(plain.entries()), "byte {at}"),
            Err(error) => caught_by_hash += usize::from(error.to_string().contains("hash")),
        }
    }
    assert!(caught_by_hash > 0);
    for (file, hash) in compressed_bundles().iter().zip([12, 16, 24].repeat(2)) {
        let error = Bundle::parse(&patched(file, hash, &[!file[hash]])).unwrap_err();
        assert!(error.to_string().contains("do not match the hash"), "{error}");
    }
}
