//! The files of a copied topology, which people also paste from reports and edit.
//!
//! The `hsa` command reads copies with this too, so that both accept the same ones. It is no promise.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Sysfs gives a file one page, which has at most this size.
const LARGEST_FILE: u64 = 64 << 10;

/// The tree, which `folder` is or holds under the name `topology`.
pub fn root(folder: &Path) -> io::Result<PathBuf> {
    fs::metadata(folder)?;
    let roots = [folder.to_owned(), folder.join("topology")];
    roots.into_iter().find(|root| root.join("nodes").is_dir()).ok_or_else(|| {
        io::Error::other(
            "it is not a copy of /sys/class/kfd/kfd/topology, since it has no nodes folder",
        )
    })
}

/// A file's text, without what editors and tar add.
pub fn read_text(file: &Path) -> io::Result<String> {
    // Opening a pipe would block.
    if !fs::metadata(file)?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let text = io::read_to_string(File::open(file)?.take(LARGEST_FILE + 1))?;
    if text.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("it has more than {LARGEST_FILE} bytes")));
    }
    // tar pads a sysfs file with zeros to the size that it claims.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\0').trim_end().to_owned())
}

/// A `properties` file, spaced as the kernel does. Its readers pass over a line that they do not
/// understand, so one that the kernel could not have written is an error here.
pub fn read_properties(file: &Path) -> io::Result<String> {
    let text = read_text(file)?;
    let (mut tidied, mut keys) = (String::new(), HashSet::new());
    let is_key = |key: &str| key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    for (number, line) in (1..).zip(text.lines()) {
        let wrong = |why| Err(io::Error::other(format!("line {number} is {line:?}, {why}")));
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] | ["sibling_map"] => {}
            [key, _] if !keys.insert(key) => return wrong("which repeats a key"),
            // A cache's map is the one value that is a list.
            [key, value] if key == "sibling_map" || is_key(key) && value.parse::<u64>().is_ok() => {
                tidied.extend([key, " ", value, "\n"]);
            }
            _ => return wrong("not a lower-case key and a decimal number"),
        }
    }
    Ok(tidied)
}
