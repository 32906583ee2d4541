//! Decides which submissions need system-scope fences, and makes up for those that had none.
//!
//! All kernels of one GPU share its L2 cache, so agent scope orders them, on any of its queues. The
//! host, the copy engines and other GPUs may go past that cache (M3, B9). So a submission has both
//! system-scope fences if it uses memory that they reach at any time. Otherwise it has an acquire
//! only if the host has written to VRAM since its queue's last one. It has no release, and the host
//! has the cache written back before it reads, writes or frees VRAM.
//!
//! That needs the runtime to see every use. Once it cannot, every submission has both fences. It never
//! can on a chip that caches host memory, since a kernel may be given any slice's pointer. Before March
//! 2025, Linux even let gfx12 cache kernel arguments.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use hsa_core::Session;
use hsa_core::driver::{Adapter, Connection};
use hsa_core::machine::GpuIndex;
use hsa_core::sync::Mutex;
use hsa_core::transfer::Transfers;

use crate::Result;
use crate::timeline::Timeline;

/// A write-back costs the host a round trip. A queue that has needed one releases this many
/// submissions after each access of the host's, so a short loop needs no more of them.
const RELEASED_AFTER_ACCESS: u64 = 16;

const IS_EXPOSED: u64 = 1;
const HOST_WRITE: u64 = 2;

/// Relaxed throughout: a program orders its accesses and the submissions that depend on them.
pub(crate) struct Caches {
    /// A count of the host's writes, above the bit that says that uses may go unseen.
    state: AtomicU64,
    /// Whether any submission has gone without a release.
    has_skipped: AtomicBool,
    /// Each with the number of the GPU whose queue has it, or had it last.
    timelines: Mutex<Vec<(usize, Weak<Timeline>)>>,
    /// Weak, since the session keeps memory that keeps this.
    transfers: Weak<Transfers>,
    connection: Arc<Connection>,
    gpu: GpuIndex,
}

/// Which of a timeline's stores may still be in the cache.
#[derive(Default)]
pub(crate) struct Releases {
    latest_unreleased: AtomicU64,
    written_back: AtomicU64,
    wanted_until: AtomicU64,
}

/// Which of a submission's fences have system scope.
pub(crate) struct SystemFences {
    pub acquire: bool,
    pub release: bool,
}

impl Caches {
    /// The session has a GPU.
    pub fn new(session: &Session) -> Arc<Self> {
        let is_exposed = session.gpus().len() > 1 || session.gpus()[0].caches_host_memory();
        Arc::new(Self {
            state: AtomicU64::new(HOST_WRITE | u64::from(is_exposed)),
            has_skipped: AtomicBool::new(false),
            timelines: Mutex::default(),
            transfers: Arc::downgrade(session.transfers()),
            connection: session.connection().clone(),
            gpu: session.gpus()[0].index,
        })
    }

    pub fn add_queue(&self, device: usize, timeline: &Arc<Timeline>) {
        let (mut timelines, new) = (self.timelines.lock(), Arc::downgrade(timeline));
        timelines.retain(|(_, other)| other.strong_count() > 0 && !other.ptr_eq(&new));
        timelines.push((device, new));
    }

    /// The timelines of all queues, with their GPUs' numbers.
    pub fn timelines(&self) -> Vec<(usize, Arc<Timeline>)> {
        let timelines = self.timelines.lock();
        timelines.iter().filter_map(|(device, it)| Some((*device, it.upgrade()?))).collect()
    }

    /// From now on memory may be used in ways that the runtime does not see.
    #[inline]
    pub fn expose(&self) {
        if self.state.load(Relaxed) & IS_EXPOSED == 0 {
            self.state.fetch_or(IS_EXPOSED, Relaxed);
        }
    }

    /// Must follow each write to VRAM that no queue of the program's has made.
    pub fn note_host_write(&self) {
        self.state.fetch_add(HOST_WRITE, Relaxed);
    }

    /// The fences of the next submission. `seen` is its queue's own, and starts as 0.
    #[inline(always)]
    pub fn fences(
        &self,
        Releases { latest_unreleased, wanted_until, .. }: &Releases,
        number: u64,
        needs_both: bool,
        seen: &mut u64,
    ) -> SystemFences {
        let state = self.state.load(Relaxed);
        let both = needs_both | (state & IS_EXPOSED != 0);
        let release = both | (number <= wanted_until.load(Relaxed));
        if !release {
            latest_unreleased.store(number, Relaxed);
            if !self.has_skipped.load(Relaxed) {
                self.has_skipped.store(true, Relaxed);
            }
        }
        SystemFences { acquire: both | (std::mem::replace(seen, state) != state), release }
    }

    /// Puts the stores of all completed work into memory. It waits for no other work.
    pub fn write_back(&self) -> Result<()> {
        if !self.has_skipped.load(Relaxed) {
            return Ok(());
        }
        let mut due = Vec::new();
        for (_, timeline) in self.timelines() {
            let Releases { latest_unreleased, written_back, wanted_until } = &timeline.releases;
            if latest_unreleased.load(Relaxed) == 0 {
                continue;
            }
            wanted_until.store(timeline.submitted() + RELEASED_AFTER_ACCESS, Relaxed);
            // Loaded after the count, so it covers all that is counted. A later submission released.
            let (completed, unreleased) = (timeline.completed(), latest_unreleased.load(Relaxed));
            if written_back.load(Relaxed) < completed && completed <= unreleased {
                due.push((timeline, completed));
            }
        }
        if !due.is_empty() {
            self.write_back_all(&self.connection.gpus()[self.gpu])?;
        }
        for (timeline, completed) in due {
            timeline.releases.written_back.fetch_max(completed, Relaxed);
        }
        Ok(())
    }

    /// Puts every store that a GPU's cache holds into memory, whoever made it.
    pub fn write_back_all(&self, gpu: &Adapter) -> Result<()> {
        Ok(self.transfers.upgrade().map_or(Ok(()), |transfers| transfers.write_back(gpu))?)
    }
}
