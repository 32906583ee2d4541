//! Mappings that a GPU's render node makes, at any address and with any rights (I3).

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;

use kfd_sys::drm::{GemClose, GemVa, PrimeImport, va_flag, va_op};

use super::{Physical, twice};
use crate::Result;
use crate::raw::process::Gpu;

/// How many mappings use each handle, by GPU. The kernel gives a buffer one handle however often it
/// is imported, and closing that ends all of its mappings.
#[derive(Default)]
pub struct Handles(BTreeMap<(usize, u32), usize>);

impl Handles {
    /// Maps the start of `memory`, and returns the handle for [`Self::unmap`].
    ///
    /// # Safety
    ///
    /// The caller has reserved the range, and keeps it until it is unmapped.
    pub unsafe fn map(
        &mut self,
        gpu: &Gpu,
        memory: &Physical,
        (address, bytes): (u64, usize),
        writable: bool,
    ) -> Result<u32> {
        let dmabuf = memory.export()?;
        let handle =
            gpu.render.ask(PrimeImport { fd: dmabuf.as_raw_fd(), ..Default::default() })?.handle;
        *self.0.entry((gpu.index, handle)).or_default() += 1;
        let writing = if writable { va_flag::PAGE_WRITEABLE } else { 0 };
        let mut request = GemVa {
            handle,
            operation: va_op::MAP,
            flags: va_flag::PAGE_READABLE | va_flag::PAGE_EXECUTABLE | writing,
            va_address: address,
            map_size: bytes as u64,
            ..GemVa::default()
        };
        // SAFETY: the caller's promise.
        unsafe { gpu.render.call(&mut request) }.inspect_err(|_| self.release(gpu, handle))?;
        Ok(handle)
    }

    pub fn unmap(&mut self, gpu: &Gpu, handle: u32, (address, bytes): (u64, usize)) -> Result<()> {
        let (operation, va_address, map_size) = (va_op::UNMAP, address, bytes as u64);
        // SAFETY: a late access faults.
        let unmap = || unsafe {
            gpu.render.call(&mut GemVa {
                handle,
                operation,
                va_address,
                map_size,
                ..GemVa::default()
            })
        };
        twice(unmap)?;
        self.release(gpu, handle);
        Ok(())
    }

    fn release(&mut self, gpu: &Gpu, handle: u32) {
        let users = self.0.entry((gpu.index, handle)).or_insert(1);
        *users -= 1;
        if *users == 0 {
            self.0.remove(&(gpu.index, handle));
            // SAFETY: nothing is mapped with it.
            _ = unsafe { gpu.render.call(&mut GemClose { handle, pad: 0 }) };
        }
    }
}
