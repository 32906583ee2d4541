//! Physical memory at an address, and who may use it there.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::flush::Flushes;
use super::gem::Handles;
use super::{Physical, twice};
use crate::Result;
use crate::raw::process::Region;

/// The GPUs and the CPU can read whatever they can write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    None,
    Read,
    Write,
    ReadWrite,
}

impl Access {
    pub(super) fn allows(self, write: bool) -> bool {
        if write { matches!(self, Self::Write | Self::ReadWrite) } else { self != Self::None }
    }
}

/// Who an [`Access`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Cpu,
    Gpu(usize),
}

/// What all mappings share on the GPUs' side.
#[derive(Default)]
pub(super) struct PageTables {
    handles: Handles,
    pub flushes: Flushes,
}

pub(super) struct Mapping<Label> {
    /// A part of a reservation.
    pub region: Region,
    pub memory: Arc<Physical>,
    pub label: Label,
    cpu: Access,
    /// The GPUs that have it mapped, each with the handle that it used.
    gpus: BTreeMap<usize, (Access, u32)>,
}

impl<Label> Mapping<Label> {
    pub fn new(region: Region, memory: Arc<Physical>, label: Label) -> Self {
        Self { region, memory, label, cpu: Access::None, gpus: BTreeMap::new() }
    }

    pub fn end(&self) -> u64 {
        self.region.address() + self.region.length() as u64
    }

    pub fn access(&self, user: User) -> Access {
        match user {
            User::Cpu => self.cpu,
            User::Gpu(index) => self.gpus.get(&index).map_or(Access::None, |&(access, _)| access),
        }
    }

    /// After a failure the user has its old access, or none. A GPU sees the change once it is flushed.
    pub fn set_access(
        &mut self,
        tables: &mut PageTables,
        user: User,
        access: Access,
    ) -> Result<()> {
        match user {
            _ if self.access(user) == access => Ok(()),
            User::Cpu => self.set_for_cpu(access),
            User::Gpu(index) => self.set_for_gpu(tables, index, access),
        }
    }

    fn set_for_cpu(&mut self, access: Access) -> Result<()> {
        if access == Access::None {
            self.region.clear()?;
        } else {
            let dmabuf = self.memory.export()?;
            // A failed mapping may have replaced the old one, or be half made.
            self.region.map_dmabuf(dmabuf.as_raw_fd(), access.allows(true)).inspect_err(|_| {
                self.cpu = if self.region.clear().is_ok() { Access::None } else { Access::Read };
            })?;
        }
        self.cpu = access;
        Ok(())
    }

    fn set_for_gpu(&mut self, tables: &mut PageTables, index: usize, access: Access) -> Result<()> {
        let PageTables { handles, flushes } = tables;
        let gpu = &self.region.process().gpus[index];
        let range = (self.region.address(), self.region.length());
        flushes.schedule(self.region.process(), gpu)?;
        if let Some(&(_, handle)) = self.gpus.get(&index) {
            handles.unmap(gpu, handle, range)?;
            self.gpus.remove(&index);
        }
        if access != Access::None {
            // SAFETY: a reservation is not freed while it has a mapping.
            let handle = unsafe { handles.map(gpu, &self.memory, range, access.allows(true)) }?;
            self.gpus.insert(index, (access, handle));
        }
        Ok(())
    }

    /// Takes it from everyone. It must not be dropped until this has succeeded.
    pub fn close(&mut self, tables: &mut PageTables) -> Result<()> {
        while let Some((&index, _)) = self.gpus.first_key_value() {
            self.set_for_gpu(tables, index, Access::None)?;
        }
        twice(|| self.set_access(tables, User::Cpu, Access::None))
    }
}
