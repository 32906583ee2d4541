//! Memory of one GPU in the hands of another.

use crate::{Device, Result};

impl Device {
    /// Whether its queues can use `other`'s buffers, in dispatches, copies and fills.
    ///
    /// That takes an xGMI link, or PCIe peer access to a GPU with a large BAR. Without either,
    /// [`copy_from_buffer`](crate::DeviceBuffer::copy_from_buffer) still moves data between the two.
    pub fn can_access(&self, other: &Self) -> Result<bool> {
        self.gpu().render.check_owner()?;
        if !self.runtime().is(other.runtime()) {
            return Ok(false);
        }
        Ok(self.gpu().reaches(other.gpu())?)
    }
}
