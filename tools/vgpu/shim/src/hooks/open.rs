//! Opening the driver's files.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;

use kfd_sys::Driver;

use super::relative;
use crate::instance;
use crate::tree::{Node, failure, with_node};

hooks! {
    fn [open, open64](path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int =
        descriptor(path, flags);
    fn [__open_2, __open64_2](path: *const c_char, flags: c_int) -> c_int = descriptor(path, flags);
    fn [openat, openat64](folder: c_int, path: *const c_char, flags: c_int, mode: libc::mode_t)
        -> c_int = descriptor_at(folder, path, flags, mode);
    fn [__openat_2, __openat64_2](folder: c_int, path: *const c_char, flags: c_int) -> c_int =
        descriptor_at(folder, path, flags, 0);
    fn [fopen, fopen64](path: *const c_char, mode: *const c_char) -> *mut libc::FILE =
        with_node(path, |path, node| stream(path, node, CStr::from_ptr(mode)));
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn descriptor(path: *const c_char, flags: c_int) -> Option<io::Result<c_int>> {
    // SAFETY: the caller passes null or a C string, as `with_node` needs.
    unsafe { with_node(path, |path, node| open_node(path, node, flags).map(OwnedFd::into_raw_fd)) }
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn descriptor_at(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mode: libc::mode_t,
) -> Option<io::Result<c_int>> {
    // SAFETY: the caller passes null or a C string, as both calls need. `whole` is a C string.
    unsafe {
        relative::again(folder, path, |whole| libc::open(whole, flags, mode))
            .or_else(|| descriptor(path, flags))
    }
}

fn stream(path: &Path, node: Node, mode: &CStr) -> io::Result<*mut libc::FILE> {
    let has = |letter| mode.to_bytes().contains(&letter);
    let access = if has(b'r') && !has(b'+') { libc::O_RDONLY } else { libc::O_RDWR };
    if matches!(node, Node::Denied) && access == libc::O_RDONLY {
        return denied_stream();
    }
    let fd = open_node(path, node, access | if has(b'e') { libc::O_CLOEXEC } else { 0 })?;
    // SAFETY: an open descriptor and a C string.
    let stream = unsafe { libc::fdopen(fd.as_raw_fd(), mode.as_ptr()) };
    if stream.is_null() {
        return Err(io::Error::last_os_error());
    }
    let _owned_by_stream = fd.into_raw_fd();
    Ok(stream)
}

/// ROCr skips a GPU whose files cannot be read, but gives up if they cannot be opened.
fn denied_stream() -> io::Result<*mut libc::FILE> {
    /// glibc's `cookie_io_functions_t`.
    #[repr(C)]
    struct Functions {
        read: extern "C" fn(*mut c_void, *mut c_char, usize) -> libc::ssize_t,
        write_seek_close: [usize; 3],
    }
    unsafe extern "C" {
        fn fopencookie(cookie: usize, mode: *const c_char, functions: Functions)
        -> *mut libc::FILE;
    }
    extern "C" fn read(_: *mut c_void, _: *mut c_char, _: usize) -> libc::ssize_t {
        // SAFETY: libc gives the address of this thread's `errno`.
        unsafe { *libc::__errno_location() = libc::EPERM };
        -1
    }
    // SAFETY: the mode is a C string, and the functions that are null are optional.
    let stream =
        unsafe { fopencookie(0, c"r".as_ptr(), Functions { read, write_seek_close: [0; 3] }) };
    if stream.is_null() { Err(io::Error::last_os_error()) } else { Ok(stream) }
}

fn open_node(path: &Path, node: Node, flags: c_int) -> io::Result<OwnedFd> {
    match node {
        Node::Folder(_) if flags & libc::O_ACCMODE != libc::O_RDONLY => failure(libc::EISDIR),
        Node::Folder(_) => relative::open_folder(path, flags & libc::O_CLOEXEC != 0),
        _ if flags & libc::O_DIRECTORY != 0 => failure(libc::ENOTDIR),
        Node::Device(device) => {
            let fd = instance::start().open(device)?;
            // SAFETY: a new descriptor.
            Ok(unsafe { OwnedFd::from_raw_fd(fd) })
        }
        // No descriptor fails a `read` in this way, so its error comes a call early.
        Node::Denied => failure(libc::EPERM),
        Node::Link(_) => failure(libc::ELOOP),
        Node::Text(_) if flags & libc::O_ACCMODE != libc::O_RDONLY => failure(libc::EACCES),
        Node::Text(contents) => memory_file(&contents, flags & libc::O_CLOEXEC != 0),
    }
}

fn memory_file(contents: &[u8], close_on_exec: bool) -> io::Result<OwnedFd> {
    let flags = if close_on_exec { libc::MFD_CLOEXEC } else { 0 };
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"vgpu-sysfs".as_ptr(), flags) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: a new descriptor.
    let file = unsafe { File::from_raw_fd(fd) };
    file.write_all_at(contents, 0)?;
    Ok(file.into())
}
