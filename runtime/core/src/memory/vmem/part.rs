//! Some pages of another process's buffer, mapped without the rest. KFD maps only whole buffers
//! (M12), so this takes the way of virtual memory (I3). Any thread may call anything here.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::flush::Flushes;
use super::mapping::VirtualMapping;
use super::permission::{Accessor, Permission};
use super::physical::Physical;
use crate::driver::{Adapter, Region};
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::memory::object::PartialMapping;
use crate::sync::{Mutex, rank};

pub struct Part {
    memory: Arc<Physical>,
    /// Where its pages start in `memory`.
    offset: u64,
    flushes: Arc<Mutex<Flushes, { rank::FLUSHES }>>,
    mapping: Mutex<VirtualMapping<()>, { rank::VIRTUAL_MEMORY }>,
    /// The GPUs that have it mapped, and have been flushed since.
    users: Mutex<Vec<GpuIndex>>,
}

impl Part {
    /// Nobody has access yet.
    pub fn new(
        region: Region,
        memory: Physical,
        offset: u64,
        flushes: Arc<Mutex<Flushes, { rank::FLUSHES }>>,
    ) -> Self {
        let memory = Arc::new(memory);
        let mapping = Mutex::new(VirtualMapping::new(region, memory.clone(), offset, ()));
        Self { memory, offset, flushes, mapping, users: Mutex::default() }
    }

    /// Lets `user` read and write it.
    pub fn allow(&self, user: Accessor) -> Result<()> {
        let (mut mapping, mut flushes) = (self.mapping.lock(), self.flushes.lock());
        let opened = mapping.set_access(&mut flushes, user, Permission::ReadWrite);
        opened.and(flushes.run(mapping.region.connection()))?;
        if let Accessor::Gpu(index) = user {
            self.users.lock().push(index);
        }
        Ok(())
    }
}

impl PartialMapping for Part {
    fn offset(&self) -> u64 {
        self.offset
    }

    fn export(&self) -> Result<OwnedFd> {
        self.memory.export()
    }

    fn map(&self, gpu: &Adapter) -> Result<()> {
        self.allow(Accessor::Gpu(gpu.index))
    }

    fn is_mapped_on(&self, gpu: &Adapter) -> bool {
        self.users.lock().contains(&gpu.index)
    }

    fn close(&self) -> Result<()> {
        let (mut mapping, mut flushes) = (self.mapping.lock(), self.flushes.lock());
        self.users.lock().clear();
        mapping.close_to_gpus(&mut flushes).map(|()| flushes.release(self.memory.clone()))
    }
}
