//! The variables that bring tools and traces into a process. They are read outside a runtime's
//! configuration, since a set-user-ID program must not load or write what its user names.

use std::os::unix::ffi::OsStringExt;

use hsa_core::machine::config::{complaint, switch};
use hsa_core::report::say;

pub fn variable(name: &str) -> Option<Vec<u8>> {
    // SAFETY: it has no preconditions.
    let is_privileged = || unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_privileged()).map(OsStringExt::into_vec)
}

/// Reads a switch that is off by default.
pub fn is_on(name: &str) -> bool {
    is_on_or(name, false)
}

pub fn is_on_or(name: &str, default: bool) -> bool {
    let value = variable(name).unwrap_or_default();
    let value = String::from_utf8_lossy(&value);
    let complain = |expected| {
        say(complaint(name, &value, expected));
        default
    };
    if value.trim().is_empty() { default } else { switch(value.trim()).unwrap_or_else(complain) }
}
