//! Descriptors of the driver's folders, and paths that start from one.
//!
//! Such a descriptor leads to an empty memfd whose name is the folder's path, so duplicates and
//! forked children need no bookkeeping. It cannot become the working directory.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use crate::bypass;
use crate::tree::{self, LastLink};

const NAME: &str = "vgpu-folder ";

/// Spares programs that open no such folder a system call for each of their own descriptors.
static ANY_OPENED: AtomicBool = AtomicBool::new(false);

fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn link(fd: c_int) -> String {
    format!("/proc/thread-self/fd/{fd}")
}

pub fn open_folder(path: &Path, close_on_exec: bool) -> io::Result<OwnedFd> {
    let name = CString::new(format!("{NAME}{}", path.display()))?;
    // Relaxed: whoever is given the descriptor is given it after this.
    ANY_OPENED.store(true, Ordering::Relaxed);
    // With `O_PATH`, reading fails, as it does for a folder.
    let flags = libc::O_PATH | if close_on_exec { libc::O_CLOEXEC } else { 0 };
    // SAFETY: both names are C strings, and both descriptors are new.
    unsafe {
        let file = checked(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC))?;
        let file = OwnedFd::from_raw_fd(file);
        let link = CString::new(link(file.as_raw_fd()))?;
        Ok(OwnedFd::from_raw_fd(checked(libc::open(link.as_ptr(), flags))?))
    }
}

/// The driver's folder that `fd` is, if it is one.
pub fn folder_of(fd: c_int) -> Option<PathBuf> {
    if fd < 0 || !ANY_OPENED.load(Ordering::Relaxed) {
        return None;
    }
    let target = bypass::enter(|| fs::read_link(link(fd)).ok())?;
    let name = target.to_str()?.strip_prefix("/memfd:")?.strip_suffix(" (deleted)")?;
    name.strip_prefix(NAME).map(PathBuf::from)
}

/// If `path` starts from one of the driver's folders, has `call` ask again with the whole path.
/// That may lead out of the driver's tree.
///
/// # Safety
///
/// `path` is null or a C string.
pub unsafe fn again<T: Default + PartialOrd>(
    folder: c_int,
    path: *const c_char,
    call: impl FnOnce(*const c_char) -> T,
) -> Option<io::Result<T>> {
    // SAFETY: the caller passes null or a C string, and it is not null.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    let path = path.first().is_some_and(|&first| first != b'/').then(|| OsStr::from_bytes(path))?;
    let whole = folder_of(folder)?.join(path);
    let whole = bypass::enter(|| Some(tree::tidy(&whole, LastLink::Keep)))?;
    let whole = CString::new(whole.into_os_string().into_vec()).ok()?;
    Some(checked(call(whole.as_ptr())))
}
