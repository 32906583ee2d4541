//! Physical memory at an address, and who may use it there.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::flush::Flushes;
use super::gem;
use super::permission::{Accessor, Permission};
use super::physical::Physical;
use super::retry::twice;
use crate::driver::{Adapter, Region};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::GpuIndex;

/// How often a mapping is made while the driver keeps evicting.
const MOST_ATTEMPTS: usize = 32;

pub(super) struct VirtualMapping<Label> {
    /// A part of a reservation.
    pub region: Region,
    pub memory: Arc<Physical>,
    /// Where it starts in `memory`.
    offset: u64,
    pub label: Label,
    cpu: Permission,
    /// The GPUs that have it mapped, each with the handle that it used.
    gpus: BTreeMap<GpuIndex, (Permission, u32)>,
}

impl<Label> VirtualMapping<Label> {
    pub fn new(region: Region, memory: Arc<Physical>, offset: u64, label: Label) -> Self {
        Self { region, memory, offset, label, cpu: Permission::None, gpus: BTreeMap::new() }
    }

    pub fn end(&self) -> u64 {
        self.region.address() + self.region.length() as u64
    }

    pub fn access(&self, user: Accessor) -> Permission {
        match user {
            Accessor::Cpu => self.cpu,
            Accessor::Gpu(index) => {
                self.gpus.get(&index).map_or(Permission::None, |&(access, _)| access)
            }
        }
    }

    /// After a failure the user has its old access, or none. A GPU sees the change once it is flushed.
    pub fn set_access(
        &mut self,
        flushes: &mut Flushes,
        user: Accessor,
        access: Permission,
    ) -> Result<()> {
        match user {
            _ if self.access(user) == access => Ok(()),
            Accessor::Cpu => self.set_for_cpu(access),
            Accessor::Gpu(index) => self.set_for_gpu(flushes, index, access),
        }
    }

    fn set_for_cpu(&mut self, access: Permission) -> Result<()> {
        if access == Permission::None {
            self.region.clear()?;
        } else {
            let dmabuf = self.memory.export()?;
            // A failed mapping may have replaced the old one, or be half made.
            self.region
                .map_dmabuf(dmabuf.as_raw_fd(), self.offset, access.allows(true))
                .inspect_err(|_| {
                    self.cpu = if self.region.clear().is_ok() {
                        Permission::None
                    } else {
                        Permission::Read
                    };
                })?;
        }
        self.cpu = access;
        Ok(())
    }

    fn set_for_gpu(
        &mut self,
        flushes: &mut Flushes,
        index: GpuIndex,
        access: Permission,
    ) -> Result<()> {
        let connection = self.region.connection().clone();
        let (gpu, range) = (&connection.gpus[index], (self.region.address(), self.region.length()));
        flushes.schedule(&connection, gpu)?;
        self.take_from(gpu)?;
        if access == Permission::None {
            return Ok(());
        }
        for attempt in 0..MOST_ATTEMPTS {
            let memory = (&*self.memory, self.offset);
            // SAFETY: a reservation is not freed while it has a mapping.
            let handle = unsafe { gem::map(gpu, memory, range, access.allows(true)) }?;
            // Until it is confirmed it gives no access, but has to be unmapped all the same.
            self.gpus.insert(index, (Permission::None, handle));
            let confirmed = flushes.confirm_page_tables(gpu, attempt != 0);
            if let Ok(true) = confirmed {
                self.gpus.insert(index, (access, handle));
                return Ok(());
            }
            confirmed.and(self.take_from(gpu))?;
        }
        let message = format!("cannot map memory while the driver keeps evicting that of {gpu}");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }

    fn take_from(&mut self, gpu: &Adapter) -> Result<()> {
        if let Some(&(_, handle)) = self.gpus.get(&gpu.index) {
            gem::unmap(gpu, handle, (self.region.address(), self.region.length()))?;
            self.gpus.remove(&gpu.index);
        }
        Ok(())
    }

    pub fn close_to_gpus(&mut self, flushes: &mut Flushes) -> Result<()> {
        while let Some((&index, _)) = self.gpus.first_key_value() {
            self.set_for_gpu(flushes, index, Permission::None)?;
        }
        Ok(())
    }

    /// Takes it from everyone. It must not be dropped until this has succeeded.
    pub fn close(&mut self, flushes: &mut Flushes) -> Result<()> {
        self.close_to_gpus(flushes)?;
        twice(|| self.set_access(flushes, Accessor::Cpu, Permission::None))
    }
}
