//! The real kernel's list of the process's mappings. It also knows of `mprotect`, and of unmapping
//! that the driver did not see.

use std::fs;
use std::ops::Range;

use crate::host::{Errno, FileId, errno_of};

pub(crate) struct CpuMapping {
    pub addresses: Range<u64>,
    pub protection: i32,
    pub file: FileId,
    pub offset: u64,
}

/// In the order of their addresses.
pub(crate) fn list() -> Result<Vec<CpuMapping>, Errno> {
    let text = fs::read("/proc/thread-self/maps").map_err(errno_of)?;
    Ok(String::from_utf8_lossy(&text).lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<CpuMapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut words = line.split(' ');
    let (start, end) = words.next()?.split_once('-')?;
    let (rights, offset) = (words.next()?, hex(words.next()?)?);
    let (major, minor) = words.next()?.split_once(':')?;
    let device = libc::makedev(hex(major)? as u32, hex(minor)? as u32);
    let letters = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    let granted = letters.into_iter().filter(|(letter, _)| rights.contains(*letter));
    Some(CpuMapping {
        addresses: hex(start)?..hex(end)?,
        protection: granted.map(|(_, bit)| bit).sum(),
        file: (device, words.next()?.parse().ok()?),
        offset,
    })
}
