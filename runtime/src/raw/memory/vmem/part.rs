//! Some pages of another process's buffer, mapped without the rest. KFD maps only whole buffers
//! (M12), so this takes the way of virtual memory (I3). Any thread may call anything here.

use std::sync::{Arc, Mutex};

use super::{Access, Flushes, Mapping, Physical, User};
use crate::Result;
use crate::raw::process::{Gpu, Region};
use crate::raw::sync::lock;

pub struct Part {
    pub memory: Arc<Physical>,
    /// Where its pages start in `memory`.
    pub offset: u64,
    flushes: Arc<Mutex<Flushes>>,
    mapping: Mutex<Mapping<()>>,
    /// The GPUs that have it mapped, and have been flushed since.
    users: Mutex<Vec<usize>>,
}

impl Part {
    /// Nobody has access yet.
    pub fn new(
        region: Region,
        memory: Physical,
        offset: u64,
        flushes: Arc<Mutex<Flushes>>,
    ) -> Self {
        let memory = Arc::new(memory);
        let mapping = Mutex::new(Mapping::new(region, memory.clone(), offset, ()));
        Self { memory, offset, flushes, mapping, users: Mutex::default() }
    }

    pub fn is_mapped_on(&self, gpu: &Gpu) -> bool {
        lock(&self.users).contains(&gpu.index)
    }

    /// Lets `user` read and write it.
    pub fn open_to(&self, user: User) -> Result<()> {
        let (mut mapping, mut flushes) = (lock(&self.mapping), lock(&self.flushes));
        let opened = mapping.set_access(&mut flushes, user, Access::ReadWrite);
        opened.and(flushes.run(mapping.region.process()))?;
        if let User::Gpu(index) = user {
            lock(&self.users).push(index);
        }
        Ok(())
    }

    /// Takes it from the GPUs. After a failure one still has it mapped.
    pub fn close(&self) -> Result<()> {
        let (mut mapping, mut flushes) = (lock(&self.mapping), lock(&self.flushes));
        lock(&self.users).clear();
        mapping.close_to_gpus(&mut flushes).map(|()| flushes.release(self.memory.clone()))
    }
}
