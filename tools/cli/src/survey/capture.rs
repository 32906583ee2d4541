//! A topology tree that was copied from another machine.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use hsa::raw::topology::Tree;

/// Sysfs gives a file one page, which has at most this size.
const LARGEST_FILE: u64 = 64 << 10;

pub struct Capture {
    root: PathBuf,
    /// The runtime's reader passes over what it cannot read, which would hide damage to a copy.
    damage: OnceLock<String>,
}

impl Capture {
    /// `folder` is the tree, or holds it under the name `topology`.
    pub fn open(folder: &Path) -> Result<Self> {
        fs::metadata(folder).with_context(|| format!("cannot read {folder:?}"))?;
        let roots = [folder.to_owned(), folder.join("topology")];
        let root = roots.into_iter().find(|root| root.join("nodes").is_dir()).with_context(|| {
            format!("{folder:?} is not a copy of /sys/class/kfd/kfd/topology: it has no nodes folder")
        })?;
        Ok(Self { root, damage: OnceLock::new() })
    }

    /// Fails if a file that has been read was there and made no sense.
    pub fn check(&self) -> Result<()> {
        self.damage.get().map_or(Ok(()), |damage| Err(anyhow!("{damage}")))
    }
}

impl Tree for Capture {
    fn read(&self, path: &Path) -> io::Result<String> {
        let file = self.root.join(path);
        let text = read_text(&file)
            .and_then(|text| if path.ends_with("properties") { tidy(&text) } else { Ok(text) });
        match text.as_ref().map_err(io::Error::kind) {
            // Only ioctls need this file, so people leave it out.
            Err(io::ErrorKind::NotFound) if path.ends_with("gpu_id") => Ok(String::new()),
            Ok(_) | Err(io::ErrorKind::NotFound) => text,
            Err(_) => text.inspect_err(|error| _ = self.damage.set(format!("{file:?}: {error}"))),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(self.root.join(path))?.map(|entry| Ok(entry?.file_name())).collect()
    }
}

fn read_text(file: &Path) -> io::Result<String> {
    // Opening a pipe would block.
    if !fs::metadata(file)?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let text = io::read_to_string(File::open(file)?.take(LARGEST_FILE + 1))?;
    if text.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("it has more than {LARGEST_FILE} bytes")));
    }
    // tar pads a sysfs file with zeros to the size that it claims.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\0').to_owned())
}

/// Spaces the lines as the kernel does, since captures are often pasted from a report.
fn tidy(text: &str) -> io::Result<String> {
    let mut tidied = String::new();
    for (number, line) in (1..).zip(text.lines()) {
        let is_key = |key: &str| key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            // A cache's map is the one value that is a list. Nothing uses it.
            [] | ["sibling_map", ..] => {}
            [key, value] if is_key(key) && value.parse::<u64>().is_ok() => {
                tidied.extend([key, " ", value, "\n"]);
            }
            _ => {
                return Err(io::Error::other(format!(
                    "line {number} is {line:?}, not a lower-case key and a decimal number"
                )));
            }
        }
    }
    Ok(tidied)
}
