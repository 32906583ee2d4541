//! The URIs that tell debuggers and profilers where a code object's bytes are.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn of_memory(address: u64, bytes: usize) -> String {
    format!("memory://{}#offset={address:#x}&size={bytes}", std::process::id())
}

/// `part` is an offset and a size, unless the object is the whole file.
pub fn of_file(path: &Path, part: Option<(u64, u64)>) -> String {
    let path = percent_encode(path.as_os_str().as_bytes(), ESCAPED);
    match part {
        None => format!("file://{path}"),
        Some((offset, size)) => format!("file://{path}#offset={offset}&size={size}"),
    }
}

/// The part of a file that is mapped at an address, if that is still the object that was loaded
/// from there. `known` is an offset in the object, and what stood at it then. It reads the process's
/// whole map, so it is for those who ask.
pub fn of_mapping(address: u64, size: usize, known: (u64, &[u8])) -> Option<String> {
    const CHUNK: usize = 1 << 16;
    let map = fs::read("/proc/self/maps").ok()?;
    let (path, offset) =
        map.split(|&byte| byte == b'\n').find_map(|line| place_in(line, address))?;
    // Opening a device could do anything.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let read = |file: &File, place, length| {
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, place).ok().map(|()| bytes)
    };
    // The client may have mapped something else there by now.
    (read(&file, offset + known.0, known.1.len())? == known.1).then_some(())?;
    // Or it may have changed its copy. Read like this, memory that it unmaps meanwhile is an error.
    let memory = File::open("/proc/self/mem").ok()?;
    for start in (0..size).step_by(CHUNK) {
        let (length, start) = (CHUNK.min(size - start), start as u64);
        (read(&file, offset + start, length)? == read(&memory, address + start, length)?)
            .then_some(())?;
    }
    Some(of_file(path, Some((offset, size as u64))))
}

/// A line is: range, access, offset, device, inode, and after some spaces the path.
fn place_in(line: &[u8], address: u64) -> Option<(&Path, u64)> {
    let number = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let fields: Vec<_> = line.splitn(6, |&byte| byte == b' ').collect();
    let [range, _, offset, _, _, path] = fields[..] else { return None };
    let mut ends = range.split(|&byte| byte == b'-').map(number);
    let (range, path) = (ends.next()??..ends.next()??, OsStr::from_bytes(path.trim_ascii_start()));
    let (path, offset) = (Path::new(path), number(offset)?);
    (range.contains(&address) && path.is_absolute())
        .then(|| (path, offset + (address - range.start)))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU8, Ordering};

    use super::*;

    #[test]
    fn memory_is_named_by_its_file_only_while_they_agree() {
        static TEXT: &[u8] = b"these bytes are in the test's own file";
        let (address, file) = (TEXT.as_ptr() as u64, std::env::current_exe().unwrap());
        let uri = of_mapping(address, 38, (6, b"bytes")).unwrap();
        let part = uri.strip_prefix(&of_file(&file, None)).unwrap();
        let offset = part.strip_prefix("#offset=").unwrap().strip_suffix("&size=38").unwrap();
        let mut found = [0; 38];
        File::open(file).unwrap().read_exact_at(&mut found, offset.parse().unwrap()).unwrap();
        assert_eq!(found, TEXT);
        assert_eq!(of_mapping(address, 38, (6, b"other")), None);
        assert_eq!(of_mapping(found.as_ptr() as u64, 38, (6, b"bytes")), None);

        static CHANGED: AtomicU8 = AtomicU8::new(1);
        let named = || of_mapping(CHANGED.as_ptr() as u64, 1, (0, b"")).is_some();
        assert!(named());
        CHANGED.store(2, Ordering::Relaxed);
        assert!(!named());
    }
}
