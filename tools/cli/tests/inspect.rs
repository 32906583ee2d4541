//! `hsa inspect`, on the loader's samples and on host files made from them. Expected values are from
//! the samples' sources and from `llvm-readelf`.

mod common;

use std::fs;
use std::process::Command;

use common::{Outcome, hsa};
use serde_json::json;
use tempfile::TempDir;

fn sample(name: &str) -> String {
    format!("{}/../../loader/tests/objects/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn inspect(file: &str, arguments: &[&str]) -> Outcome {
    hsa(&[], &[&["inspect", file], arguments].concat())
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        fs::write(self.0.path().join(name), bytes).unwrap();
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Builds a host file with these files in a section, as a compiler would embed them.
    fn host(&self, flag: &str, section: &str, files: &[String]) -> String {
        let parts: String =
            files.iter().map(|it| format!(".balign 4096\n.incbin \"{it}\"\n")).collect();
        let source =
            format!(".section .note.GNU-stack\n.section {section},\"a\"\n{parts}.byte 0\n");
        let (source, output) = (self.write("host.s", source), self.write("host", ""));
        assert!(
            Command::new("cc").args([flag, &source, "-o", &output]).status().unwrap().success()
        );
        output
    }

    /// A copy of a sample in which one name is replaced by another as long.
    fn renamed(&self, file: &str, old: &str, new: &str) -> String {
        let mut bytes = fs::read(sample(file)).unwrap();
        for start in memchr::memmem::find_iter(&bytes.clone(), old) {
            bytes[start..][..old.len()].copy_from_slice(new.as_bytes());
        }
        self.write("renamed", bytes)
    }
}

#[test]
fn a_kernel_is_described_in_full() {
    let outcome = inspect(&sample("sample-v4.hsaco"), &["--kernel", "scale", "--emulate=gfx906"]);
    outcome.expect(
        0,
        &[
            "gfx906:sramecc+:xnack-: code object v4",
            "scale arguments 7, and ",
            "at 8: 8-byte global_buffer, read-only (float* in)",
            "spills none LDS 512 bytes scratch 0 bytes per work-item wave size 64",
            "work-group exactly 64 x 2 x 1 host calls no",
            "occupancy 8 of 10 waves per SIMD, limited by the work-group size",
            "Loads on GPU 0 (gfx906:sramecc+:xnack-).",
        ],
    );
    assert!(!outcome.stdout.contains("draw"));
}

#[test]
fn json_has_the_objects_and_then_the_summary() {
    let report = inspect(&sample("sample-v5.hsaco"), &["--json", "--target=gfx1100"]).json();
    let kernels = report["objects"][0]["kernels"].as_array().unwrap();
    let names: Vec<_> = kernels.iter().map(|kernel| &kernel["name"]).collect();
    assert_eq!(json!(names), json!(["scale", "print", "draw"]));
    assert_eq!(kernels[0]["wave_size"], 32);
    assert_eq!(
        kernels[0]["arguments"][2],
        json!({
            "offset": 16, "size_bytes": 4, "kind": "by_value",
            "name": "factor", "type": "float", "read_only": false,
        })
    );
    assert_eq!(report["targets"], json!([{"target": "gfx1100", "objects": 1, "kernels": 3}]));
    let verdict = json!({"gpu": null, "target": "gfx1100", "loads": true, "reason": null});
    assert_eq!(report["verdicts"], json!([verdict]));
}

#[test]
fn a_verdict_says_why_not_and_what_would_work() {
    let v5 = sample("sample-v5.hsaco");
    inspect(&v5, &["--target", "GFX1101"]).expect(
        3,
        &[
            "Does not load on gfx1101: its code is for gfx1100 and the GPU is gfx1101",
            "HSA_OVERRIDE_GFX_VERSION=11.0.0, which is likely to be safe",
        ],
    );
    inspect(&v5, &["--target", "gfx1103"]).expect(3, &["no value of HSA_OVERRIDE_GFX_VERSION"]);
    assert_eq!(inspect(&v5, &["--target=gfx906", "--json"]).json()["objects"], json!([]));
    inspect(&sample("generic-v6.hsaco"), &["--target=gfx1151"]).expect(0, &["Loads on gfx1151."]);
    inspect(&sample("sample-v4.hsaco"), &["--target=gfx906"]).expect(
        0,
        &["Loads on gfx906:sramecc+:xnack-.", "Does not load on gfx906:sramecc-:xnack-"],
    );
    inspect(&sample("zstd.bundle"), &["--target=gfx906"]).expect(0, &["Loads on gfx906."]);
    inspect(&sample("linking.hsaco"), &["--target=gfx1100"]).expect(
        3,
        &[
            "undefined symbol: external",
            "undefined symbol: optional (weak",
            r#"needs the symbol "external""#,
        ],
    );
}

#[test]
fn the_machines_verdict_follows_its_override() {
    let arguments = ["inspect", &sample("plain.bundle"), "--emulate=gfx1030,gfx1100"];
    hsa(&[], &arguments).expect(0, &["Does not load on GPU 0 (gfx1030)", "Loads on GPU 1"]);
    hsa(&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")], &arguments)
        .expect(0, &["the GPU is really gfx1100, so unset HSA_OVERRIDE_GFX_VERSION"]);
}

#[test]
fn a_hip_library_or_archive_has_a_bundle_for_each_source_file() {
    let folder = Folder::new();
    let bundles = ["plain.bundle", "zstd.bundle", "plain.bundle"].map(sample);
    let rows = ["gfx906:xnack- 3 -", "gfx1100 3 3", "Loads on gfx1100."];
    inspect(&folder.host("-shared", ".hip_fatbin", &bundles), &["--target=gfx1100"])
        .expect(0, &rows);

    let object = fs::read(folder.host("-c", ".hip_fatbin", &bundles)).unwrap();
    let header = format!("!<arch>\n{:<48}{:<10}`\n", "host.o/", object.len());
    let archive = folder.write("host.a", [header.as_bytes(), &object].concat());
    inspect(&archive, &["--target=gfx1100"]).expect(0, &rows);
}

#[test]
fn hip_needs_every_bundle_and_openmp_any_one_object() {
    let folder = Folder::new();
    let bundles = [sample("plain.bundle"), folder.renamed("plain.bundle", "gfx1100", "gfx1102")];
    let library = folder.host("-shared", ".hip_fatbin", &bundles);
    inspect(&library, &["--target=gfx1100"]).expect(3, &["gfx1102 and the GPU is gfx1100"]);

    let objects = ["sample-v4.hsaco", "sample-v5.hsaco"].map(sample);
    let library = folder.host("-shared", ".llvm.offloading", &objects);
    inspect(&library, &["--target=gfx1100"]).expect(0, &["gfx1100 1 3", "Loads on gfx1100."]);
    inspect(&library, &["--target=gfx1030"])
        .expect(3, &["for gfx906:sramecc+:xnack-, gfx1100 and"]);
}

#[test]
fn damage_is_reported_beside_what_can_be_read() {
    let folder = Folder::new();
    let cut = folder.write("cut", &fs::read(sample("plain.bundle")).unwrap()[..300]);
    let library = folder.host("-shared", ".hip_fatbin", &[sample("plain.bundle"), cut]);
    inspect(&library, &["--target=gfx1100"]).expect(1, &["gfx1100 1 1", "1 piece cannot be read"]);
    assert_eq!(inspect(&library, &["--json"]).json()["errors"].as_array().unwrap().len(), 1);
}

#[test]
fn each_wrong_input_is_named() {
    let folder = Folder::new();
    for (file, cause) in [
        ("/no/such/file".into(), "No such file"),
        (folder.0.path().to_str().unwrap().into(), "not a plain file"),
        (folder.write("empty", ""), "it is empty"),
        (sample("sample.cl"), "not a loadable GPU code object"),
        (sample("unlinked.o"), "not a loadable GPU code object"),
        (folder.host("-shared", ".rodata", &[]), "no linked code for an AMD GPU"),
    ] {
        inspect(&file, &[]).expect(1, &["cannot inspect", cause]);
    }
    let file = sample("sample-v5.hsaco");
    inspect(&file, &["--kernel=absent"]).expect(1, &[r#"no kernel's name contains "absent""#]);
    inspect(&file, &["--target=gfx11-generic"]).expect(2, &["name a GPU, such as gfx1100"]);
    inspect(&file, &["--target=gfx999"]).expect(2, &["not a known processor"]);
}

#[test]
fn names_are_demangled_and_stay_text() {
    let folder = Folder::new();
    let file = folder.renamed("sample-v5.hsaco", "scale", "_Z1fi");
    inspect(&file, &["--kernel=f(int)"]).expect(0, &["f(int) symbol _Z1fi"]);

    let file = folder.renamed("sample-v5.hsaco", "scale", "\x1b\n\u{9b}\x7f");
    inspect(&file, &[]).expect(0, &[r"\u{1b}\n\u{9b}\u{7f} arguments 7"]);
    let outcome = inspect(&file, &["--json"]);
    assert_eq!(outcome.json()["objects"][0]["kernels"][0]["name"], "\x1b\n\u{9b}\x7f");
    assert!(!outcome.stdout.contains(['\x1b', '\u{9b}', '\x7f']));
}

#[test]
fn many_unreadable_parts_are_counted() {
    let id = b"hipv4-amdgcn-amd-amdhsa--gfx1100";
    let entry = [&[0; 16], &id.len().to_le_bytes()[..], id].concat();
    let empty =
        [b"__CLANG_OFFLOAD_BUNDLE__", &1000_u64.to_le_bytes()[..], &entry.repeat(1000)].concat();
    let folder = Folder::new();
    let file = folder.write("many", [fs::read(sample("plain.bundle")).unwrap(), empty].concat());
    let report = inspect(&file, &["--json"]).json();
    assert_eq!(report["errors"].as_array().unwrap().len(), 100);
    assert_eq!(report["unlisted_errors"], 900);
}
