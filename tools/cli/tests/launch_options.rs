//! `hsa launch`: the kinds of file, name and argument that it takes, and its flags.

#[allow(dead_code)]
mod common;
#[path = "common/files.rs"]
mod files;

use std::fs;

use common::{Outcome, hsa};
use files::{DAILY, Folder, sample};

/// Runs one work-item. An `@` stands for the folder.
fn launch(folder: &Folder, gpus: &str, file: &str, words: &[&str]) -> Outcome {
    let place = format!("{}/", folder.0.path().display());
    let words: Vec<String> = words.iter().map(|word| word.replace('@', &place)).collect();
    let start = ["launch", &format!("--emulate={gpus}"), "--grid=1", "--group=1", file];
    hsa(&[], &start.into_iter().chain(words.iter().map(String::as_str)).collect::<Vec<_>>())
}

fn read(folder: &Folder, name: &str) -> Vec<u8> {
    fs::read(folder.0.path().join(name)).unwrap()
}

#[test]
fn small_values_and_null_arrive_with_or_without_metadata() {
    let folder = Folder::new();
    let bare = folder.renamed(DAILY, "AMDGPU\0", "ABSENT\0");
    let words = ["small", "i8:-3", "out:@z:20", "u16:65535", "f16:0.5", "bf16:-256", "null"];
    for file in [DAILY, &bare] {
        let outcome = launch(&folder, "gfx1100", file, &words);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
        let expected = [-3.0, 65535.0, 0.5, -256.0, 1.0].map(f32::to_le_bytes);
        assert_eq!(read(&folder, "z"), expected.as_flattened());
    }
    let run = |file, words| launch(&folder, "gfx1100", file, words);
    run(&bare, &words[..3]).expect(0, &["take 16 bytes, and the kernel takes 32"]);
    run(&bare, &["forever", "null", "u8:1"]).expect(1, &["take 9 bytes", "takes 8"]);
    run(DAILY, &["forever", "null"]).expect(1, &["fault"]);
    run(DAILY, &["small", "null", "null", "null", "null", "null", "null"])
        .expect(1, &["argument 1"]);
}

#[test]
fn a_kernel_is_found_in_a_program_by_its_name_in_the_source() {
    let folder = Folder::new();
    let files = [sample("zstd.bundle"), sample("sample-v4.hsaco"), DAILY.to_owned()];
    let program = folder.host("-shared", ".rodata", &files);
    folder.write("n", 21_i32.to_le_bytes());
    let run = |words| launch(&folder, "gfx1100", &program, words);
    run(&["grow(int AS1*)", "inout:@n"]).expect(0, &[]);
    assert_eq!(read(&folder, "n"), 42_i32.to_le_bytes());
    run(&["grow", "inout:@n"]).expect(1, &["2 kernels fit"]);
    run(&["shrink"]).expect(1, &[r#"no kernel "shrink" for gfx1100"#]);
    launch(&folder, "gfx1100", DAILY, &["Grow"]).expect(1, &[r#""grow(int AS1*)""#]);
    launch(&folder, "gfx906,gfx1101", &program, &["small", "--gpu=1"])
        .expect(1, &["set HSA_OVERRIDE_GFX_VERSION_2=11.0.0"]);

    let twice = folder.host("-shared", ".rodata", &[DAILY.to_owned(), DAILY.to_owned()]);
    launch(&folder, "gfx1100", &twice, &["forever", "in:@n"]).expect(0, &["2 code objects define"]);
}

#[test]
fn a_write_to_an_input_is_reported_and_not_kept() {
    let folder = Folder::new();
    folder.write("n", 21_i32.to_le_bytes());
    launch(&folder, "gfx1100", DAILY, &["grow(int AS1*)", "in:@n"])
        .expect(0, &["warning: the kernel wrote to argument 1", "use inout:"]);
    assert_eq!(read(&folder, "n"), 21_i32.to_le_bytes());
}

#[test]
fn the_chosen_gpu_runs_and_times_the_kernel() {
    let folder = Folder::new();
    folder.write("set", [1; 4]);
    let run =
        |gpu| launch(&folder, "gfx906,gfx1100", DAILY, &["forever", "in:@set", "--time", gpu]);
    let outcome = run("--gpu=1");
    let time = outcome
        .stderr
        .strip_prefix("hsa: the kernel took ")
        .and_then(|it| it.strip_suffix(" us\n"));
    assert!(time.is_some_and(|time| time.parse::<f64>().is_ok()), "{outcome:?}");
    run("--gpu=0").expect(1, &["the GPU is gfx906"]);
    run("--gpu=2").expect(1, &["there is no GPU 2"]);
}

#[test]
fn an_endless_kernel_is_given_up_and_writes_no_file() {
    let folder = Folder::new();
    launch(&folder, "gfx1100", DAILY, &["forever", "out:@flag:4", "--timeout=50ms"])
        .expect(124, &["did not end within 50ms"]);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 0);
    folder.write("set", [1; 4]);
    launch(&folder, "gfx1100", DAILY, &["forever", "in:@set", "--timeout=1h"]).expect(0, &[]);
}
