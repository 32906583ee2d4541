//! Sample files, and host files made from them.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

pub const DAILY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/daily.hsaco");

pub fn sample(name: &str) -> String {
    format!("{}/../../loader/tests/objects/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        fs::write(self.0.path().join(name), bytes).unwrap();
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Builds a host file with these files in a section, as a compiler would embed them.
    pub fn host(&self, flag: &str, section: &str, files: &[String]) -> String {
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

    /// A copy of a file in which one name is replaced by another as long.
    pub fn renamed(&self, file: &str, old: &str, new: &str) -> String {
        let mut bytes = fs::read(file).unwrap();
        for start in memchr::memmem::find_iter(&bytes.clone(), old) {
            bytes[start..][..old.len()].copy_from_slice(new.as_bytes());
        }
        self.write("renamed", bytes)
    }
}
