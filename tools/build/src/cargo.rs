//! What a build script reads from cargo, and tells it.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use crate::error::printable;

/// A variable that is set and not empty. Cargo runs the script again when it changes.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn profile_has_debug_information() -> bool {
    env::var_os("DEBUG").is_some_and(|value| value != "false")
}

pub(crate) fn warn(text: &str) {
    for line in printable(text).lines() {
        println!("cargo::warning={line}");
    }
}

/// A path that a line cannot hold gets mangled into one that is missing, so cargo always reruns.
pub(crate) fn watch(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.to_string_lossy().replace('\n', "\\n"));
}
