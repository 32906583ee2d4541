//! The boundary between user space and the kernel driver.

use std::ffi::{OsString, c_int, c_void};
use std::fmt;
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use crate::Notice;

/// Where Linux publishes the KFD topology tree.
pub const TOPOLOGY_ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// Where Linux publishes the parameters of the amdgpu module.
pub(crate) const PARAMETER_ROOT: &str = "/sys/module/amdgpu/parameters";

/// A device file of the driver. It displays as its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceFile {
    /// `/dev/kfd`.
    Kfd,
    /// `/dev/dri/renderD<minor>`.
    Render(u32),
}

impl fmt::Display for DeviceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kfd => f.write_str("/dev/kfd"),
            Self::Render(minor) => write!(f, "/dev/dri/renderD{minor}"),
        }
    }
}

/// The arguments of `mmap(2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The wanted address, or 0.
    pub address: usize,
    /// The length in bytes.
    pub length: usize,
    /// `PROT_*` bits.
    pub protection: c_int,
    /// `MAP_*` bits.
    pub flags: c_int,
    /// A descriptor from [`Driver::open`], or -1 for anonymous memory.
    pub fd: RawFd,
    /// The offset that the driver gave out. Doorbell offsets have bit 63 set (D1).
    pub offset: u64,
}

/// Everything that a runtime asks of the kernel driver.
///
/// Each method is one system call, unless it says otherwise, and fails with that call's errno
/// ([`io::Error::raw_os_error`]). None retries. All may be called from any thread at once. A
/// method that a later release adds will have a default.
///
/// # Safety
///
/// Callers dereference the mappings that an implementation returns, and free memory once it
/// reports that the GPU has let go of it. It must keep every such promise that Linux keeps.
pub unsafe trait Driver: Send + Sync + 'static {
    /// Reads a file of the topology tree. `path` is relative to [`TOPOLOGY_ROOT`].
    fn read_topology(&self, path: &Path) -> io::Result<String>;

    /// Names the entries of a folder of the topology tree, in no particular order.
    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>>;

    /// Reads a parameter of the amdgpu module, such as `cwsr_enable`. One that it does not have is
    /// `ENOENT`, which is all that the default answers.
    fn read_parameter(&self, name: &str) -> io::Result<String> {
        _ = name;
        Err(io::Error::from_raw_os_error(libc::ENOENT))
    }

    /// Why the GPU with this `gpu_id` was reset, in words for the user. Linux tells only its own log,
    /// so the default knows of no cause.
    fn reset_cause(&self, gpu_id: u32) -> Option<String> {
        _ = gpu_id;
        None
    }

    /// Whether the runtime should debug its allocations, and so give [notices](Self::notify), though its
    /// user has not asked. This is no system call.
    fn wants_notices(&self) -> bool {
        false
    }

    /// Passes on something that a checker of kernels needs. This is no system call, and the default
    /// does nothing.
    fn notify(&self, notice: Notice<'_>) {
        _ = notice;
    }

    /// Opens a device for reading and writing, close-on-exec. One that it does not know is `ENOENT`.
    fn open(&self, device: DeviceFile) -> io::Result<RawFd>;

    /// Closes a descriptor.
    ///
    /// # Safety
    ///
    /// The caller owns `fd`, which came from this driver, and does not use it again.
    unsafe fn close(&self, fd: RawFd);

    /// Gives the calling thread a descriptor table of its own, in which only `fd` stays open. That
    /// takes two calls of `close_range(2)`. The default answers `ENOSYS`, which suits a driver that
    /// needs descriptors of the process's to serve a call.
    ///
    /// # Safety
    ///
    /// Nothing on this thread uses another of the process's descriptors afterwards.
    unsafe fn keep_only_descriptor(&self, fd: RawFd) -> io::Result<()> {
        _ = fd;
        Err(io::Error::from_raw_os_error(libc::ENOSYS))
    }

    /// Makes one `ioctl(2)` call.
    ///
    /// # Safety
    ///
    /// `argument` is valid for reads and writes of the size that `request` encodes. Every address
    /// inside it is valid for what the driver and the GPU do with it, for as long as they do.
    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()>;

    /// Makes one `mmap(2)` call, for a device or for anonymous memory.
    ///
    /// # Safety
    ///
    /// With `MAP_FIXED`, the caller owns the range and nothing refers to its old contents.
    unsafe fn mmap(&self, mapping: Mapping) -> io::Result<*mut c_void>;

    /// Makes one `munmap(2)` call.
    ///
    /// # Safety
    ///
    /// The caller owns the range, and nothing refers to it afterwards.
    unsafe fn munmap(&self, address: *mut c_void, length: usize) -> io::Result<()>;
}
