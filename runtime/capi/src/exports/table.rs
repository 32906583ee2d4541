//! Generates `docs/reference/symbols.md` from what `exports!` has declared.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::boundary::SYMBOLS;

const INTRODUCTION: &str = "\
# Exported symbols

Every symbol of [the drop-in](drop-in.md), each at version `ROCR_1`, and the clients that import it.
A client may import a function and call it only for a feature that the runtime reports. The list
includes [clients that were only read](drop-in.md#releases-of-rocm).
`UPDATE_DOCS=1 cargo test -p hsa-capi --lib` writes this page.
";

const STATES: [(&str, &str); 5] = [
    ("implemented", "Does what the header says"),
    (
        "no effect",
        "A hint that changes nothing here. Checks its arguments and succeeds. \
         `hsa_amd_coherency_get_type` gives back the type that was set",
    ),
    (
        "always refused",
        "Checks its arguments, then fails as ROCr does where the feature is absent. No memory moves \
         between pools",
    ),
    (
        "not in Linux",
        "Needs an ioctl that the mainline kernel lacks. Checks its arguments, then says so and \
         fails as ROCr does on such a kernel. No sampling session can exist, so the calls that take \
         one return `HSA_STATUS_ERROR_INVALID_ARGUMENT`. A persisting cache of 0 bytes is granted",
    ),
    (
        "no finalizer",
        "Returns `HSA_STATUS_ERROR_NOT_INITIALIZED`, as ROCr does without a finalizer",
    ),
];

#[test]
fn the_page_of_symbols_is_current() -> std::fmt::Result {
    let states: BTreeMap<_, _> = SYMBOLS.iter().copied().collect();
    let mut page = format!("{INTRODUCTION}\n| State | Symbols | Meaning |\n| --- | --- | --- |\n");
    for (state, meaning) in STATES {
        let count = states.values().filter(|&&other| other == state).count();
        writeln!(page, "| {state} | {count} | {meaning} |")?;
    }
    writeln!(page, "\n| Symbol | State | Clients |\n| --- | --- | --- |")?;
    for line in include_str!("../../symbols.txt").lines().filter(|line| !line.starts_with('#')) {
        let (symbol, clients) = line.split_once(' ').unwrap_or((line, ""));
        writeln!(page, "| `{symbol}` | {} | {} |", states[symbol], clients.replace(' ', ", "))?;
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/symbols.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_DOCS=1");
    Ok(())
}
