//! Shared virtual memory: the process's ordinary pages, which GPUs reach at their own addresses and
//! which the driver may move into VRAM (M15, M16).
//!
//! The driver keeps all the state, and drops it when the pages are unmapped. Any thread may call
//! anything here.

use std::ops::Range;
use std::sync::Arc;

use kfd_sys::kfd::{SvmAttribute, SvmFlags, svm_attribute, svm_location, svm_op};
use kfd_sys::sysfs::Capabilities;

use super::pool::Location;
use crate::driver::{Adapter, Connection, page_size};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::GpuIndex;

/// Whether a GPU may use the pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    None,
    /// With XNACK, its accesses may move them.
    Anywhere,
    InPlace,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// Sets or clears flags.
    Flags(SvmFlags, bool),
    /// Pages move in aligned groups of 2 to this power.
    Granularity(u32),
    Prefer(Option<Location>),
    /// Moves the pages now, if every GPU that may use them reaches that place.
    Prefetch(Location),
    Reach(GpuIndex, Reach),
}

/// What holds for a whole range. Pages that have never had an attribute count only if all are so.
pub struct Attributes {
    /// The flags that are set in every page, and those that are clear in every page.
    pub set: SvmFlags,
    pub clear: SvmFlags,
    pub granularity: u32,
    pub preferred: Option<Location>,
    pub prefetched: Option<Location>,
    /// By the GPU's index.
    pub reach: Vec<Reach>,
}

impl Attributes {
    /// Whether they are those of new pages, which no GPU may use.
    pub(super) fn are_untouched(&self) -> bool {
        let on = SvmFlags::HOST_ACCESS | SvmFlags::COHERENT;
        let off = SvmFlags::GPU_RO
            | SvmFlags::HIVE_LOCAL
            | SvmFlags::GPU_EXEC
            | SvmFlags::GPU_READ_MOSTLY;
        (self.set & on, self.clear & off, self.preferred, self.prefetched) == (on, off, None, None)
            && self.reach.iter().all(|&reach| reach == Reach::None)
    }
}

/// The pages that hold a range of at least one byte.
pub fn pages(address: u64, bytes: u64) -> Result<Range<u64>> {
    let page = page_size() as u64;
    let end = address.checked_add(bytes).and_then(|end| end.checked_next_multiple_of(page));
    match end {
        Some(end) if bytes != 0 && address >= page => Ok(address - address % page..end),
        _ => Err(Error::invalid(format!("there are no {bytes} bytes at {address:#x}"))),
    }
}

pub struct Svm {
    connection: Arc<Connection>,
    is_available: bool,
}

impl Svm {
    /// Pinning and SVM do not mix on one page (M16), so SVM is used only if every GPU has it.
    pub(crate) fn new(connection: Arc<Connection>, is_wanted: bool) -> Self {
        let has_it = |gpu: &Adapter| gpu.node.has_capability(Capabilities::SVMAPI_SUPPORTED);
        Self { is_available: is_wanted && connection.gpus.iter().all(has_it), connection }
    }

    pub fn is_available(&self) -> bool {
        self.is_available
    }

    /// # Safety
    ///
    /// The GPUs may do with the pages what the changes allow.
    pub(super) unsafe fn change(&self, pages: Range<u64>, changes: &[Change]) -> Result<()> {
        let id_of = |location| match location {
            Location::Host => svm_location::SYSMEM,
            Location::Gpu(gpu) => self.connection.gpus[gpu].gpu_id(),
        };
        let encode = |change: &Change| {
            use svm_attribute::*;
            let (kind, value) = match *change {
                Change::Flags(flags, on) => (if on { SET_FLAGS } else { CLR_FLAGS }, flags.bits()),
                Change::Granularity(power) => (GRANULARITY, power),
                Change::Prefer(it) => (PREFERRED_LOC, it.map_or(svm_location::UNDEFINED, id_of)),
                Change::Prefetch(location) => (PREFETCH_LOC, id_of(location)),
                Change::Reach(gpu, Reach::None) => (NO_ACCESS, self.connection.gpus[gpu].gpu_id()),
                Change::Reach(gpu, Reach::Anywhere) => (ACCESS, self.connection.gpus[gpu].gpu_id()),
                Change::Reach(gpu, Reach::InPlace) => {
                    (ACCESS_IN_PLACE, self.connection.gpus[gpu].gpu_id())
                }
            };
            SvmAttribute { kind, value }
        };
        let mut list: Vec<_> = changes.iter().map(encode).collect();
        // SAFETY: the caller lets the GPUs do with the pages what the changes allow.
        unsafe { self.connection.kfd.svm(svm_op::SET_ATTR, &pages, &mut list) }
            .map_err(explain(&pages))
    }

    pub fn attributes(&self, pages: Range<u64>) -> Result<Attributes> {
        use svm_attribute::*;
        let general = [SET_FLAGS, CLR_FLAGS, GRANULARITY, PREFERRED_LOC, PREFETCH_LOC];
        let by_gpu = self.connection.gpus.iter().map(|gpu| (ACCESS, gpu.gpu_id()));
        let questions = general.into_iter().map(|kind| (kind, 0)).chain(by_gpu);
        let mut list: Vec<_> =
            questions.map(|(kind, value)| SvmAttribute { kind, value }).collect();
        // SAFETY: a question changes nothing.
        unsafe { self.connection.kfd.svm(svm_op::GET_ATTR, &pages, &mut list) }
            .map_err(explain(&pages))?;
        let [set, clear, granularity, preferred, prefetched] =
            std::array::from_fn(|position| list[position].value);
        let [set, clear] = [set, clear].map(SvmFlags::from_bits_retain);
        let [preferred, prefetched] = [preferred, prefetched].map(|id| match id {
            svm_location::SYSMEM => Some(Location::Host),
            _ => self.connection.gpu_with_id(id).map(|gpu| Location::Gpu(gpu.index)),
        });
        let reach = list[general.len()..].iter().map(|answer| match answer.kind {
            ACCESS => Reach::Anywhere,
            ACCESS_IN_PLACE => Reach::InPlace,
            _ => Reach::None,
        });
        Ok(Attributes { set, clear, granularity, preferred, prefetched, reach: reach.collect() })
    }

    /// Whether a GPU can read a range, or write it, because the program has said that it may.
    ///
    /// # Safety
    ///
    /// The GPU may use the range so.
    pub(crate) unsafe fn confirm_access(
        &self,
        gpu: &Adapter,
        pages: Range<u64>,
        write: bool,
    ) -> bool {
        let Some(Ok(found)) = self.is_available.then(|| self.attributes(pages.clone())) else {
            return false;
        };
        let reach = found.reach[gpu.index];
        // The answer passes over pages without attributes, so saying it again covers those.
        reach != Reach::None
            && (!write || found.clear.contains(SvmFlags::GPU_RO))
            // SAFETY: the caller lets this GPU use the pages, and it is given no more than it had.
            && unsafe { self.change(pages, &[Change::Reach(gpu.index, reach)]) }.is_ok()
    }
}

fn explain(pages: &Range<u64>) -> impl FnOnce(Error) -> Error {
    move |error| {
        let cause = match error.raw_os_error() {
            Some(libc::EFAULT) => "some of them are unmapped, or a device's",
            Some(libc::EADDRINUSE) => "some of them are a pool's",
            _ => return error,
        };
        let Range { start, end } = pages;
        let attempt =
            format!("GPUs cannot share the pages from {start:#x} to {end:#x}, as {cause}");
        error.context(attempt).with_kind(ErrorKind::InvalidInput)
    }
}
