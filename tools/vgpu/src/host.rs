//! What the software GPU asks of the real kernel.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{OwnedFd, RawFd};
use std::{io, ptr};

use nix::sched;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::{self, Pid, SysconfVar};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A positive error number.
pub(crate) type Errno = i32;

pub(crate) const PAGE: u64 = 4096;

/// The end of the addresses that a process and its GPUs share.
pub(crate) const ADDRESS_LIMIT: u64 = 1 << 47;

pub(crate) fn page_floor(address: u64) -> u64 {
    address & !(PAGE - 1)
}

pub(crate) fn errno_of(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

/// The symbol of an error number, or the number if it has none.
pub(crate) fn errno_name(errno: Errno) -> String {
    match nix::errno::Errno::from_raw(errno) {
        nix::errno::Errno::UnknownErrno => errno.to_string(),
        known => format!("{known:?}"),
    }
}

pub(crate) fn ensure(condition: bool, errno: Errno) -> Result<(), Errno> {
    if condition { Ok(()) } else { Err(errno) }
}

pub(crate) fn memfd(name: &CStr) -> Result<OwnedFd, Errno> {
    memfd_create(name, MFdFlags::MFD_CLOEXEC).map_err(|errno| errno as Errno)
}

/// The device and inode of an open file, which its duplicates share.
pub(crate) type FileId = (u64, u64);

pub(crate) fn file_id(fd: RawFd) -> Result<FileId, Errno> {
    let mut status = MaybeUninit::<libc::stat>::zeroed();
    // A preloaded library fakes libc's fstat for these very files, so ask the kernel.
    // SAFETY: the buffer is a whole `stat`.
    let result = unsafe { libc::syscall(libc::SYS_fstat, fd, status.as_mut_ptr()) };
    ensure(result == 0, libc::EBADF)?;
    // SAFETY: zeros are a valid `stat`.
    let status = unsafe { status.assume_init() };
    Ok((status.st_dev, status.st_ino))
}

pub(crate) fn nanoseconds(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| time.num_nanoseconds() as u64)
}

fn sysconf(name: SysconfVar) -> u64 {
    unistd::sysconf(name).ok().flatten().unwrap_or(1).max(1) as u64
}

pub(crate) fn processors() -> u64 {
    sysconf(SysconfVar::_NPROCESSORS_ONLN)
}

pub(crate) fn ram_bytes() -> u64 {
    sysconf(SysconfVar::_PHYS_PAGES) * sysconf(SysconfVar::PAGE_SIZE)
}

/// The whole pages around a range, as system calls take them. nix's would refuse the null page,
/// which a program can name.
fn pages(range: &Range<u64>) -> (*mut c_void, usize) {
    let start = page_floor(range.start);
    (start as *mut c_void, (range.end - start) as usize)
}

/// Whether the process has a mapping, of any protection, all over `range`.
pub(crate) fn is_reserved(range: &Range<u64>) -> bool {
    let (start, length) = pages(range);
    // SAFETY: an asynchronous msync only looks at the list of mappings.
    unsafe { libc::msync(start, length, libc::MS_ASYNC) == 0 }
}

/// Whether touching `range` would succeed now. This is what spares the emulator a signal handler.
pub(crate) fn is_accessible(range: &Range<u64>, write: bool) -> bool {
    let (start, length) = pages(range);
    let advice = if write { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: populating pages changes no contents.
    unsafe { libc::madvise(start, length, advice) == 0 }
}

/// Why the software GPU cannot run on this kernel, if it cannot.
pub(crate) fn why_unsupported() -> Option<&'static str> {
    let on_stack = 0u8;
    let address = &raw const on_stack as u64;
    // The kernel's own word, which a test of the runtime leaves alone when it replaces `sysconf`.
    // SAFETY: getauxval has no preconditions.
    if unsafe { libc::getauxval(libc::AT_PAGESZ) } != PAGE {
        Some("this kernel's pages are larger than the 4 KiB that the software GPU needs")
    } else if !is_accessible(&(address..address + 1), false) {
        Some("this kernel lacks MADV_POPULATE_READ; the software GPU needs Linux 5.14")
    } else {
        None
    }
}

/// Keeps a mapping out of forked children.
pub(crate) fn keep_from_children(range: &Range<u64>) {
    let (start, length) = pages(range);
    // SAFETY: the advice changes nothing in this process.
    unsafe { libc::madvise(start, length, libc::MADV_DONTFORK) };
}

fn check_user(address: u64, bytes: usize, write: bool) -> Result<(), Errno> {
    let end = address.checked_add(bytes as u64).ok_or(libc::EFAULT)?;
    ensure(is_accessible(&(address..end), write), libc::EFAULT)
}

/// The kernel's `copy_from_user`.
pub(crate) fn read_user<T>(address: u64, value: &mut T) -> Result<(), Errno>
where
    T: FromBytes + IntoBytes + ?Sized,
{
    let bytes = value.as_mut_bytes();
    if !bytes.is_empty() {
        check_user(address, bytes.len(), false)?;
        // SAFETY: the source is readable, and cannot be the exclusively borrowed destination.
        unsafe { ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
    }
    Ok(())
}

/// Reads an array whose length the caller of an ioctl chose.
pub(crate) fn read_user_array<T>(address: u64, count: u32) -> Result<Vec<T>, Errno>
where
    T: FromBytes + IntoBytes + Clone,
{
    // The limit of the kernel's kmalloc.
    ensure(count as usize * size_of::<T>() <= 4 << 20, libc::ENOMEM)?;
    let mut items = vec![T::new_zeroed(); count as usize];
    read_user(address, &mut items[..])?;
    Ok(items)
}

/// The kernel's `copy_to_user`. The address must come from an ioctl, whose caller vouches for it.
pub(crate) fn write_user<T>(address: u64, value: &T) -> Result<(), Errno>
where
    T: IntoBytes + Immutable + ?Sized,
{
    let bytes = value.as_bytes();
    if !bytes.is_empty() {
        check_user(address, bytes.len(), true)?;
        // SAFETY: the destination is writable, and `Driver::ioctl` lets the driver write there.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
    }
    Ok(())
}

/// Runs `spawn` with every signal blocked, so that the threads it starts take none of the program's.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let result = spawn();
    // Only a bad `SigmaskHow` makes either call fail.
    _ = before.and_then(|before| before.thread_set_mask());
    result
}

pub(crate) fn current_core() -> Option<usize> {
    sched::sched_getcpu().ok()
}

/// Moves this thread off a core, if it may use another. It is free to come back.
pub(crate) fn leave_core(core: usize) {
    let this = Pid::from_raw(0);
    let Ok(allowed) = sched::sched_getaffinity(this) else { return };
    let mut others = allowed;
    if others.unset(core).and_then(|()| sched::sched_setaffinity(this, &others)).is_ok() {
        _ = sched::sched_setaffinity(this, &allowed);
    }
}
