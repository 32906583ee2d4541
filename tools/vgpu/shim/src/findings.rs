//! The checker's link to the outside: notices from the runtime come in, and findings go to `hsa check`.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};

use hsa_vgpu::{Finding, Machine, SoftwareGpu};
use kfd_sys::{Driver, Notice};
use serde_json::{Value, json};

use crate::instance;

/// As [`Notice::FUNCTION`] describes it.
///
/// # Safety
///
/// For a code object, `file` has `bytes` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_debug_notice(kind: u32, address: u64, bytes: u64, file: *const u8) {
    let notice = match kind {
        0 => Notice::Allocated { address, bytes },
        1 => Notice::Freed { address },
        2 => {
            // SAFETY: the caller has the file for the length of the call.
            let file = unsafe { std::slice::from_raw_parts(file, bytes as usize) };
            Notice::Loaded { address, file }
        }
        3 => Notice::Managed { address, bytes },
        _ => return,
    };
    instance::running().inspect(|gpu| gpu.notify(notice));
}

/// Has each finding appended to the file that the environment names, if any, as a line of JSON.
pub fn record(gpu: &SoftwareGpu) {
    let Some(path) = env::var_os(Machine::FINDINGS_VARIABLE) else { return };
    gpu.on_finding(move |finding| append(&path, &to_json(finding)));
}

/// Appends a bare number to that file, so that a program which has run no kernel does not seem to have passed.
pub fn record_dispatches(gpu: &SoftwareGpu) {
    if let Some(path) = env::var_os(Machine::FINDINGS_VARIABLE) {
        append(&path, &gpu.counters().dispatches.into());
    }
}

/// At once and in one write, so that a crash loses nothing and processes can share the file.
fn append(path: &OsStr, record: &Value) {
    let file = File::options().append(true).create(true).open(path);
    if let Err(error) = file.and_then(|mut it| it.write_all(format!("{record}\n").as_bytes())) {
        _ = writeln!(io::stderr(), "hsa: cannot write a finding to {path:?}: {error}");
    }
}

fn to_json(finding: &Finding) -> Value {
    let sides = finding.sides.iter().map(|side| {
        json!({
            "action": side.action,
            "kernel": side.kernel,
            "group": side.group,
            "item": side.item,
            "address": side.address,
            "instruction": side.instruction,
            "file": side.source.as_ref().map(|it| &it.file),
            "line": side.source.as_ref().map(|it| it.line),
        })
    });
    let allocation = finding.allocation.as_ref();
    json!({
        "kind": finding.kind.to_string(),
        "message": finding.message,
        "allocation": allocation.map(|it| json!({"address": it.start, "bytes": it.end - it.start})),
        "sides": sides.collect::<Vec<_>>(),
    })
}
