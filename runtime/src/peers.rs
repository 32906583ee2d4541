//! Memory of one GPU in the hands of another.

use hsa_core::transfer::Request;

use crate::buffer::{Sealed, check_lengths};
use crate::uses::UseKind;
use crate::{Device, DeviceBuffer, Element};
use crate::{Error, Result};

impl Device {
    /// Whether its queues can use `other`'s buffers, in dispatches, copies and fills.
    ///
    /// That takes an xGMI link, or PCIe peer access to a GPU with a large BAR. Without either,
    /// [`DeviceBuffer::copy_from_buffer`] still moves data between the two.
    pub fn can_access(&self, other: &Self) -> Result<bool> {
        self.gpu().render.check_owner()?;
        if !self.runtime().is(other.runtime()) {
            return Ok(false);
        }
        Ok(self.gpu().reaches(other.gpu())?)
    }
}

impl<T: Element> DeviceBuffer<T> {
    /// Overwrites it with a buffer of the same length on any GPU, after all earlier work that
    /// conflicts. It blocks. If neither GPU reaches the other, the data passes through the host.
    pub fn copy_from_buffer(&mut self, from: &Self) -> Result<()> {
        check_lengths(self.bytes(), from.bytes())?;
        let (bytes, to, from) = (self.bytes() as u64, self.storage(), from.storage());
        if !to.device.runtime().is(from.device.runtime()) {
            return Err(Error::invalid("the source belongs to another runtime"));
        }
        to.wait(UseKind::Write)?;
        from.wait(UseKind::Read)?;
        // Writes cross a link faster than reads.
        if from.device.can_access(&to.device)? {
            to.grant(&from.device)?;
        } else if to.device.can_access(&from.device)? {
            from.grant(&to.device)?;
        }
        let transfers = to.device.transfers();
        let [to, from] = [to, from].map(|it| transfers.place(it.address, bytes, false));
        // SAFETY: both buffers are that long and idle, and no reference covers a GPU's memory.
        Ok(unsafe { transfers.copy(&Request::line(to?, from?, bytes)) }?)
    }
}
