//! Moves part of one file to another, beneath the process's mappings of it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;

use kfd_sys::{Driver, Linux, Mapping};
use nix::unistd::{Whence, lseek};

use super::cpu_mappings::{self, CpuMapping};
use crate::host::{self, Errno, errno_of};

/// Copies `part` of `from` to the start of `to`, and has every mapping of it show the copy. A store
/// that another thread makes to it meanwhile can be lost.
///
/// # Safety
///
/// No mapping of `part` is made or removed meanwhile.
pub(super) unsafe fn relocate(from: &File, part: Range<u64>, to: &File) -> Result<(), Errno> {
    let (mappings, file) = (cpu_mappings::list()?, host::file_id(from.as_raw_fd())?);
    to.set_len(part.end - part.start).map_err(|_| libc::ENOMEM)?;
    copy_touched(from, &part, to).map_err(|_| libc::ENOMEM)?;

    let of_file = mappings.into_iter().filter(|mapping| mapping.file == file);
    for CpuMapping { addresses, protection, offset, .. } in of_file {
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

/// Holes stay holes, so a large buffer that is mostly untouched stays cheap.
fn copy_touched(mut from: &File, part: &Range<u64>, mut to: &File) -> io::Result<()> {
    let file = from;
    let next = |after: u64, whence| {
        part.end.min(lseek(file, after as i64, whence).unwrap_or(i64::MAX) as u64)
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
