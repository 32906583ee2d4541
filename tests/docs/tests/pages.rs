//! The pages' code, as it stands. It asks for a real GPU, so the software one is preloaded.

use std::env;
use std::error::Error;
use std::process::Command;

type Block = (&'static str, fn() -> Result<(), Box<dyn Error>>);

// A function that a block defines and never calls would be left untested.
#[deny(dead_code)]
#[allow(clippy::undocumented_unsafe_blocks, reason = "the pages' prose gives the reasons")]
#[allow(clippy::needless_question_mark, reason = "a block's `main` may return any error")]
const BLOCKS: &[Block] = include!(concat!(env!("OUT_DIR"), "/blocks.rs"));

/// Set in a child process, to the name of the block that it is to run.
const CHOICE: &str = "CHOSEN_BLOCK";

#[test]
fn each_rust_block_runs() {
    if let Ok(chosen) = env::var(CHOICE) {
        let (_, block) = BLOCKS.iter().find(|(name, _)| *name == chosen).unwrap();
        return block().unwrap();
    }
    assert_ne!(BLOCKS.len(), 0);
    let test = env::current_exe().unwrap();
    for (name, _) in BLOCKS {
        let output = Command::new(&test)
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
            .env_clear()
            .envs([(CHOICE, *name), ("LD_PRELOAD", "libhsa_vgpu_shim.so")])
            .env("HSA_VGPU", "gfx1100,gfx1100")
            .env("LD_LIBRARY_PATH", test.parent().unwrap())
            .output()
            .unwrap();
        let [printed, errors] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success() && errors.is_empty(), "{name}:\n{printed}{errors}");
    }
}
