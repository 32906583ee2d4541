//! Scratch that stays allocated only while nothing else needs the memory.
//!
//! A queue leases a buffer for one dispatch, or for as long as it likes if its firmware can give that
//! back (S8). A buffer that returns lies idle for the next lease, since the driver would clear a new
//! one. An allocation that finds no memory frees the idle buffers, and recalls the leases.
//!
//! The event thread leases, and any thread may recall. No driver call is made under the lock.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::session_context::Context;
use crate::driver::{Adapter, HUGE_PAGE};
use crate::error::Result;
use crate::memory::{BufferObject, Location, Reclaimable};
use crate::signal::{Next, Signal};
use crate::sync::Mutex;

/// How long a buffer lies idle. Other processes may need the memory, and cannot ask for it.
const IDLE_TIME: Duration = Duration::from_secs(10);
/// How long an allocation waits for a dispatch that uses a recalled lease. That may wait for the caller.
const RETURN_TIME: Duration = Duration::from_secs(5);
const RETURN_NAP: Duration = Duration::from_micros(200);
/// How long memory counts as short. Whoever has recalled it must get to it before a queue does.
const SHORTAGE_TIME: Duration = Duration::from_secs(1);

pub struct ScratchCache {
    state: Mutex<State>,
    location: Location,
    /// Whether its memory may be the host's, as on an APU (M14).
    is_host_memory: bool,
    event_thread: ThreadId,
}

#[derive(Default)]
struct State {
    /// With the time at which each is freed.
    idle: Vec<(BufferObject, Instant)>,
    /// Those whose leases will come back.
    holders: Vec<Arc<Holder>>,
    /// The inactive signals of the queues that wait for one.
    waiting: Vec<Signal>,
    short_until: Option<Instant>,
}

impl State {
    fn forget(&mut self, holder: &Arc<Holder>) {
        self.holders.retain(|other| !Arc::ptr_eq(other, holder));
    }

    fn take_idle(&mut self, sizes: &RangeInclusive<usize>) -> Option<BufferObject> {
        let size = |&place: &usize| self.idle[place].0.bytes();
        let best =
            (0..self.idle.len()).filter(|place| sizes.contains(&size(place))).min_by_key(size)?;
        Some(self.idle.swap_remove(best).0)
    }
}

struct Holder {
    bytes: usize,
    inactive: Signal,
    /// Once the lease is recalled, until when it is waited for.
    deadline: OnceLock<Instant>,
}

impl ScratchCache {
    /// Only the event thread calls this.
    pub fn start(context: &Context, gpu: &Adapter) -> Result<Arc<Self>> {
        let cache = Arc::new(Self {
            state: Mutex::default(),
            location: Location::Gpu(gpu.index),
            is_host_memory: gpu.chip.is_apu,
            event_thread: thread::current().id(),
        });
        let weak = Arc::downgrade(&cache);
        context.memory.add_reclaimable(weak.clone());
        context.event_thread()?.watch_regularly(move || {
            let Some(cache) = weak.upgrade() else { return Next::Done };
            let now = Instant::now();
            cache.free_idle_if(|end| end <= now);
            Next::Wait
        });
        Ok(cache)
    }

    /// The smallest idle buffer with one of these sizes, or else a new one of the least. `inactive` is
    /// woken if the lease is recalled.
    pub fn lease(
        self: &Arc<Self>,
        sizes: RangeInclusive<usize>,
        inactive: &Signal,
        allocate: impl FnOnce(usize) -> Result<BufferObject>,
    ) -> Result<Lease> {
        let mut state = self.state.lock();
        let buffer = state.take_idle(&sizes);
        let (bytes, inactive) =
            (buffer.as_ref().map_or(*sizes.start(), BufferObject::bytes), inactive.clone());
        let holder = Arc::new(Holder { bytes, inactive, deadline: OnceLock::new() });
        // Before the memory is taken, so that an allocation which then fails finds who has it.
        state.holders.push(holder.clone());
        drop(state);
        let buffer = match buffer {
            Some(buffer) => buffer,
            // Otherwise each size that was ever needed would stay.
            None => (allocate(bytes).inspect(|_| _ = self.free_idle()))
                .inspect_err(|_| self.state.lock().forget(&holder))?,
        };
        Ok(Lease { address: buffer.address(), buffer: Some(buffer), holder, cache: self.clone() })
    }

    /// Returns whether there was any.
    pub fn free_idle(&self) -> bool {
        self.free_idle_if(|_| true)
    }

    fn free_idle_if(&self, is_due: impl Fn(Instant) -> bool) -> bool {
        let freed: Vec<_> = self.state.lock().idle.extract_if(.., |it| is_due(it.1)).collect();
        !freed.is_empty()
    }

    pub fn leased_bytes(&self) -> usize {
        self.state.lock().holders.iter().map(|holder| holder.bytes).sum()
    }

    pub fn note_shortage(&self) {
        self.state.lock().short_until = Some(Instant::now() + SHORTAGE_TIME);
    }

    /// Whether an allocation has lately found no memory.
    pub fn is_short(&self) -> bool {
        self.state.lock().short_until.is_some_and(|end| Instant::now() < end)
    }

    /// Recalls every lease for a queue that cannot go on without their memory. `inactive` is woken
    /// when one is back.
    pub fn recall_for(&self, inactive: &Signal) {
        let mut state = self.state.lock();
        if state.waiting.iter().all(|other| other.handle() != inactive.handle()) {
            state.waiting.push(inactive.clone());
        }
        drop(state);
        self.note_shortage();
        if self.recall(0).is_empty() {
            inactive.get().wake();
        }
    }

    /// Frees the idle buffers, and the leases of more than `bytes` as far as they are back in time.
    pub fn free_above(&self, bytes: usize) {
        let recalled = self.recall(bytes);
        let is_awaited = |holder: &Arc<Holder>| {
            holder.deadline.get().is_some_and(|&deadline| Instant::now() < deadline)
                && self.state.lock().holders.iter().any(|it| Arc::ptr_eq(it, holder))
        };
        // Leases come back through the event thread.
        while thread::current().id() != self.event_thread && recalled.iter().any(is_awaited) {
            self.note_shortage();
            thread::sleep(RETURN_NAP);
        }
    }

    /// Frees the idle buffers too. Under one lock, so that none escapes by changing hands.
    fn recall(&self, above: usize) -> Vec<Arc<Holder>> {
        let (mut state, deadline) = (self.state.lock(), Instant::now() + RETURN_TIME);
        let idle = std::mem::take(&mut state.idle);
        let recalled: Vec<_> =
            state.holders.iter().filter(|it| it.bytes > above).cloned().collect();
        let new: Vec<_> = recalled.iter().filter(|it| it.deadline.set(deadline).is_ok()).collect();
        drop(state);
        drop(idle);
        new.iter().for_each(|holder| holder.inactive.get().wake());
        recalled
    }
}

impl Reclaimable for ScratchCache {
    fn idle_bytes(&self, location: Location) -> u64 {
        let idle = &self.state.lock().idle;
        let bytes: usize = idle.iter().map(|(buffer, _)| buffer.bytes()).sum();
        // The driver's figure of free memory is in whole blocks too.
        if location == self.location { (bytes - bytes % HUGE_PAGE) as u64 } else { 0 }
    }

    fn reclaim(&self, location: Location) -> bool {
        if location != self.location && !(location == Location::Host && self.is_host_memory) {
            return false;
        }
        self.note_shortage();
        self.free_above(0);
        // Even with nothing to recall, a lease may have been freed since the allocation failed.
        true
    }
}

/// A buffer, while a queue has it. Dropping this gives it back, so the GPU must be done with it.
pub struct Lease {
    pub address: u64,
    buffer: Option<BufferObject>,
    holder: Arc<Holder>,
    cache: Arc<ScratchCache>,
}

impl Lease {
    pub fn is_recalled(&self) -> bool {
        self.holder.deadline.get().is_some()
    }

    /// Stops others from waiting for it, since its queue may never give it back.
    pub fn write_off(&self) {
        let mut state = self.cache.state.lock();
        state.forget(&self.holder);
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.iter().for_each(|signal| signal.get().wake());
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.cache.state.lock();
        if !self.is_recalled() {
            state.idle.extend(self.buffer.take().map(|it| (it, Instant::now() + IDLE_TIME)));
        }
        drop(state);
        // Whoever waits must find the memory free.
        self.buffer = None;
        self.write_off();
    }
}
