//! `hsa inspect`, on the loader's samples and on host files made from them. Expected values are from
//! the samples' sources and from `llvm-readelf`.

mod common;
#[path = "common/files.rs"]
mod files;

use std::fs;

use common::{Outcome, hsa};
use files::{DAILY, Folder, sample};
use serde_json::json;

const SPIRV: &[u8] = b"\x03\x02\x23\x07\0\0\x01\0";

fn inspect(file: &str, arguments: &[&str]) -> Outcome {
    hsa(&[], &[&["inspect", file], arguments].concat())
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
    hsa(&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")], &arguments).expect(
        0,
        &["really gfx1100, so run `unset HSA_OVERRIDE_GFX_VERSION`, or exempt this GPU"],
    );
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
    let bundles =
        [sample("plain.bundle"), folder.renamed(&sample("plain.bundle"), "gfx1100", "gfx1102")];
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
        (sample("sample.cl"), "it is text; source code must be compiled"),
        (folder.write("wheel", b"PK\x03\x04\x14\0\0\0"), "it is a zip file; unpack it"),
        (folder.write("packed", b"\x1f\x8b\x08\0\0"), "it is a gz file"),
        (folder.write("picture", b"\x89PNG\r\n\x1a\n"), "of the type image/png"),
        (folder.write("script", "#!/bin/sh"), "it is a script"),
        (folder.write("cuda", b"\x50\xed\x55\xba\x01"), "a CUDA fat binary"),
        (folder.write("spirv", SPIRV), "it is SPIR-V"),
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
    let file = folder.renamed(&sample("sample-v5.hsaco"), "scale", "_Z1fi");
    inspect(&file, &["--kernel=f(int)"]).expect(0, &["f(int) symbol _Z1fi"]);

    let file = folder.renamed(&sample("sample-v5.hsaco"), "scale", "\x1b\n\u{9b}\x7f");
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

fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = [b"__CLANG_OFFLOAD_BUNDLE__", &entries.len().to_le_bytes()[..]].concat();
    let mut offset = file.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, bytes) in entries {
        file.extend([offset, bytes.len(), id.len()].map(usize::to_le_bytes).as_flattened());
        file.extend(id.bytes());
        offset += bytes.len();
    }
    entries.iter().for_each(|(_, bytes)| file.extend(*bytes));
    file
}

#[test]
fn code_that_the_loader_does_not_read_is_no_damage() {
    let (folder, sound) = (Folder::new(), fs::read(DAILY).unwrap());
    let mut newer = sound.clone();
    // gfx1250's number, in the header's flags.
    newer[48] = 0x49;
    let known = ("hipv4-amdgcn-amd-amdhsa--gfx1100", &sound[..]);
    let spirv = ("hip-spirv64-amd-amdhsa--amdgcnspirv", SPIRV);
    for (entry, reason) in [
        (("hipv4-amdgcn-amd-amdhsa--gfx1250", &newer[..]), "gfx1250 is of a family after RDNA 4"),
        (("hipv4-amdgcn-amd-amdhsa--gfx1900", b"?"), "gfx1900: it names no known AMD GPU"),
        (("hip-amdgcn-amd-amdhsa--gfx906", b"BC\xc0\xde"), "it is LLVM bitcode"),
        (spirv, "it is SPIR-V"),
    ] {
        let file = folder.write("both", bundle(&[known, entry]));
        inspect(&file, &["--emulate"]).expect(0, &["Skipped 1 piece", reason, "Loads on GPU 0"]);
        inspect(&folder.write("alone", bundle(&[entry])), &["--target=gfx906"]).expect(3, &[]);
    }
    inspect(&folder.write("alone", bundle(&[spirv])), &["--emulate"])
        .expect(0, &["a HIP that can"]);
    let mislabelled = folder.write("wrong", bundle(&[(known.0, &newer)]));
    inspect(&mislabelled, &["--emulate"]).expect(1, &[]);

    let newer = folder.write("newer", newer);
    let openmp = |files: &[String]| folder.host("-shared", ".llvm.offloading", files);
    inspect(&openmp(&[newer.clone(), DAILY.into()]), &["--target=gfx1100"]).expect(0, &["Skipped"]);
    inspect(&openmp(&[newer]), &["--target=gfx1100"]).expect(3, &["no code for a known AMD GPU"]);
}

#[test]
fn metadata_that_the_loader_accepts_is_no_damage() {
    let folder = Folder::new();
    let file = folder.renamed(&sample("sample-v5.hsaco"), "read_only", "read_oops");
    let texts = ["metadata is damaged", "print arguments 1", "Loads on gfx1100."];
    inspect(&file, &["--target=gfx1100"]).expect(0, &texts);
}

#[test]
fn a_rust_program_is_judged_by_its_own_kernels() {
    let folder = Folder::new();
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime/core/kernels/gfx10-3.hsaco");
    let magic =
        folder.write("magic", "__CLANG_OFFLOAD_BUNDLE__ and CCOB are constants of the loader");
    let program = |files: &[String]| {
        folder.host("-shared", ".rodata", &[&[magic.clone(), own.into()], files].concat())
    };
    for code in ["sample-v5.hsaco", "plain.bundle", "zstd.bundle"].map(sample) {
        let program = program(&[code, magic.clone()]);
        inspect(&program, &["--target=gfx1030"]).expect(3, &["Skipped 1 piece: the runtime's own"]);
        inspect(&program, &["--target=gfx1100"]).expect(0, &["gfx1100 1 "]);
    }
    inspect(&program(&[]), &[]).expect(1, &["its only GPU code is the runtime's own"]);
    inspect(own, &["--target=gfx1030"]).expect(0, &["Loads on gfx1030."]);
}

#[test]
fn many_kernels_are_summed_up_unless_they_are_asked_for() {
    let folder = Folder::new();
    let library = folder.host("-shared", ".rodata", &vec![DAILY.to_owned(); 30]);
    let described = |flags: &[&str]| {
        let outcome = inspect(&library, &[&["--emulate"], flags].concat());
        outcome.expect(0, &["gfx1100 30 ", "Loads on GPU 0"]);
        (outcome.stdout.matches("wave size").count(), outcome.stdout.contains("add --all"))
    };
    assert_eq!(described(&[]), (0, true));
    assert_eq!(described(&["--summary"]), (0, false));
    assert_eq!(described(&["--all"]), (120, false));
    assert_eq!(described(&["--kernel=r"]), (90, false));
    assert_eq!(inspect(&library, &["--json"]).json()["objects"].as_array().unwrap().len(), 30);
    let report = inspect(&library, &["--json", "--summary"]).json();
    assert_eq!((&report["objects"], &report["targets"][0]["kernels"]), (&json!([]), &json!(120)));
}

#[test]
fn the_chosen_objects_are_extracted() {
    let folder = Folder::new();
    let files = [sample("zstd.bundle"), DAILY.to_owned()];
    let library = folder.host("-shared", ".rodata", &files);
    let out = folder.0.path().join("new/folder");
    let extract = format!("--extract={}", out.display());
    inspect(&library, &[&extract, "--kernel=forever"]).expect(0, &["host-gfx1100-2.hsaco."]);
    assert_eq!(fs::read(out.join("host-gfx1100-2.hsaco")).unwrap(), fs::read(DAILY).unwrap());
    assert_eq!(fs::read_dir(&out).unwrap().count(), 1);

    let report = inspect(&library, &[&extract, "--target=gfx906:xnack-", "--json"]).json();
    let file = out.join("host-gfx906_xnack--1.hsaco");
    assert_eq!(report["extracted"], json!([file]));
    inspect(file.to_str().unwrap(), &["--target=gfx906:xnack-"]).expect(0, &["Loads"]);
    inspect(&library, &["--extract", &library]).expect(1, &["cannot write"]);
}

/// The lines are those of `llvm-objdump`.
#[test]
fn kernels_and_functions_are_disassembled() {
    let outcome = inspect(DAILY, &["--disassemble", "--kernel=forever"]);
    outcome.expect(0, &[
        "1e0c: bf89fc07 s_waitcnt lgkmcnt(0) 1e10: dc526000 01000000 global_load_b32 v1, v0, s[0:1]",
        "s_cbranch_vccnz 65530 ; to 1e0c 1e24: bfb00000 s_endpgm Target"]);
    assert_eq!(outcome.stdout.matches("s_endpgm").count(), 1);
    inspect(DAILY, &["--disassemble"])
        .expect(0, &["twice, a function 1f48: bf890000 s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"]);
    inspect(&sample("generic-v6.hsaco"), &["--disassemble"]).expect(0, &["s_endpgm"]);
}

#[test]
fn advice_leaves_other_chips_alone() {
    let advise = |gpus: &str, variables: &[(&str, &str)], advice: &str| {
        hsa(variables, &["inspect", DAILY, &format!("--emulate={gpus}")]).expect(0, &[advice]);
    };
    advise("gfx1101,gfx1101", &[], "set HSA_OVERRIDE_GFX_VERSION=11.0.0");
    advise("gfx906,gfx1101", &[], "set HSA_OVERRIDE_GFX_VERSION_2=11.0.0");
    let own = [("HSA_OVERRIDE_GFX_VERSION_1", "11.0.2")];
    advise("gfx1101", &own, "set HSA_OVERRIDE_GFX_VERSION_1=11.0.0");
    advise("gfx1100", &own, "run `unset HSA_OVERRIDE_GFX_VERSION_1`");
}
