//! Writes the files that the user names.
//!
//! A stream is written to as it is. A plain file is replaced in one step, so that a failure leaves
//! the old one, unless a new file could not stand in for it. Symbolic links stay in either case.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub enum Destination {
    Stream(Stream),
    Plain(PlainFile),
}

pub enum Stream {
    /// One that the command inherited, as for `/dev/stdout`. Opening that name again would lose the
    /// position in the file behind it.
    Descriptor(File),
    /// A pipe or a device. It is opened late, since a pipe's reader may be busy with another.
    Named(PathBuf),
}

/// A path without symbolic links, where there is a plain file or nothing.
pub struct PlainFile(PathBuf);

/// New contents that nobody sees yet. Dropping them leaves everything as it was.
pub enum Staged<'a> {
    Replacement(NamedTempFile, &'a Path),
    InPlace(File, &'a [u8]),
}

impl Destination {
    /// Checks that `path` can be written, and changes nothing.
    pub fn find(path: &Path) -> Result<Self> {
        ensure!(
            path != Path::new("-"),
            "write /dev/stdout for standard output, or ./- for a file of that name"
        );
        let mut path = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            ensure!(!path.as_os_str().as_bytes().ends_with(b"/"), "it names a directory");
            let (folder, name) = path.parent().zip(path.file_name()).context("it names no file")?;
            let folder = folder.canonicalize()?;
            let is_descriptor = folder.starts_with("/proc") && folder.ends_with("fd");
            if is_descriptor && folder.starts_with(Path::new("/proc/self").canonicalize()?) {
                let number = name.to_str().and_then(|name| name.parse().ok());
                let file = number.and_then(inherited).context("it is not open for writing")?;
                return Ok(Self::Stream(Stream::Descriptor(file)));
            }
            path = folder.join(name);
            match fs::read_link(&path) {
                Ok(target) if !is_descriptor => path = folder.join(target),
                _ => return Self::at(path, &folder, is_descriptor),
            }
        }
        bail!("its symbolic links form a loop")
    }

    fn at(path: PathBuf, folder: &Path, is_descriptor: bool) -> Result<Self> {
        let Some(metadata) = existing(&path)? else {
            // Such a file has no name, so an interruption cannot leave it behind.
            tempfile::tempfile_in(folder)?;
            return Ok(Self::Plain(PlainFile(path)));
        };
        ensure!(!metadata.is_dir(), "it is a directory");
        access(&path, AccessFlags::W_OK).map_err(io::Error::from)?;
        Ok(match metadata.is_file() && !is_descriptor {
            true => Self::Plain(PlainFile(path)),
            false => Self::Stream(Stream::Named(path)),
        })
    }

    /// Whether writing one would undo writing the other. A stream takes one thing after another.
    pub fn collides_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stream(_), Self::Stream(_)) => false,
            (Self::Plain(one), Self::Plain(other)) if one.0 == other.0 => true,
            _ => self.inode().is_some() && self.inode() == other.inode(),
        }
    }

    fn inode(&self) -> Option<(u64, u64)> {
        let metadata = match self {
            Self::Stream(Stream::Descriptor(file)) => file.metadata(),
            Self::Stream(Stream::Named(path)) | Self::Plain(PlainFile(path)) => path.metadata(),
        };
        metadata.ok().map(|it| (it.dev(), it.ino()))
    }
}

fn existing(path: &Path) -> io::Result<Option<Metadata>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// A copy of a writable descriptor that the command was started with. Its own all close on `exec`.
fn inherited(number: RawFd) -> Option<File> {
    // SAFETY: these requests touch no memory, and the copy is new, so the file alone owns it.
    unsafe {
        let is_inherited = libc::fcntl(number, libc::F_GETFD) == 0;
        if !is_inherited || libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY {
            return None;
        }
        let copy = libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0);
        (copy >= 0).then(|| File::from_raw_fd(copy))
    }
}

impl Stream {
    /// For a pipe, this waits for a reader.
    pub fn open(&self) -> io::Result<File> {
        match self {
            Self::Descriptor(file) => file.try_clone(),
            Self::Named(path) => File::options().append(true).open(path),
        }
    }

    /// Tells a reader that waits at a named pipe that nothing will come.
    pub fn abandon(&self) {
        if let Self::Named(path) = self
            && path.metadata().is_ok_and(|it| it.file_type().is_fifo())
        {
            _ = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path);
        }
    }
}

impl PlainFile {
    /// The result may have a temporary name, so signals must be caught while it exists.
    pub fn stage<'a>(&'a self, contents: &'a [u8]) -> io::Result<Staged<'a>> {
        let mut replacement = match existing(&self.0)? {
            None => self.neighbour(0o666)?,
            Some(metadata) => match self.stand_in(&metadata)? {
                Some(replacement) => replacement,
                None => {
                    let file = File::options().write(true).open(&self.0)?;
                    reserve(&file, contents.len())?;
                    return Ok(Staged::InPlace(file, contents));
                }
            },
        };
        replacement.as_file_mut().write_all(contents)?;
        // Some file systems report a full disk only now, and a crash must not leave an empty file.
        replacement.as_file().sync_data()?;
        Ok(Staged::Replacement(replacement, &self.0))
    }

    fn neighbour(&self, mode: u32) -> io::Result<NamedTempFile> {
        let folder = self.0.parent().unwrap_or(&self.0);
        tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)
    }

    /// A new file that is like the old one, if there can be one: with its owner, its permissions,
    /// its extended attributes, which include an access list, and all its names.
    fn stand_in(&self, old: &Metadata) -> io::Result<Option<NamedTempFile>> {
        if old.nlink() > 1 || is_mount_point(&self.0) {
            return Ok(None);
        }
        let new = match self.neighbour(0o600) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
            new => new?,
        };
        let is_alike = fchown(&new, Some(old.uid()), Some(old.gid())).is_ok()
            && new.as_file().set_permissions(old.permissions()).is_ok()
            && attributes(&self.0) == attributes(new.path());
        Ok(is_alike.then_some(new))
    }
}

/// As for a file that is mounted into a container, which cannot be renamed over.
fn is_mount_point(path: &Path) -> bool {
    // SAFETY: the struct is plain numbers.
    let mut status: libc::statx = unsafe { std::mem::zeroed() };
    // Before 1.2.5, musl has no function for it.
    // SAFETY: the path is a C string, and the call writes only `status`.
    let ask = |path: &CStr| unsafe {
        libc::syscall(libc::SYS_statx, libc::AT_FDCWD, path.as_ptr(), 0, 0, &raw mut status)
    };
    path.with_nix_path(ask) == Ok(0)
        && status.stx_attributes & libc::STATX_ATTR_MOUNT_ROOT as u64 != 0
}

/// The extended attributes that can be read, with their values.
fn attributes(path: &Path) -> Vec<(CString, Vec<u8>)> {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return Vec::new() };
    // SAFETY: the path is a C string, and the call writes at most the buffer's length.
    let names = filled_by(|buffer| unsafe {
        libc::listxattr(path.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len())
    });
    let with_value = |name: &[u8]| {
        let name = CString::new(name).ok()?;
        // SAFETY: both are C strings, and the call writes at most the buffer's length.
        let value = filled_by(|buffer| unsafe {
            libc::getxattr(path.as_ptr(), name.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len())
        })?;
        Some((name, value))
    };
    names.unwrap_or_default().split(|&byte| byte == 0).filter_map(with_value).collect()
}

/// What a call for attributes writes, unless it fails. It returns the length.
fn filled_by(call: impl FnOnce(&mut [u8]) -> isize) -> Option<Vec<u8>> {
    const LARGEST: usize = 64 << 10;
    let mut buffer = vec![0; LARGEST];
    let length = usize::try_from(call(&mut buffer)).ok()?;
    Some(buffer[..length].to_vec())
}

/// Finds a full disk before any old byte is overwritten, where the file system can.
fn reserve(file: &File, bytes: usize) -> io::Result<()> {
    match fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes.max(1) as libc::off_t) {
        Err(Errno::EOPNOTSUPP) => Ok(()),
        reserved => Ok(reserved?),
    }
}

impl Staged<'_> {
    /// Makes the contents visible. More may be written after them.
    pub fn commit(self) -> io::Result<File> {
        match self {
            Self::Replacement(file, path) => Ok(file.persist(path)?),
            Self::InPlace(mut file, contents) => {
                file.write_all(contents)?;
                file.set_len(contents.len() as u64)?;
                Ok(file)
            }
        }
    }
}
