//! Host memory that a forked child can read, and whose parent never sees the child's stores (M9).
//!
//! The GPUs hold the parent's pages, so those must never become copy-on-write. They are therefore a
//! shared mapping of a memfd. A private mapping of the same file waits elsewhere, and a handler of
//! `fork` moves it over the shared one in the child. A raw `clone` runs no handler, and gets neither.
//!
//! A private mapping shows the file's later changes in each page that it has not copied. So the
//! parent copies the smaller buffers just before the fork, and drops its copies just after.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{self, MRemapFlags, MapFlags, MmapAdvise, ProtFlags};
use nix::sys::resource::{Resource, getrlimit};

use super::pages::{HUGE_PAGE, start_of};
use crate::machine::topology::host;
use crate::report::log;
use crate::sync::{MutexGuard, ProcessLock};

const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

/// What one fork copies at most, which takes some tens of milliseconds.
const MOST_COPIED: usize = 32 << 20;

/// The order of copying: by size, and then from the newest. Blocks, whose pieces are reused, are
/// among the first.
type CopyOrder = (usize, Reverse<u64>);
type Buffers = BTreeMap<CopyOrder, Buffer>;

static BUFFERS: ProcessLock<Buffers> = ProcessLock::new();

thread_local! {
    /// The list, locked from before a fork until after it.
    static FORKING: Cell<Option<ManuallyDrop<MutexGuard<'static, Buffers>>>> =
        const { Cell::new(None) };
}

struct Buffer {
    address: usize,
    length: usize,
    /// The address of the private mapping. Without one, a child's memory is read-only.
    private: Option<usize>,
    state: Arc<State>,
    /// Whether the fork that is under way has tried to copy it.
    has_copy: bool,
}

/// Relaxed: the program orders a fork with the allocations and frees that matter to the child.
#[derive(Default)]
struct State {
    is_read_by_child: AtomicBool,
    /// Whether it holds no allocation.
    is_idle: AtomicBool,
}

/// A buffer's place among those that a child gets.
pub struct Inherited {
    order: CopyOrder,
    state: Arc<State>,
}

/// A file of zeros. There is none if the process is out of descriptors, or may not make so long a
/// file. A file would also escape the kernel's refusal of more memory than the machine has.
pub(super) fn new_file(length: usize) -> Option<File> {
    let (longest_file, _) = getrlimit(Resource::RLIMIT_FSIZE).ok()?;
    if length as u64 > longest_file.min(host::total_memory()) {
        return None;
    }
    let file = File::from(memfd_create(c"hsa-host-pool", MFdFlags::MFD_CLOEXEC).ok()?);
    file.set_len(length as u64).ok().map(|()| file)
}

/// It is inaccessible, so that neither `mlockall` nor a core dump copies its pages.
fn map_privately(file: &File, length: usize) -> Option<usize> {
    let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
    // SAFETY: it replaces no mapping.
    let start =
        unsafe { mman::mmap(None, NonZero::new(length)?, ProtFlags::PROT_NONE, flags, file, 0) };
    let start = start.ok()?.as_ptr() as usize;
    advise(start, length, MmapAdvise::MADV_DONTFORK);
    Some(start)
}

impl Inherited {
    /// # Safety
    ///
    /// The range is a shared mapping, of `file` if there is one, and stays so until this is dropped.
    pub(super) unsafe fn new(address: usize, length: usize, file: Option<&File>) -> Self {
        static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);
        static COUNT: AtomicU64 = AtomicU64::new(0);
        if !HAS_HANDLERS.swap(true, Relaxed) {
            // SAFETY: the child's handler makes only system calls.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        }
        let order = (length.max(HUGE_PAGE), Reverse(COUNT.fetch_add(1, Relaxed)));
        let inherited = Self { order, state: Arc::default() };
        let private = file.and_then(|file| map_privately(file, length));
        let state = inherited.state.clone();
        BUFFERS.lock().insert(order, Buffer { address, length, private, state, has_copy: false });
        inherited
    }

    /// Whether a child got no copy, and so would see whatever is put in the memory next.
    #[inline]
    pub fn is_read_by_child(&self) -> bool {
        self.state.is_read_by_child.load(Relaxed)
    }

    /// An idle buffer is copied only if the others leave room.
    #[inline]
    pub fn set_idle(&self, is_idle: bool) {
        self.state.is_idle.store(is_idle, Relaxed);
    }
}

impl Drop for Inherited {
    fn drop(&mut self) {
        // A child starts with an empty list.
        let buffer = BUFFERS.lock().remove(&self.order);
        if let Some(Buffer { private: Some(private), length, .. }) = buffer {
            // SAFETY: only the list knew of this mapping.
            _ = unsafe { mman::munmap(start_of(private), length) };
        }
    }
}

fn advise(address: usize, length: usize, advice: MmapAdvise) -> bool {
    // SAFETY: the range is a listed buffer's. Only its private mapping is ever told to drop pages.
    unsafe { mman::madvise(start_of(address), length, advice) }.is_ok()
}

fn protect(address: usize, length: usize, protection: ProtFlags) -> bool {
    // SAFETY: the range is a listed buffer's. In the parent it is the private one, which is unused.
    unsafe { mman::mprotect(start_of(address), length, protection) }.is_ok()
}

impl Buffer {
    /// The shared mapping goes along, so that nothing else takes its addresses in the child.
    fn advise_both(&self, advice: MmapAdvise) {
        for start in [self.address].into_iter().chain(self.private) {
            advise(start, self.length, advice);
        }
    }

    fn copy(&self) -> bool {
        self.private.is_some_and(|start| {
            // SAFETY: it changes no contents. Locked pages could not be dropped again.
            _ = unsafe { mman::munlock(start_of(start), self.length) };
            protect(start, self.length, READ_WRITE)
                && advise(start, self.length, MmapAdvise::MADV_POPULATE_WRITE)
        })
    }

    fn drop_copy(&self) {
        if let Some(start) = self.private {
            protect(start, self.length, ProtFlags::PROT_NONE);
            advise(start, self.length, MmapAdvise::MADV_DONTNEED);
        }
    }

    fn make_private(&self) {
        let Self { address, length, .. } = *self;
        let is_moved = self.private.is_some_and(|start| {
            let (from, to) = (start_of(start), start_of(address));
            let flags = MRemapFlags::MREMAP_MAYMOVE | MRemapFlags::MREMAP_FIXED;
            protect(start, length, READ_WRITE)
                // SAFETY: what replaces the buffer has its contents, and the child has one thread.
                && unsafe { mman::mremap(from, length, length, flags, Some(to)) }.is_ok()
        });
        if !is_moved {
            protect(address, length, ProtFlags::PROT_READ);
        }
    }
}

extern "C" fn before_fork() {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    let mut buffers = BUFFERS.lock();
    let (idle, used): (Vec<_>, Vec<_>) =
        buffers.values_mut().partition(|buffer| buffer.state.is_idle.load(Relaxed));
    let (used_count, mut total, mut uncopied) = (used.len(), 0, 0);
    for (place, buffer) in used.into_iter().chain(idle).enumerate() {
        total += buffer.length;
        buffer.has_copy = total <= MOST_COPIED;
        if !(buffer.has_copy && buffer.copy()) {
            buffer.state.is_read_by_child.store(true, Relaxed);
            uncopied += if place < used_count { buffer.length } else { 0 };
        }
        buffer.advise_both(MmapAdvise::MADV_DOFORK);
    }
    if uncopied != 0 && !HAS_SAID.swap(true, Relaxed) {
        log::say(format_args!(
            "fork does not copy {} MiB of pinned host memory; the child can read it, and will see \
             what this process stores there later",
            uncopied.div_ceil(1 << 20)
        ));
    }
    FORKING.set(Some(ManuallyDrop::new(buffers)));
}

extern "C" fn in_parent() {
    let Some(buffers) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    for buffer in buffers.values() {
        buffer.advise_both(MmapAdvise::MADV_DONTFORK);
        if buffer.has_copy {
            buffer.drop_copy();
        }
    }
}

extern "C" fn in_child() {
    if let Some(buffers) = FORKING.take().map(ManuallyDrop::into_inner) {
        buffers.values().for_each(Buffer::make_private);
    }
}
