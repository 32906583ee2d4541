//! Reads the rule for make in which clang lists the files that it read.

use std::ffi::OsString;
use std::mem;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub(crate) fn parse(rule: &[u8]) -> Vec<PathBuf> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    let mut bytes = rule.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, bytes.peek()) {
            (b'\\', Some(b' ' | b'#')) | (b'$', Some(b'$')) => word.extend(bytes.next()),
            (b' ' | b'\n', _) | (b'\\', Some(b'\n')) => words.push(mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    // The first word is the rule's target.
    let files = words.into_iter().filter(|word| !word.is_empty()).skip(1);
    files.map(|word| OsString::from_vec(word).into()).collect()
}

#[test]
fn escapes_and_continued_lines_are_undone() {
    let files = parse(b"out: my\\ kernels/a.hip \\\n  c:d.h \\#1.h $$x.h\n");
    assert_eq!(files, ["my kernels/a.hip", "c:d.h", "#1.h", "$x.h"].map(PathBuf::from));
}
