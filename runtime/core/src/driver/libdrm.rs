//! Shares a GPU's render node with the process's other users of libdrm_amdgpu (P2).
//!
//! The driver gives a process's address space on a GPU to one open file. libhsakmt offers the file that
//! libdrm_amdgpu keeps for the GPU, so a library that has its own libhsakmt works beside the runtime
//! only if the runtime offers that file too. libdrm_amdgpu is never loaded for this.

use std::ffi::{CStr, c_int, c_void};
use std::os::fd::RawFd;
use std::ptr;
use std::sync::OnceLock;

use nix::sys::stat::{SFlag, fstat};

use super::file::DriverFile;
use crate::error::{Error, Result};
use crate::libraries::SharedLibrary;
use crate::machine::topology::host;

const INITIALIZE: &CStr = c"amdgpu_device_initialize";
/// `amdgpu_bo_handle_type_dma_buf_fd`.
const FROM_DMABUF: u32 = 2;

/// One of libdrm_amdgpu's objects.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(*mut c_void);

// SAFETY: libdrm_amdgpu locks its objects itself.
unsafe impl Send for Handle {}
// SAFETY: a shared handle is only passed to those locking functions.
unsafe impl Sync for Handle {}

#[repr(C)]
struct Imported {
    buffer: Handle,
    bytes: u64,
}

/// The functions of a libdrm_amdgpu that stays loaded. Each returns 0 or a negated `errno`, but `file`.
pub(super) struct Libdrm {
    initialize: unsafe extern "C" fn(RawFd, &mut u32, &mut u32, &mut Handle) -> c_int,
    deinitialize: unsafe extern "C" fn(Handle) -> c_int,
    file: unsafe extern "C" fn(Handle) -> RawFd,
    import: unsafe extern "C" fn(Handle, u32, RawFd, &mut Imported) -> c_int,
    free: unsafe extern "C" fn(Handle) -> c_int,
}

static FOUND: OnceLock<Libdrm> = OnceLock::new();

/// Looks for libdrm_amdgpu, for the connections that are opened afterwards.
///
/// Call it with no lock held. It may wait for the dynamic loader, under whose lock a library's
/// constructor may be starting the runtime.
pub fn look_for_libdrm() {
    if FOUND.get().is_none()
        && let Some(libdrm) = Libdrm::find()
    {
        _ = FOUND.set(libdrm);
    }
}

impl Libdrm {
    pub(super) fn found() -> Option<&'static Self> {
        FOUND.get()
    }

    fn find() -> Option<Self> {
        let (_, library, _) = SharedLibrary::defining(INITIALIZE).into_iter().next()?;
        // AMD's runtime would share the file too, and each runtime would replace the other's trap
        // handler. As it is, the driver refuses the second.
        let runtimes = SharedLibrary::defining(c"hsa_init");
        if runtimes.iter().any(|(_, runtime, _)| runtime.symbol(INITIALIZE).is_some()) {
            return None;
        }
        // SAFETY: each field has the type that amdgpu.h gives its function.
        unsafe {
            Some(Self {
                initialize: library.function(INITIALIZE)?,
                deinitialize: library.function(c"amdgpu_device_deinitialize")?,
                file: library.function(c"amdgpu_device_get_fd")?,
                import: library.function(c"amdgpu_bo_import")?,
                free: library.function(c"amdgpu_bo_free")?,
            })
        }
    }

    /// Its device for the GPU of this render node, unless a runtime has taken that. A new device gets
    /// a copy of the node's descriptor.
    pub(super) fn device(&'static self, render: &DriverFile) -> Option<Device> {
        // A driver that a program supplies may have descriptors that the kernel knows nothing of.
        // SAFETY: the descriptor is only asked about.
        let status = fstat(unsafe { std::os::fd::BorrowedFd::borrow_raw(render.fd()) }).ok()?;
        (SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT == SFlag::S_IFCHR)
            .then_some(())?;
        let mut handle = Handle(ptr::null_mut());
        // SAFETY: the descriptor is an open render node, which the call does not take.
        let status = unsafe { (self.initialize)(render.fd(), &mut 0, &mut 0, &mut handle) };
        (status == 0).then(|| Device { libdrm: self, handle }).filter(|device| !device.is_taken())
    }
}

/// Keeps libdrm_amdgpu's file for a GPU open, and so the same for all who ask later.
pub(crate) struct Device {
    libdrm: &'static Libdrm,
    handle: Handle,
}

impl Device {
    pub(super) fn fd(&self) -> RawFd {
        // SAFETY: the device is alive.
        unsafe { (self.libdrm.file)(self.handle) }
    }

    /// Turns away other copies of the runtime, such as the Rust API's beside the C library, and a
    /// forked child's. They share no variable with this one, but do share the file's owner, which has
    /// no other use on a render node.
    pub(super) fn mark_taken(&self) {
        // SAFETY: no signal is sent to the owner of a file that has not asked for any.
        unsafe { libc::fcntl(self.fd(), libc::F_SETOWN, libc::getpid()) };
    }

    /// Whether it may be the parent's, who goes on using it. One that was just made from `render` is
    /// not, and that shows in their having the same owner.
    pub(super) fn may_be_inherited(&self, render: &DriverFile) -> bool {
        // SAFETY: no signal is sent to the owner of a file that has not asked for any.
        let set_owner = |pid: u32| unsafe { libc::fcntl(render.fd(), libc::F_SETOWN, pid) };
        set_owner(std::process::id());
        let is_new = self.is_taken();
        set_owner(0);
        !is_new && host::is_forked()
    }

    fn is_taken(&self) -> bool {
        // SAFETY: it only asks.
        unsafe { libc::fcntl(self.fd(), libc::F_GETOWN) != 0 }
    }

    /// Counts as a user of the dmabuf's handle. The file has one for each buffer, and a graphics
    /// driver may import the same buffer (I3).
    pub(crate) fn import(&self, dmabuf: RawFd) -> Result<Buffer> {
        let mut imported = Imported { buffer: Handle(ptr::null_mut()), bytes: 0 };
        // SAFETY: the device is alive, and the call does not take the descriptor.
        match unsafe { (self.libdrm.import)(self.handle, FROM_DMABUF, dmabuf, &mut imported) } {
            0 => Ok(Buffer { libdrm: self.libdrm, handle: imported.buffer }),
            errno => {
                let cause = std::io::Error::from_raw_os_error(errno.saturating_abs());
                Err(Error::system("amdgpu_bo_import", cause))
            }
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: this holds one count of the device, and each mapping's buffer has gone before it.
        unsafe { (self.libdrm.deinitialize)(self.handle) };
    }
}

/// libdrm_amdgpu closes a buffer's handle when the last of its users is dropped.
pub(crate) struct Buffer {
    libdrm: &'static Libdrm,
    handle: Handle,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this holds one count of the buffer.
        unsafe { (self.libdrm.free)(self.handle) };
    }
}
