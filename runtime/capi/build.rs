//! Links the library as clients expect ROCr's: its SONAME, and every symbol at `ROCR_1`.

use std::env;
use std::process::Command;

/// Has their calls go to the wrappers in `src/boundary/cancellation.rs`.
macro_rules! cancellation_points {
    ($($name:ident)*) => {
        const WRAP_CANCELLATION_POINTS: &str = concat!("-Wl", $(",--wrap=", stringify!($name)),*);
    };
}
include!("src/boundary/cancellation_points.rs");

fn main() {
    let variable = |name| env::var(name).expect("cargo sets it");
    let sysroot = Command::new(variable("RUSTC")).args(["--print", "sysroot"]).output();
    let sysroot = String::from_utf8(sysroot.expect("rustc runs").stdout).expect("a UTF-8 path");
    for argument in [
        // GNU ld and gold refuse a named version beside rustc's own export list. Rust ships lld.
        "-fuse-ld=lld",
        &format!("-B{}/lib/rustlib/{}/bin/gcc-ld", sysroot.trim_end(), variable("HOST")),
        "-Xlinker",
        &format!("--version-script={}/versions.map", variable("CARGO_MANIFEST_DIR")),
        "-Xlinker",
        &format!("--script={}/later_code.ld", variable("CARGO_MANIFEST_DIR")),
        // The bounds of the list of functions are no exports.
        "-Wl,-z,start-stop-visibility=hidden",
        "-Wl,-soname,libhsa-runtime64.so.1",
        // The driver gives a process its GPUs once, so this state must survive `dlclose` (P2).
        "-Wl,-z,nodelete",
        // A new thread would take the dynamic loader's lock to register its destructors, and an
        // OpenMP library under `dlopen` holds that lock while it waits for our threads. Renamed,
        // the weak import stays null, and `std` keeps a list of its own.
        "-Wl,--wrap=__cxa_thread_atexit_impl",
        WRAP_CANCELLATION_POINTS,
    ] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    println!("cargo::rerun-if-changed=versions.map");
    println!("cargo::rerun-if-changed=later_code.ld");
}
