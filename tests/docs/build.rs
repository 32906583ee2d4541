//! Turns each Rust block of the pages into a function.

use std::{env, fs};

const PAGES: [&str; 7] = [
    "README.md",
    "docs/guide/multi-gpu.md",
    "docs/guide/rust.md",
    "docs/guide/rust-scheduling.md",
    "docs/guide/sharing.md",
    "docs/guide/finding-bugs.md",
    "docs/guide/testing-without-a-gpu.md",
];

fn main() {
    let mut blocks = String::new();
    for page in PAGES {
        println!("cargo::rerun-if-changed=../../{page}");
        let text = fs::read_to_string(format!("../../{page}")).expect("the page is text");
        for (rest, number) in text.split("\n```rust\n").skip(1).zip(1..) {
            let (code, _) = rest.split_once("\n```").expect("the block ends");
            let end = if code.contains("fn main()") { "Ok(main()?)" } else { "Ok(())" };
            blocks += &format!("(\"{page}, block {number}\", || {{\n{code}\n{end}\n}}),\n");
        }
    }
    let output = env::var("OUT_DIR").expect("cargo sets it") + "/blocks.rs";
    fs::write(output, format!("&[{blocks}]")).expect("it is writable");
}
