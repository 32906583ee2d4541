//! Calls into the driver, through `/dev/kfd` or a render node. Any thread may call anything here.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::Arc;

use kfd_sys::drm::{GemClose, Info};
use kfd_sys::kfd::{DestroyEvent, ExportDmabuf, FreeMemory, Svm, SvmAttribute, UnmapMemory};
use kfd_sys::{DeviceFile, Driver, Ioctl};
use zerocopy::{FromBytes, IntoBytes};

use super::fork::ForkMark;
use super::private_table::PrivateTable;
use crate::error::{Error, Result};
use crate::machine::topology::Node;
use crate::report::{HostFiles, startup};

/// Calls that give something back. What they hold is lost if they fail, and the kernel's own
/// allocations in them can fail for a moment, so they are made twice.
/// `DESTROY_QUEUE` is not among them, since it fails only after it has done its work (Q11).
const RELEASES: [u32; 4] =
    [UnmapMemory::REQUEST, FreeMemory::REQUEST, DestroyEvent::REQUEST, GemClose::REQUEST];

/// An open device file.
pub struct DriverFile {
    driver: Arc<dyn Driver>,
    fd: RawFd,
    mark: ForkMark,
}

impl DriverFile {
    pub(super) fn open(driver: &Arc<dyn Driver>, mark: ForkMark, file: DeviceFile) -> Result<Self> {
        let fd = driver.open(file).map_err(|cause| {
            let error = Error::system(format_args!("cannot open {file}"), cause);
            let explain = |errno| startup::cannot_open(&HostFiles::this(), file, errno);
            error.raw_os_error().and_then(explain).into_iter().fold(error, Error::advice)
        })?;
        Ok(Self { driver: driver.clone(), fd, mark })
    }

    /// The same file, which has the number `fd` in a private table.
    pub(super) fn copy_in(&self, table: &Arc<PrivateTable>, fd: RawFd) -> Self {
        Self { driver: table.clone(), fd, mark: self.mark.clone() }
    }

    /// Opens another device of the same driver.
    pub(super) fn open_beside(&self, file: DeviceFile) -> Result<Self> {
        Self::open(&self.driver, self.fork_mark(), file)
    }

    /// Makes this descriptor one of another open file of the same device.
    pub(super) fn become_copy_of(&mut self, fd: RawFd) -> Result<()> {
        // SAFETY: this owns the descriptor that is replaced, and nobody else is using it.
        match unsafe { libc::dup3(fd, self.fd, libc::O_CLOEXEC) } {
            -1 => Err(Error::system("dup3", std::io::Error::last_os_error())),
            _ => Ok(()),
        }
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    pub(crate) fn fd(&self) -> RawFd {
        self.fd
    }

    /// Whether this is a forked child's copy. The child has neither the driver's state nor the
    /// mappings and threads, so it must leave inherited objects alone, even to drop them (P3).
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.mark.is_inherited()
    }

    /// For those who ask in every call, and would otherwise follow several pointers.
    pub fn fork_mark(&self) -> ForkMark {
        self.mark.clone()
    }

    /// Fails in a forked child.
    #[inline]
    pub fn check_owner(&self) -> Result<()> {
        self.mark.check_owner()
    }

    /// Makes an ioctl, again if a signal interrupts it (P6). The kernel writes its answers into
    /// `arguments` even when it fails.
    ///
    /// # Safety
    ///
    /// Every address in `arguments` is valid for what the driver and the GPU do with it, for as
    /// long as they do. The call takes no memory from under the GPU or a Rust reference.
    pub(crate) unsafe fn call<T: Ioctl>(&self, arguments: &mut T) -> Result<()> {
        // SAFETY: `T` is the request's own argument, and the caller vouches for its contents.
        unsafe { self.request(T::NAME, T::REQUEST, arguments.as_mut_bytes()) }
    }

    /// Sets or gets attributes of the process's ordinary pages (M15).
    ///
    /// # Safety
    ///
    /// The GPUs may do with the pages what the attributes that are set allow.
    pub(crate) unsafe fn svm(
        &self,
        op: u32,
        pages: &Range<u64>,
        list: &mut [SvmAttribute],
    ) -> Result<()> {
        let (start_addr, size) = (pages.start, pages.end - pages.start);
        let header = Svm { start_addr, size, op, nattr: list.len() as u32 };
        let mut words = vec![0_u64; (size_of::<Svm>() + size_of_val(list)) / 8];
        words.as_mut_bytes().copy_from_slice(&[header.as_bytes(), list.as_bytes()].concat());
        let request = Svm::REQUEST + ((size_of_val(list) as u32) << 16);
        // SAFETY: the request's size field counts the attributes, and the caller vouches for them.
        unsafe { self.request(Svm::NAME, request, words.as_mut_bytes()) }?;
        list.as_mut_bytes().copy_from_slice(&words.as_bytes()[size_of::<Svm>()..]);
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Self::call`], and `arguments` is as long as `request` says.
    unsafe fn request(&self, name: &str, request: u32, arguments: &mut [u8]) -> Result<()> {
        self.check_owner()?;
        let mut first_failure = None;
        loop {
            // SAFETY: `arguments` is the request's own struct, and the caller keeps valid whatever its
            // addresses name.
            let result =
                unsafe { self.driver.ioctl(self.fd, request, arguments.as_mut_ptr().cast()) };
            tracing::trace!(?result, "ioctl {name}");
            match result {
                Ok(()) => return Ok(()),
                Err(cause) if matches!(cause.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) => {}
                Err(cause) if first_failure.is_none() && RELEASES.contains(&request) => {
                    first_failure = Some(cause)
                }
                Err(cause) => return Err(Error::system(name, first_failure.unwrap_or(cause))),
            }
        }
    }

    /// Makes an ioctl that involves no memory, and returns its answers.
    pub(crate) fn ask<T: Harmless>(&self, mut arguments: T) -> Result<T> {
        // SAFETY: a harmless call follows no address and frees nothing.
        unsafe { self.call(&mut arguments) }.map(|()| arguments)
    }

    /// A new dmabuf of the buffer with this handle, in the same descriptor table as this file.
    pub(crate) fn export_dmabuf(&self, handle: u64) -> Result<Self> {
        let request = ExportDmabuf { handle, flags: libc::O_CLOEXEC as u32, dmabuf_fd: 0 };
        let fd = self.ask(request)?.dmabuf_fd as RawFd;
        Ok(Self { driver: self.driver.clone(), fd, mark: self.mark.clone() })
    }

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

impl Drop for DriverFile {
    fn drop(&mut self) {
        // A child may have closed the descriptor, and given its number to another file.
        if !self.is_inherited() {
            // SAFETY: this owns the descriptor.
            unsafe { self.driver.close(self.fd) };
        }
    }
}

/// An ioctl that cannot break memory safety, whatever its arguments.
pub trait Harmless: Ioctl + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! harmless {
    ($device:ident: $($name:ident)*) => {$(
        impl sealed::Sealed for kfd_sys::$device::$name {}
        impl Harmless for kfd_sys::$device::$name {}
    )*};
}

harmless! { drm: PrimeImport GemMmap }
harmless! { kfd:
    GetVersion AcquireVm SetMemoryPolicy SetXnackMode RuntimeEnable GetClockCounters AvailableMemory
    CreateEvent DestroyEvent SetEvent DestroyQueue AllocQueueGws ExportDmabuf ImportDmabuf
}
