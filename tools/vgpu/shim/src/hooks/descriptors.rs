//! Calls on an open device, and changes to the address space that the driver must see.

use std::ffi::{c_int, c_long, c_ulong, c_void};
use std::io;

use hsa_vgpu::SoftwareGpu;
use kfd_sys::{DeviceFile, Driver, Linux, Mapping};

use crate::{bypass, instance};

hooks! {
    // The kernel reads only the low half of a request, which callers often sign-extend.
    fn [ioctl](fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int =
        with_device(fd, |gpu, _| gpu.ioctl(fd, request as u32, argument).map(|()| 0));
    fn [mmap, mmap64](
        address: usize, length: usize, protection: c_int, flags: c_int, fd: c_int, offset: u64
    ) -> *mut c_void = map(Mapping { address, length, protection, flags, fd, offset });
    fn [munmap](address: *mut c_void, length: usize) -> c_int =
        with_running(|gpu| gpu.munmap(address, length).map(|()| 0));
    // Open MPI overwrites the two functions above with its own, which go on to this one.
    fn [syscall](number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: u64)
        -> c_long = match number {
            libc::SYS_mmap => {
                let (protection, flags, fd) = (c as c_int, d as c_int, e as c_int);
                map(Mapping { address: a, length: b, protection, flags, fd, offset: f })
                    .map(|mapped| mapped.map(|start| start as c_long))
            }
            libc::SYS_munmap => with_running(|gpu| gpu.munmap(a as *mut c_void, b).map(|()| 0)),
            // The software GPU keeps its memory in the process's descriptors, so it could not serve
            // a thread that has left them.
            libc::SYS_close_range if c as u32 & libc::CLOSE_RANGE_UNSHARE != 0 => {
                refuse(libc::ENOSYS)
            }
            _ => None,
        };
    fn [madvise](_address: *mut c_void, length: usize, advice: c_int) -> c_int =
        if advice == MADV_COLLAPSE && length > MOST_COLLAPSED { refuse(libc::EINVAL) } else { None };
}

/// The `libc` crate has it only for glibc.
const MADV_COLLAPSE: c_int = 25;
/// Huge pages commit all of a host pool's buffer, as a real driver would. A longer one stays sparse,
/// so that a small host can stand in for a large one.
const MOST_COLLAPSED: usize = 2 << 30;

/// Answers as a kernel without the feature would, once the software GPU has started.
fn refuse<T>(errno: c_int) -> Option<io::Result<T>> {
    with_running(|_| Err(io::Error::from_raw_os_error(errno)))
}

/// Applies `serve` if `fd` is an emulated device, with the hooks switched off.
pub fn with_device<T>(fd: c_int, serve: impl FnOnce(&SoftwareGpu, DeviceFile) -> T) -> Option<T> {
    if fd < 0 || !instance::exists() {
        return None;
    }
    bypass::enter(|| instance::device_of(fd).map(|(gpu, device)| serve(gpu, device)))
}

fn with_running<T>(serve: impl FnOnce(&SoftwareGpu) -> T) -> Option<T> {
    let gpu = instance::running()?;
    bypass::enter(|| Some(serve(gpu)))
}

/// # Safety
///
/// As for `mmap`.
unsafe fn map(mut mapping: Mapping) -> Option<io::Result<*mut c_void>> {
    if mapping.flags & libc::MAP_ANONYMOUS != 0 {
        mapping.fd = -1;
    }
    // SAFETY: the caller of `mmap` owns whatever a fixed mapping replaces.
    let serve = |gpu: &SoftwareGpu| unsafe { gpu.mmap(mapping) };
    with_device(mapping.fd, |gpu, _| serve(gpu)).or_else(|| {
        with_running(|gpu| {
            // A fixed mapping may replace memory that the GPU is using.
            if mapping.flags & libc::MAP_FIXED != 0 {
                return serve(gpu);
            }
            // SAFETY: it replaces nothing.
            let start = unsafe { Linux.mmap(mapping) }?;
            gpu.note_new_mapping(start as usize, mapping.length);
            Ok(start)
        })
    })
}
