//! Lets the GPUs reach memory that the runtime did not allocate (M7).

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::object::BufferObject;
use super::pool::Usage;
use crate::address::{GpuAddress, HostAddress};
use crate::driver::{Connection, Region, page_size};
use crate::error::{Error, Result};
use crate::machine::{Coherence, GpuIndex};

/// Whether the pages can be written, without which the driver refuses them. Trying is no way to
/// find out, since the kernel logs each refusal as an error (M7).
pub(super) fn can_be_pinned(pages: &Range<u64>) -> bool {
    let (start, length) = (pages.start as *mut libc::c_void, (pages.end - pages.start) as usize);
    // SAFETY: it changes no contents. It makes the pages present, as pinning would.
    unsafe { libc::madvise(start, length, libc::MADV_POPULATE_WRITE) == 0 }
}

/// Whether the pages are present, and the process's own. A pin takes each page for writing (M7). So
/// it would copy all of a private mapping of a file, and have all of a shared one written back.
pub(super) fn is_private_and_resident(pages: &Range<u64>) -> bool {
    const PRESENT: u64 = 1 << 63;
    const OF_FILE: u64 = 1 << 61;
    const EXCLUSIVE: u64 = 1 << 56;
    const BATCH: u64 = 4096;
    let Ok(map) = File::open("/proc/self/pagemap") else { return false };
    let [first, end] = [pages.start, pages.end].map(|address| address / page_size() as u64);
    (first..end).step_by(BATCH as usize).all(|page| {
        let mut entries = vec![0_u64; BATCH.min(end - page) as usize];
        map.read_exact_at(entries.as_mut_bytes(), 8 * page).is_ok()
            && entries.iter().all(|it| it & (PRESENT | OF_FILE | EXCLUSIVE) == PRESENT | EXCLUSIVE)
    })
}

/// The caller's memory at a second address, for the GPUs. Pins may overlap.
pub struct Pinned {
    object: BufferObject,
    page_offset: u64,
}

impl Pinned {
    /// Pins `bytes` at `host` for the `users`.
    ///
    /// # Safety
    ///
    /// The GPUs may read and write the range until this is dropped. The range stays mapped that long.
    pub unsafe fn new(
        connection: &Arc<Connection>,
        HostAddress(host): HostAddress,
        bytes: usize,
        coherence: Coherence,
        users: &[GpuIndex],
    ) -> Result<Self> {
        let page_offset = host % page_size() as u64;
        if host == 0 || bytes == 0 || host.checked_add(bytes as u64).is_none() {
            return Err(Error::invalid(format!("cannot pin {bytes} bytes at {host:#x}")));
        }
        let pin = || {
            let region = Region::reserve(connection, page_offset as usize + bytes, 0)?;
            // SAFETY: the caller lends the range, and the GPU is given no address outside it.
            unsafe { BufferObject::borrowed(region, host - page_offset, Usage::data(coherence)) }?
                .mapped(users.iter().map(|&gpu| &connection.gpus[gpu]))
        };
        let object = pin().map_err(|error| {
            let error = error.context(format_args!("cannot pin {bytes} bytes at {host:#x}"));
            match error.raw_os_error() {
                Some(libc::EPERM) => {
                    error.advice("the driver pins only memory that can be written")
                }
                _ => error,
            }
        })?;
        Ok(Self { object, page_offset })
    }

    /// Where the GPUs find the first pinned byte.
    pub fn gpu_address(&self) -> GpuAddress {
        GpuAddress(self.object.address() + self.page_offset)
    }
}
