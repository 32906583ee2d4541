//! Physical memory at an address, and who may use it there.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::flush::Flushes;
use super::{Physical, gem, twice};
use crate::raw::process::{Gpu, Region};
use crate::{Error, ErrorKind, Result};

/// How often a mapping is made while the driver keeps evicting.
const MOST_ATTEMPTS: usize = 32;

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

pub(super) struct Mapping<Label> {
    /// A part of a reservation.
    pub region: Region,
    pub memory: Arc<Physical>,
    /// Where it starts in `memory`.
    offset: u64,
    pub label: Label,
    cpu: Access,
    /// The GPUs that have it mapped, each with the handle that it used.
    gpus: BTreeMap<usize, (Access, u32)>,
}

impl<Label> Mapping<Label> {
    pub fn new(region: Region, memory: Arc<Physical>, offset: u64, label: Label) -> Self {
        Self { region, memory, offset, label, cpu: Access::None, gpus: BTreeMap::new() }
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
    pub fn set_access(&mut self, flushes: &mut Flushes, user: User, access: Access) -> Result<()> {
        match user {
            _ if self.access(user) == access => Ok(()),
            User::Cpu => self.set_for_cpu(access),
            User::Gpu(index) => self.set_for_gpu(flushes, index, access),
        }
    }

    fn set_for_cpu(&mut self, access: Access) -> Result<()> {
        if access == Access::None {
            self.region.clear()?;
        } else {
            let dmabuf = self.memory.export()?;
            // A failed mapping may have replaced the old one, or be half made.
            self.region
                .map_dmabuf(dmabuf.as_raw_fd(), self.offset, access.allows(true))
                .inspect_err(|_| {
                    self.cpu =
                        if self.region.clear().is_ok() { Access::None } else { Access::Read };
                })?;
        }
        self.cpu = access;
        Ok(())
    }

    fn set_for_gpu(&mut self, flushes: &mut Flushes, index: usize, access: Access) -> Result<()> {
        let process = self.region.process().clone();
        let (gpu, range) = (&process.gpus[index], (self.region.address(), self.region.length()));
        flushes.schedule(&process, gpu)?;
        self.take_from(gpu)?;
        if access == Access::None {
            return Ok(());
        }
        for attempt in 0..MOST_ATTEMPTS {
            let memory = (&*self.memory, self.offset);
            // SAFETY: a reservation is not freed while it has a mapping.
            let handle = unsafe { gem::map(gpu, memory, range, access.allows(true)) }?;
            // Until it is confirmed it gives no access, but has to be unmapped all the same.
            self.gpus.insert(index, (Access::None, handle));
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

    fn take_from(&mut self, gpu: &Gpu) -> Result<()> {
        if let Some(&(_, handle)) = self.gpus.get(&gpu.index) {
            gem::unmap(gpu, handle, (self.region.address(), self.region.length()))?;
            self.gpus.remove(&gpu.index);
        }
        Ok(())
    }

    pub fn close_to_gpus(&mut self, flushes: &mut Flushes) -> Result<()> {
        while let Some((&index, _)) = self.gpus.first_key_value() {
            self.set_for_gpu(flushes, index, Access::None)?;
        }
        Ok(())
    }

    /// Takes it from everyone. It must not be dropped until this has succeeded.
    pub fn close(&mut self, flushes: &mut Flushes) -> Result<()> {
        self.close_to_gpus(flushes)?;
        twice(|| self.set_access(flushes, User::Cpu, Access::None))
    }
}
