//! The driver's handle of one buffer, and the GPUs that have it mapped (M11, M12). Any thread may
//! call anything here.

use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::kfd::{ExportDmabuf, MapMemory, UnmapMemory};

use crate::driver::{Adapter, Connection, DriverFile};
use crate::error::Result;
use crate::sync::Mutex;

/// The number by which the driver knows a buffer.
#[derive(Clone, Copy)]
pub struct BufferHandle(pub u64);

pub(super) struct DriverBuffer {
    pub handle: BufferHandle,
    /// Held across each call, so that nobody returns before the mapping exists.
    users: Mutex<Users>,
    /// The first that is ready, or 0. Most questions are about it, and need no lock.
    first_user: AtomicU32,
}

/// GPUs, by their ids.
#[derive(Default)]
struct Users {
    ready: Vec<u32>,
    /// Mapped by a call that then failed, and so neither waited for nor flushed (M11).
    unflushed: Vec<u32>,
}

impl DriverBuffer {
    pub fn new(handle: BufferHandle) -> Self {
        Self { handle, users: Mutex::default(), first_user: AtomicU32::new(0) }
    }

    #[inline]
    pub fn is_mapped_on(&self, gpu: &Adapter) -> bool {
        // Relaxed: it is stored after the driver has made the mapping.
        self.first_user.load(Relaxed) == gpu.gpu_id()
            || self.users.lock().ready.contains(&gpu.gpu_id())
    }

    /// `gpu_ids` holds none twice.
    pub fn map(&self, kfd: &DriverFile, gpu_ids: &[u32]) -> Result<()> {
        let mut users = self.users.lock();
        let mut ids = gpu_ids.to_vec();
        ids.retain(|id| !users.ready.contains(id));
        if ids.is_empty() {
            return Ok(());
        }
        let mut request = MapMemory {
            handle: self.handle.0,
            device_ids_array_ptr: ids.as_ptr() as u64,
            n_devices: ids.len() as u32,
            n_success: 0,
        };
        // SAFETY: the kernel reads `n_devices` ids during the call.
        let result = unsafe { kfd.call(&mut request) };
        ids.truncate(request.n_success as usize);
        users.unflushed.retain(|id| !ids.contains(id));
        if result.is_ok() { &mut users.ready } else { &mut users.unflushed }.extend(ids);
        self.first_user.store(users.ready.first().copied().unwrap_or(0), Relaxed);
        result
    }

    /// Takes it from every GPU.
    pub fn unmap(&self, kfd: &DriverFile) -> Result<()> {
        let mut users = self.users.lock();
        let mut ids = [&users.ready[..], &users.unflushed].concat();
        if ids.is_empty() {
            return Ok(());
        }
        self.first_user.store(0, Relaxed);
        let mut request = UnmapMemory {
            handle: self.handle.0,
            device_ids_array_ptr: ids.as_ptr() as u64,
            n_devices: ids.len() as u32,
            n_success: 0,
        };
        // SAFETY: the kernel reads `n_devices` ids during the call.
        let result = unsafe { kfd.call(&mut request) };
        ids.truncate(request.n_success as usize);
        users.ready.retain(|id| !ids.contains(id));
        users.unflushed.retain(|id| !ids.contains(id));
        result
    }
}

/// A new descriptor of the whole buffer with this handle.
pub fn export_dmabuf(
    connection: &Connection,
    BufferHandle(handle): BufferHandle,
) -> Result<OwnedFd> {
    connection.interface.check_dmabufs()?;
    let flags = libc::O_CLOEXEC as u32;
    let answer = connection.kfd.ask(ExportDmabuf { handle, flags, dmabuf_fd: 0 })?;
    connection.shares_memory.store(true, Relaxed);
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(answer.dmabuf_fd as RawFd) })
}
