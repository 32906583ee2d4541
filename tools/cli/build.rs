//! Builds the shared libraries to go inside the command, since `cargo install` copies nothing else.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rustc-check-cfg=cfg(embedded_libraries)");
    println!("cargo::rerun-if-env-changed=HSA_EMBED_LIBRARIES");
    if env::var_os("HSA_EMBED_LIBRARIES").is_some_and(|value| value == "0") {
        return;
    }
    for sources in ["Cargo.lock", "kfd-sys", "loader", "runtime", "tools/redirect", "tools/vgpu"] {
        println!("cargo::rerun-if-changed=../../{sources}");
    }

    let variable = |name| env::var(name).expect("cargo sets it");
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    // The outer build has locked its own folder.
    let folder = PathBuf::from(variable("OUT_DIR"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--locked", "--package=hsa-capi", "--package=hsa-vgpu-shim"])
        .arg("--package=hsa-redirect")
        .args((profile == "release").then_some("--release"))
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        .status();
    assert!(status.expect("cargo runs").success(), "the libraries did not build");

    let built = folder.join(target).join(profile);
    let mut hasher = DefaultHasher::new();
    for library in ["libhsa_runtime64.so", "libhsa_vgpu_shim.so", "libhsa_redirect.so"] {
        hasher.write(&fs::read(built.join(library)).expect("cargo has built it"));
    }
    println!("cargo::rustc-cfg=embedded_libraries");
    println!("cargo::rustc-env=HSA_BUILT_LIBRARIES={}", built.display());
    println!("cargo::rustc-env=HSA_LIBRARIES_HASH={:016x}", hasher.finish());
}
