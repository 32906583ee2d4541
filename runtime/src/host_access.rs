//! The host's reads and writes of buffers and views. Each waits for earlier work that conflicts.

use hsa_core::memory::Location;
use hsa_core::transfer::Request;
use zerocopy::IntoBytes;

use crate::buffer::{check_lengths, zeroed_vec};
use crate::plan::Moved;
use crate::storage::Span;
use crate::uses::UseKind;
use crate::{Element, Error, Result};

impl Span<'_> {
    /// The caller has it exclusively.
    pub(crate) fn copy_from_slice<T: Element>(self, data: &[T]) -> Result<()> {
        check_lengths(self.bytes(), size_of_val(data))?;
        self.wait(UseKind::Write)?;
        // SAFETY: the span is that long, and no work uses it.
        unsafe { self.write_idle(data.as_bytes()) }
    }

    /// # Safety
    ///
    /// It is VRAM of that length, which no work uses.
    pub(crate) unsafe fn write_idle(self, data: &[u8]) -> Result<()> {
        let gpu = self.storage.device.gpu();
        // SAFETY: the caller vouches for the span.
        let write = || unsafe { gpu.write(self.part.address, data) };
        let outcome = self.copying(Location::Host, self.storage.location, write);
        self.storage.device.runtime().caches().note_host_write();
        outcome
    }

    pub(crate) fn copy_to_slice<T: Element>(self, data: &mut [T]) -> Result<()> {
        check_lengths(size_of_val(data), self.bytes())?;
        self.wait(UseKind::Read)?;
        let gpu = self.storage.device.gpu();
        // SAFETY: the span is that long.
        let read = || unsafe { gpu.read(self.part.address, data.as_mut_bytes()) };
        self.copying(self.storage.location, Location::Host, read)
    }

    pub(crate) fn to_vec<T: Element>(self, len: usize) -> Result<Vec<T>> {
        let mut data = zeroed_vec(len)?;
        self.copy_to_slice(&mut data)?;
        Ok(data)
    }

    /// Both are VRAM, and the caller has this one exclusively.
    pub(crate) fn copy_from_span(self, source: Span<'_>) -> Result<()> {
        check_lengths(self.bytes(), source.bytes())?;
        let (bytes, to, from) = (self.part.bytes, self.storage, source.storage);
        if !to.device.runtime().is(from.device.runtime()) {
            return Err(Error::invalid("the source belongs to another runtime"));
        }
        self.wait(UseKind::Write)?;
        source.wait(UseKind::Read)?;
        // Writes cross a link faster than reads.
        if from.device.can_access(&to.device)? {
            to.grant(&from.device)?;
        } else if to.device.can_access(&from.device)? {
            from.grant(&to.device)?;
        }
        let transfers = to.device.transfers();
        let outcome = self.copying(from.location, to.location, || {
            let [to, from] =
                [self, source].map(|it| transfers.place(it.part.address, bytes, false));
            // SAFETY: both are that long and idle, and no reference covers a GPU's memory.
            unsafe { transfers.copy(&Request::line(to?, from?, bytes)) }
        });
        to.device.runtime().caches().note_host_write();
        outcome
    }

    /// Makes a blocking copy of its length. An empty view may start where its memory has ended.
    fn copying(
        self,
        from: Location,
        to: Location,
        copy: impl FnOnce() -> hsa_core::Result<()>,
    ) -> Result<()> {
        let runtime = self.storage.device.runtime();
        Ok(match runtime.trace() {
            _ if self.part.bytes == 0 => self.storage.device.gpu().check(),
            Some(trace) => trace.blocking_copy(
                runtime.session(),
                Moved { bytes: self.part.bytes, from, to },
                copy,
            ),
            None => copy(),
        }?)
    }

    /// # Safety
    ///
    /// It is `len` aligned elements of host memory, which the caller has borrowed for `'b`.
    pub(crate) unsafe fn lend<'b, T: Element>(self, len: usize) -> Result<&'b [T]> {
        self.wait(UseKind::Read)?;
        // SAFETY: no GPU writes it now, and new work that would needs an exclusive borrow, or
        // is a command whose submitter promises that no such slice is in use.
        Ok(unsafe { std::slice::from_raw_parts(self.part.address as *const T, len) })
    }

    /// # Safety
    ///
    /// As for [`Self::lend`], and the borrow is exclusive.
    pub(crate) unsafe fn lend_mut<'b, T: Element>(self, len: usize) -> Result<&'b mut [T]> {
        self.wait(UseKind::Write)?;
        // SAFETY: no GPU uses it now, and new work needs a borrow, or is a command whose
        // submitter promises that no such slice is in use.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.part.address as *mut T, len) })
    }
}
