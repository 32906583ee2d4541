//! Moves part of one file to another, beneath the process's mappings of it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;

use kfd_sys::{Driver, Linux, Mapping};
use nix::unistd::{Whence, lseek};

use crate::host::{self, Errno, errno_of};

/// Copies `part` of `from` to the start of `to`, and has every mapping of it show the copy. A store
/// that another thread makes to it meanwhile can be lost.
///
/// # Safety
///
/// No mapping of `part` is made or removed meanwhile.
pub(super) unsafe fn relocate(from: &File, part: Range<u64>, to: &File) -> Result<(), Errno> {
    // The kernel's list also knows of `mprotect`, and of unmapping that the driver did not see.
    let maps = fs::read("/proc/thread-self/maps").map_err(errno_of)?;
    let (device, inode) = host::file_id(from.as_raw_fd())?;
    let file = format!("{:02x}:{:02x} {inode} ", libc::major(device), libc::minor(device));
    to.set_len(part.end - part.start).map_err(|_| libc::ENOMEM)?;
    copy_touched(from, &part, to).map_err(|_| libc::ENOMEM)?;

    for line in String::from_utf8_lossy(&maps).lines() {
        let Some((addresses, protection, offset)) = parse(line, &file) else { continue };
        // Neighbours in both the file and the address space appear as one mapping.
        let start = offset.max(part.start);
        let end = (offset + (addresses.end - addresses.start)).min(part.end);
        if start < end {
            let address = addresses.start + (start - offset);
            let mapping = Mapping {
                address: address as usize,
                length: (end - start) as usize,
                protection,
                flags: libc::MAP_SHARED | libc::MAP_FIXED | libc::MAP_NORESERVE,
                fd: to.as_raw_fd(),
                offset: start - part.start,
            };
            // SAFETY: the caller changes no mapping of `part`, so the range is still one of them.
            // It keeps its contents and protection.
            unsafe { Linux.mmap(mapping) }.map_err(errno_of)?;
            host::keep_from_children(&(address..address + (end - start)));
        }
    }
    Ok(())
}

/// The addresses, protection and file offset in a line of the list, if it is of `file`.
fn parse(line: &str, file: &str) -> Option<(Range<u64>, i32, u64)> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let [addresses, rights, offset, rest] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (start, end) = addresses.split_once('-').filter(|_| rest.starts_with(file))?;
    let letters = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    let granted = letters.into_iter().filter(|(letter, _)| rights.contains(*letter));
    Some((hex(start)?..hex(end)?, granted.map(|(_, bit)| bit).sum(), hex(offset)?))
}

/// Holes stay holes, so a large buffer that is mostly untouched stays cheap.
fn copy_touched(mut from: &File, part: &Range<u64>, mut to: &File) -> io::Result<()> {
    let file = from;
    let next = |after: u64, whence| {
        lseek(file, after as i64, whence).map_or(part.end, |found| part.end.min(found as u64))
    };
    let mut start = next(part.start, Whence::SeekData);
    while start < part.end {
        let end = next(start, Whence::SeekHole);
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start - part.start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
        start = next(end, Whence::SeekData);
    }
    to.rewind()
}
