//! Listing the driver's folders.
//!
//! Each listing borrows a real stream on `/` as its handle, so any function that is not replaced
//! here still gets a valid `DIR`.

use std::ffi::{OsStr, OsString, c_char, c_int, c_long};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{io, iter, mem, ptr};

use libc::{DIR, dirent64};

use super::relative;
use super::status::{inode, mode_of};
use crate::bypass;
use crate::tree::{self, LastLink, Node, failure, with_node};

hooks! {
    fn [opendir](path: *const c_char) -> *mut DIR = with_node(path, begin);
    fn [fdopendir](fd: c_int) -> *mut DIR = relative::folder_of(fd).and_then(|path| {
        let handle = bypass::enter(|| Some(tree::find(&path)?.and_then(|node| begin(&path, node))))?;
        Some(handle.inspect(|&handle| {
            with_listing(handle, |listing| listing.descriptor = Some(OwnedFd::from_raw_fd(fd)));
        }))
    });
    fn [dirfd](handle: *mut DIR) -> c_int =
        with_listing(handle, Listing::descriptor).map(Result::flatten);
    fn [readdir, readdir64](handle: *mut DIR) -> *mut dirent64 =
        with_listing(handle, Listing::advance);
    fn [readdir_r, readdir64_r](handle: *mut DIR, entry: *mut dirent64, out: *mut *mut dirent64)
        -> c_int = with_listing(handle, |listing| {
            let found = listing.advance();
            *out = found.as_ref().map_or(ptr::null_mut(), |found| {
                // The caller need not have room for the struct's padding.
                let bytes = std::mem::offset_of!(dirent64, d_name) + found.d_name.len();
                entry.cast::<u8>().copy_from_nonoverlapping(ptr::from_ref(found).cast(), bytes);
                entry
            });
            0
        });
    fn [rewinddir](handle: *mut DIR) -> () = with_listing(handle, |listing| listing.position = 0);
    fn [telldir](handle: *mut DIR) -> c_long =
        with_listing(handle, |listing| listing.position as c_long);
    fn [seekdir](handle: *mut DIR, position: c_long) -> () =
        with_listing(handle, |listing| listing.position = position as usize);
    fn [closedir](handle: *mut DIR) -> c_int = {
        if let Some(slot) = slot_of(handle) {
            with_listing(handle, |listing| listing.descriptor = None);
            slot.handle.store(ptr::null_mut(), Ordering::Release);
        }
        None
    };
}

struct Listing {
    path: PathBuf,
    /// The one that it was opened with, or one that was made when it was asked for.
    descriptor: Option<OwnedFd>,
    entries: Vec<dirent64>,
    position: usize,
}

impl Listing {
    const fn new(path: PathBuf, entries: Vec<dirent64>) -> Self {
        Self { path, descriptor: None, entries, position: 0 }
    }

    fn descriptor(&mut self) -> io::Result<c_int> {
        let open = || relative::open_folder(&self.path, true);
        let descriptor = self.descriptor.take().map_or_else(open, Ok)?;
        Ok(self.descriptor.insert(descriptor).as_raw_fd())
    }

    fn advance(&mut self) -> *mut dirent64 {
        let Some(entry) = self.entries.get_mut(self.position) else { return ptr::null_mut() };
        self.position += 1;
        entry
    }
}

/// A place for one open listing. Slots are reused and never freed, so that other streams are told
/// apart with no lock, which a fork could leave held.
struct Slot {
    /// Null while the slot is free. Storing null releases the listing to the next claimant.
    handle: AtomicPtr<DIR>,
    listing: Mutex<Listing>,
    next: OnceLock<Box<Slot>>,
}

impl Slot {
    const fn new() -> Self {
        Self {
            handle: AtomicPtr::new(ptr::null_mut()),
            listing: Mutex::new(Listing::new(PathBuf::new(), Vec::new())),
            next: OnceLock::new(),
        }
    }

    fn claim(&self, handle: *mut DIR) -> bool {
        let free = ptr::null_mut();
        self.handle.compare_exchange(free, handle, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }
}

static FIRST: Slot = Slot::new();

fn slot_of(handle: *mut DIR) -> Option<&'static Slot> {
    // Relaxed: whoever holds a handle got it from `opendir`, which came after the claim.
    iter::successors(Some(&FIRST), |slot| slot.next.get().map(Box::as_ref))
        .find(|slot| !handle.is_null() && slot.handle.load(Ordering::Relaxed) == handle)
}

fn with_listing<T>(handle: *mut DIR, act: impl FnOnce(&mut Listing) -> T) -> Option<io::Result<T>> {
    let mut listing = slot_of(handle)?.listing.lock().unwrap_or_else(PoisonError::into_inner);
    Some(Ok(act(&mut listing)))
}

fn begin(path: &Path, node: Node) -> io::Result<*mut DIR> {
    let Node::Folder(names) = node else { return failure(libc::ENOTDIR) };
    let names = [".", ".."].map(OsString::from).into_iter().chain(names);
    let entries = names.map(|name| entry(path, &name)).collect();
    // SAFETY: the path is a C string.
    let handle = unsafe { libc::opendir(c"/".as_ptr()) };
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    let mut slot = &FIRST;
    while !slot.claim(handle) {
        slot = slot.next.get_or_init(|| Box::new(Slot::new()));
    }
    with_listing(handle, |listing| *listing = Listing::new(path.to_owned(), entries));
    Ok(handle)
}

fn entry(folder: &Path, name: &OsStr) -> dirent64 {
    let path = tree::tidy(&folder.join(name), LastLink::Keep);
    // SAFETY: the struct holds only integers.
    let mut entry: dirent64 = unsafe { mem::zeroed() };
    entry.d_ino = inode(&path);
    entry.d_reclen = size_of::<dirent64>() as u16;
    entry.d_type = match tree::find(&path) {
        // An entry's type is the top four bits of the mode.
        Some(Ok(node)) => (mode_of(&node) >> 12) as u8,
        _ if name == ".." => libc::DT_DIR,
        // One of the host's PCI devices.
        _ => libc::DT_LNK,
    };
    for (place, &byte) in entry.d_name.iter_mut().zip(name.as_bytes()) {
        *place = byte as c_char;
    }
    entry
}
