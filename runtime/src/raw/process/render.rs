//! Asks a GPU's render node for what the topology lacks (Y6).

use std::sync::Arc;

use kfd_sys::drm::Info;
use kfd_sys::{DeviceFile, Driver};
use zerocopy::{FromBytes, IntoBytes};

use super::{Device, ForkMark};
use crate::Result;
use crate::raw::topology::Node;

impl Device {
    /// Opens a render node only to query it. That needs no `/dev/kfd`.
    pub fn open_render(driver: &Arc<dyn Driver>, node: &Node) -> Result<Self> {
        let file = DeviceFile::Render(node.properties.drm_render_minor);
        Self::open(driver, ForkMark::new()?, file)
    }

    /// The answer to one of [`kfd_sys::drm::query`]. What an old kernel leaves out is zero.
    pub fn query<T: FromBytes + IntoBytes>(&self, query: u32) -> Result<T> {
        let mut answer = T::new_zeroed();
        let mut request = Info {
            return_pointer: &raw mut answer as u64,
            return_size: size_of::<T>() as u32,
            query,
            ..Info::default()
        };
        // SAFETY: the kernel writes at most `return_size` bytes, during the call, and any are valid.
        unsafe { self.call(&mut request) }?;
        Ok(answer)
    }
}
