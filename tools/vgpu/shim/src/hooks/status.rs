//! Questions about the driver's files: `stat`, `access`, `readlink` and `realpath`.

use std::ffi::{CString, c_char, c_int, c_uint};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem};

use kfd_sys::DeviceFile;

use super::descriptors::with_device;
use super::relative;
use crate::tree::{DRM_MAJOR, LastLink, Node, failure, with_entry, with_node};

/// Linux picks this at boot. It is a usual value.
const KFD_MAJOR: u32 = 235;

// Libraries that were built for glibc before 2.33 call the forms with a version.
hooks! {
    fn [stat, stat64](path: *const c_char, out: *mut libc::stat) -> c_int =
        store(out, of_path(path, LastLink::Follow));
    fn [lstat, lstat64](path: *const c_char, out: *mut libc::stat) -> c_int =
        store(out, of_path(path, LastLink::Keep));
    fn [__xstat, __xstat64](version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int =
        store(out, of_path(path, LastLink::Follow));
    fn [__lxstat, __lxstat64](version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int =
        store(out, of_path(path, LastLink::Keep));
    fn [fstat, fstat64](fd: c_int, out: *mut libc::stat) -> c_int = store(out, of_descriptor(fd));
    fn [__fxstat, __fxstat64](version: c_int, fd: c_int, out: *mut libc::stat) -> c_int =
        store(out, of_descriptor(fd));
    fn [fstatat, fstatat64](fd: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int)
        -> c_int = status_at(fd, path, out, flags);
    fn [__fxstatat, __fxstatat64](
        version: c_int, fd: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int
    ) -> c_int = status_at(fd, path, out, flags);
    fn [statx](fd: c_int, path: *const c_char, flags: c_int, mask: c_uint, out: *mut libc::statx)
        -> c_int = relative::again(fd, path, |whole| libc::statx(fd, whole, flags, mask, out))
            .or_else(|| store(out, of_either(fd, path, flags).map(|status| status.map(extended))));

    fn [access, eaccess, euidaccess](path: *const c_char, mode: c_int) -> c_int =
        with_node(path, |_, node| permit(&node, mode));
    fn [faccessat](fd: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int =
        relative::again(fd, path, |whole| libc::faccessat(fd, whole, mode, flags))
            .or_else(|| with_node(path, |_, node| permit(&node, mode)));

    fn [readlink](path: *const c_char, out: *mut c_char, size: usize) -> libc::ssize_t =
        read_link(path, out, size);
    fn [__readlink_chk](path: *const c_char, out: *mut c_char, size: usize, room: usize)
        -> libc::ssize_t = read_link(path, out, size.min(room));
    fn [readlinkat](fd: c_int, path: *const c_char, out: *mut c_char, size: usize)
        -> libc::ssize_t = relative::again(fd, path, |whole| libc::readlink(whole, out, size))
            .or_else(|| read_link(path, out, size));
    fn [getxattr, lgetxattr](path: *const c_char, name: *const c_char, out: *mut u8, size: usize)
        -> libc::ssize_t = with_entry(path, LastLink::Keep, |_, _| failure(libc::EOPNOTSUPP));
    fn [realpath](path: *const c_char, out: *mut c_char) -> *mut c_char =
        with_node(path, |path, _| canonical(path, out));
    fn [__realpath_chk](path: *const c_char, out: *mut c_char, size: usize) -> *mut c_char =
        with_node(path, |path, _| canonical(path, out));
}

type Status = Option<io::Result<libc::stat>>;

/// # Safety
///
/// `out` is null or valid for a write.
unsafe fn store<T>(out: *mut T, status: Option<io::Result<T>>) -> Option<io::Result<c_int>> {
    Some(status?.and_then(|status| {
        if out.is_null() {
            return failure(libc::EFAULT);
        }
        // SAFETY: the caller's `out` is valid for a write unless it is null, and it is not.
        unsafe { out.write(status) };
        Ok(0)
    }))
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn of_path(path: *const c_char, last_link: LastLink) -> Status {
    // SAFETY: the caller passes null or a C string, as `with_entry` needs.
    unsafe { with_entry(path, last_link, |path, node| Ok(describe(path, &node))) }
}

/// # Safety
///
/// `path` is null or a C string, and `out` has room for `size` bytes.
unsafe fn read_link(
    path: *const c_char,
    out: *mut c_char,
    size: usize,
) -> Option<io::Result<libc::ssize_t>> {
    let serve = |_: &Path, node| {
        let Node::Link(target) = node else { return failure(libc::EINVAL) };
        let target = target.as_os_str().as_bytes();
        let bytes = target.len().min(size);
        // SAFETY: the caller has room for `size` bytes, and no more are written.
        unsafe { out.cast::<u8>().copy_from_nonoverlapping(target.as_ptr(), bytes) };
        Ok(bytes as libc::ssize_t)
    };
    // SAFETY: the caller passes null or a C string, as `with_entry` needs.
    unsafe { with_entry(path, LastLink::Keep, serve) }
}

fn of_descriptor(fd: c_int) -> Status {
    with_device(fd, |_, device| Ok(describe(Path::new(&device.to_string()), &Node::Device(device))))
        .or_else(|| Some(Ok(describe(&relative::folder_of(fd)?, &Node::Folder(Vec::new())))))
}

/// # Safety
///
/// As for `fstatat`.
unsafe fn status_at(
    fd: c_int,
    path: *const c_char,
    out: *mut libc::stat,
    flags: c_int,
) -> Option<io::Result<c_int>> {
    // SAFETY: the caller passes null or a C string as `path`, and null or room for a `stat` as `out`.
    unsafe {
        relative::again(fd, path, |whole| libc::fstatat(fd, whole, out, flags))
            .or_else(|| store(out, of_either(fd, path, flags)))
    }
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn of_either(fd: c_int, path: *const c_char, flags: c_int) -> Status {
    // SAFETY: the caller passes null or a C string, whose first byte is read only if it is not null.
    unsafe {
        let no_path = flags & libc::AT_EMPTY_PATH != 0 && (path.is_null() || *path == 0);
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let last_link = if follows { LastLink::Follow } else { LastLink::Keep };
        if no_path { of_descriptor(fd) } else { of_path(path, last_link) }
    }
}

/// A number that stands for `path`, as an inode's does.
pub fn inode(path: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(path)
}

/// The type and permission bits of a node.
pub fn mode_of(node: &Node) -> libc::mode_t {
    match node {
        Node::Device(_) => libc::S_IFCHR | 0o666,
        Node::Text(_) | Node::Denied => libc::S_IFREG | 0o444,
        Node::Folder(_) => libc::S_IFDIR | 0o555,
        Node::Link(_) => libc::S_IFLNK | 0o777,
    }
}

fn describe(path: &Path, node: &Node) -> libc::stat {
    // SAFETY: the struct holds only integers.
    let mut status: libc::stat = unsafe { mem::zeroed() };
    status.st_ino = inode(path);
    status.st_mode = mode_of(node);
    status.st_nlink = 1;
    status.st_blksize = 4096;
    match *node {
        Node::Device(DeviceFile::Kfd) => status.st_rdev = libc::makedev(KFD_MAJOR, 0),
        Node::Device(DeviceFile::Render(minor)) => status.st_rdev = libc::makedev(DRM_MAJOR, minor),
        Node::Text(ref contents) => status.st_size = contents.len() as libc::off_t,
        Node::Device(_) | Node::Denied | Node::Folder(_) | Node::Link(_) => {}
    }
    status
}

fn extended(status: libc::stat) -> libc::statx {
    // SAFETY: the struct holds only integers.
    let mut extended: libc::statx = unsafe { mem::zeroed() };
    extended.stx_mask = libc::STATX_BASIC_STATS;
    extended.stx_ino = status.st_ino;
    extended.stx_mode = status.st_mode as u16;
    extended.stx_nlink = status.st_nlink as u32;
    extended.stx_blksize = status.st_blksize as u32;
    extended.stx_size = status.st_size as u64;
    extended.stx_rdev_major = libc::major(status.st_rdev);
    extended.stx_rdev_minor = libc::minor(status.st_rdev);
    extended
}

fn permit(node: &Node, wanted: c_int) -> io::Result<c_int> {
    let granted = (mode_of(node) & libc::S_IRWXO) as c_int;
    if wanted & !granted == 0 { Ok(0) } else { failure(libc::EACCES) }
}

/// The tidy path that [`with_node`] gives leads through no link, so it is canonical.
///
/// # Safety
///
/// `out` is null or has room for `PATH_MAX` bytes.
unsafe fn canonical(path: &Path, out: *mut c_char) -> io::Result<*mut c_char> {
    let tidy = CString::new(path.as_os_str().as_bytes())?;
    if tidy.count_bytes() >= libc::PATH_MAX as usize {
        return failure(libc::ENAMETOOLONG);
    }
    // SAFETY: it fits in `PATH_MAX` bytes.
    Ok(unsafe {
        if out.is_null() { libc::strdup(tidy.as_ptr()) } else { libc::strcpy(out, tidy.as_ptr()) }
    })
}
