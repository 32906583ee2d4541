//! The ranges of its own memory that a client has locked for the GPUs (M7, M17). They may overlap,
//! and one may be locked many times.

use std::collections::BTreeMap;
use std::sync::Arc;

use kfd_sys::kfd::svm_flag;

use super::svm::{self, Change, Reach};
use super::{Coherence, Memory, Pinned};
use crate::raw::sync::lock;
use crate::{Error, Result};

/// A locked range. The GPUs reach it while any clone lives.
#[derive(Clone)]
pub struct Lock {
    pub host: u64,
    pub gpu_address: u64,
    pub bytes: usize,
    pub coherence: Coherence,
    pub user_data: u64,
    _pinned: Option<Arc<Pinned>>,
}

#[derive(Default)]
pub(super) struct Locks {
    /// The latest lock of an address is last.
    by_host: BTreeMap<u64, Vec<Lock>>,
    /// The host address of each lock that the GPUs see elsewhere.
    by_gpu_address: BTreeMap<u64, u64>,
    /// It bounds the search for a range that starts further down.
    longest: u64,
}

impl Locks {
    /// A lock that covers `bytes` at a host or GPU address, and the address's offset in it.
    fn find(&mut self, address: u64, bytes: u64) -> Option<(&mut Lock, u64)> {
        let offset = |lock: &Lock| {
            let offsets = [lock.host, lock.gpu_address].map(|start| address.wrapping_sub(start));
            offsets.into_iter().find(|offset| offset.saturating_add(bytes) <= lock.bytes as u64)
        };
        let aliased = self.by_gpu_address.range(..=address).next_back().map(|(_, &host)| host);
        let below = self.by_host.range(address.saturating_sub(self.longest)..=address).rev();
        let host = (aliased.into_iter().chain(below.map(|(&host, _)| host)))
            .find(|host| self.by_host[host].iter().any(|lock| offset(lock).is_some()))?;
        let mut locks = self.by_host.get_mut(&host)?.iter_mut().rev();
        locks.find_map(|lock| offset(lock).map(|offset| (lock, offset)))
    }
}

impl Memory {
    /// Lets the GPUs reach a range, without recording it. Where the driver can, they reach it at
    /// its own address, which programs rely on, and go on doing so until it is unmapped.
    ///
    /// # Safety
    ///
    /// The GPUs may read and write the range, and it stays mapped while the result lives.
    pub unsafe fn expose(&self, host: u64, bytes: usize, coherence: Coherence) -> Result<Lock> {
        let process = &self.process;
        let attempt =
            |error: Error| error.context(format_args!("cannot lock {bytes} bytes at {host:#x}"));
        let pages = svm::pages(host, bytes as u64).map_err(attempt)?;
        let in_place =
            Lock { host, gpu_address: host, bytes, coherence, user_data: 0, _pinned: None };
        if self.find(host).is_some_and(|found| found.record.covers(host, bytes as u64)) {
            return Ok(in_place);
        }
        if !process.has_svm() {
            // SAFETY: the caller's promise.
            let pinned = unsafe { Pinned::new(process, host, bytes, coherence) }?;
            let gpu_address = pinned.gpu_address();
            return Ok(Lock { gpu_address, _pinned: Some(Arc::new(pinned)), ..in_place });
        }
        let mut changes = vec![
            Change::Flags(svm_flag::COHERENT, coherence != Coherence::Coarse),
            Change::Flags(svm_flag::EXT_COHERENT, coherence == Coherence::ExtendedFine),
        ];
        changes.extend(self.host_users().map(|gpu| Change::Reach(gpu.index, Reach::InPlace)));
        // SAFETY: the caller's promise.
        unsafe { process.change_svm(pages, &changes) }.map_err(attempt)?;
        Ok(in_place)
    }

    /// Keeps an exposed range until [`Self::unlock`].
    pub fn record_lock(&self, exposed: Lock) {
        let mut locks = lock(&self.locks);
        locks.longest = locks.longest.max(exposed.bytes as u64);
        if exposed.gpu_address != exposed.host {
            locks.by_gpu_address.insert(exposed.gpu_address, exposed.host);
        }
        locks.by_host.entry(exposed.host).or_default().push(exposed);
    }

    /// Forgets the latest lock that starts at `host`, and returns it.
    pub fn unlock(&self, host: u64) -> Option<Lock> {
        let mut locks = lock(&self.locks);
        let stack = locks.by_host.get_mut(&host)?;
        let latest = stack.pop()?;
        if stack.is_empty() {
            locks.by_host.remove(&host);
        }
        if locks.by_host.is_empty() {
            locks.longest = 0;
        }
        locks.by_gpu_address.remove(&latest.gpu_address);
        Some(latest)
    }

    /// Calls `visit` with a lock that covers `bytes` at a host or GPU address, and the offset in it.
    pub fn with_lock<T>(
        &self,
        address: u64,
        bytes: u64,
        visit: impl FnOnce(&mut Lock, u64) -> T,
    ) -> Option<T> {
        lock(&self.locks).find(address, bytes).map(|(found, offset)| visit(found, offset))
    }
}
