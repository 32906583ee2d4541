//! The input is an offload bundle, plain or compressed.

#![no_main]

use hsa_fuzz::promises::assert_printable;
use hsa_loader::{Bundle, TargetId};

fn unbundle(file: &[u8]) {
    let bundle = match Bundle::parse(file) {
        Ok(bundle) => bundle,
        Err(error) => return assert_printable(error),
    };
    assert!(bundle.file_size() <= file.len());
    for gpu in ["gfx1100", "gfx906:sramecc+:xnack-"] {
        let gpu: TargetId = gpu.parse().unwrap();
        let suits = |target: Option<TargetId>| target.is_some_and(|id| id.runs_on(gpu).is_ok());
        match bundle.best_entry(gpu) {
            Ok(entry) => assert!(suits(entry.target)),
            Err(error) => {
                assert!(!bundle.entries().any(|entry| suits(entry.target)));
                assert_printable(error);
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| unbundle(input));
