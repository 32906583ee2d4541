//! What the checker remembers about kernels, so that it can find their bugs. `execute/inspect` feeds it.
//!
//! A [`Checker`] has what the whole machine shares, a [`Watch`] that of one work-group, and a [`WaveWatch`]
//! that of one wave.

pub(crate) mod allocations;
pub(crate) mod copies;
pub(crate) mod effects;
pub(crate) mod hazards;
pub(crate) mod lds;
pub(crate) mod ordering;
pub(crate) mod releases;
pub(crate) mod sighting;
pub(crate) mod undefined;
pub(crate) mod waits;
pub(crate) mod words;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::allocations::{Allocation, Allocations};
use self::hazards::Hazards;
use self::lds::Lds;
use self::ordering::{Purpose, Segment, Segments};
use self::releases::{Progress, Releases};
use self::sighting::{Bug, Sighting};
use self::undefined::{Origin, Undefined};
use self::waits::Waits;
use crate::Launch;

/// What device memory must be filled with when it is allocated, for a read of it to be found.
/// Its bytes differ, as those of an even patch of an image do not.
pub const FRESH_WORD: u32 = 0xdbc7_a5e9;

/// Finds bugs in the kernels of one machine.
#[derive(Default)]
pub struct Checker {
    pub(crate) allocations: Mutex<Allocations>,
    pub(crate) segments: Mutex<Segments>,
    /// What has been reported, by the instructions concerned.
    seen: Mutex<HashSet<(Bug, u64, u64)>>,
}

/// What a panic has interrupted can at worst hide a bug.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Checker {
    /// The program has been given these bytes. At least a page on each side of them is nobody's.
    pub fn allocated(&self, address: u64, bytes: u64) {
        lock(&self.allocations).add(address, bytes);
    }

    /// The program has given back the allocation that starts here, whose addresses are not used again.
    pub fn freed(&self, address: u64) {
        lock(&self.allocations).free(address);
    }

    /// The program has opened these bytes of its own to the GPUs. The rest of their last page is nobody's.
    pub fn managed(&self, address: u64, bytes: u64) {
        lock(&self.allocations).add_managed(address, bytes);
    }

    /// The program has unmapped these pages, which ends any [managed](Self::managed) bytes that start in them.
    pub fn unmapped(&self, pages: Range<u64>) {
        lock(&self.allocations).remove_managed(pages);
    }

    /// A dispatch starts, and is concurrent with all that have not [ended](CheckedDispatch::end).
    pub fn start(self: &Arc<Self>, launch: &Launch) -> Arc<CheckedDispatch> {
        let (window, started) = lock(&self.segments).enter();
        let (checker, launch, ended) = (self.clone(), launch.clone(), AtomicU32::new(u32::MAX));
        Arc::new(CheckedDispatch { checker, launch, window, started, ended })
    }

    pub(crate) fn is_new(&self, bug: Bug, pc: u64, other_pc: u64) -> bool {
        lock(&self.seen).insert((bug, pc.min(other_pc), pc.max(other_pc)))
    }
}

/// A dispatch that runs under a [`Checker`].
pub struct CheckedDispatch {
    pub(crate) checker: Arc<Checker>,
    pub(crate) launch: Launch,
    /// Segments before this one belong to dispatches that had ended when it started.
    pub(crate) window: u32,
    /// In the time of [`Segments`].
    pub(crate) started: u32,
    pub(crate) ended: AtomicU32,
}

impl CheckedDispatch {
    /// Others may learn that it has ended. Only the first call counts.
    pub fn end(&self) {
        let mut segments = lock(&self.checker.segments);
        if self.ended.load(Relaxed) == u32::MAX {
            self.ended.store(segments.leave(), Relaxed);
        }
    }
}

/// The checker's memory of a work-group.
pub(crate) struct Watch {
    pub dispatch: Arc<CheckedDispatch>,
    pub waves: Vec<WaveWatch>,
    pub lds: Lds,
    /// Its waves' segments so far, in ascending order.
    pub segments: Vec<Segment>,
    /// When one of its waves last read what another group may have published.
    pub acquired: u32,
    pub releases: Arc<Releases>,
    /// What the reads at these addresses have been found to be for.
    pub purposes: Vec<(u64, Purpose)>,
    /// The reads that undefined values have come from.
    pub origins: Vec<Origin>,
    /// The latest barrier that a wave has reached: its number, its address and that wave.
    pub barrier: Option<(u32, u64, u32)>,
    /// The wave that ended after the fewest barriers: that number, its last instruction and the wave.
    pub ended: Option<(u32, u64, u32)>,
    /// The allocations that it has used last.
    pub recent: Vec<Arc<Allocation>>,
    pub sightings: Vec<Sighting>,
}

#[derive(Default)]
pub(crate) struct WaveWatch {
    pub waits: Waits,
    pub hazards: Hazards,
    pub undefined: Undefined,
    /// The barriers that it has passed.
    pub epoch: u32,
    /// Whether it has read what may be another wave's signal since the last.
    pub has_acquired: bool,
    /// Whether it has waited for a flag that a plain store sets, so that any wave of its group may have signalled.
    pub has_polled: bool,
    pub progress: Progress,
    /// The addresses of the calls that it is in.
    pub calls: Vec<u64>,
    /// Whether its last instruction acquires from other groups.
    pub is_acquiring: bool,
    /// Its segment in this epoch, once it has needed one.
    pub segment: Option<u32>,
}

impl Watch {
    pub(crate) fn new(dispatch: Arc<CheckedDispatch>, waves: usize) -> Self {
        let words = dispatch.launch.dispatch.lds_bytes.div_ceil(4) as usize;
        Self {
            dispatch,
            waves: std::iter::repeat_with(WaveWatch::default).take(waves).collect(),
            lds: Lds::new(words),
            segments: Vec::new(),
            acquired: 0,
            releases: Arc::new(Releases::new(waves)),
            purposes: Vec::new(),
            origins: Vec::new(),
            barrier: None,
            ended: None,
            recent: Vec::new(),
            sightings: Vec::new(),
        }
    }
}
