//! The free slots of one kind. Any thread may call anything here, and none waits for another.
//!
//! There are several stacks, so that threads need not meet. A thread takes a whole stack by
//! swapping its head out, and passes on to the next if another thread has it.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_utils::{Backoff, CachePadded};

use super::slot::Slot;
use crate::address::SignalHandle;
use crate::sync::{SHARDS, own_shard};

/// Heads that are no slot's address.
const EMPTY: u64 = 0;
const BUSY: u64 = 1;

#[derive(Default)]
pub(super) struct FreeSlots([CachePadded<AtomicU64>; SHARDS]);

impl FreeSlots {
    #[inline]
    fn heads(&self) -> impl Iterator<Item = &AtomicU64> {
        let first = own_shard();
        (first..first + SHARDS).map(|index| &*self.0[index % SHARDS])
    }

    /// # Safety
    ///
    /// The slot outlives this, and is on no stack.
    #[inline]
    pub unsafe fn push(&self, slot: &Slot) {
        let backoff = Backoff::new();
        loop {
            for head in self.heads() {
                // Acquire and release: a stack's slots pass from each of its holders to the next.
                let top = head.swap(BUSY, Ordering::Acquire);
                if top != BUSY {
                    slot.next_free.store(top, Ordering::Relaxed);
                    return head.store(std::ptr::from_ref(slot) as u64, Ordering::Release);
                }
            }
            backoff.snooze();
        }
    }

    /// The address of a slot. One that is on a busy stack is missed.
    #[inline]
    pub fn pop(&self) -> Option<SignalHandle> {
        self.heads().filter(|head| head.load(Ordering::Relaxed) > BUSY).find_map(|head| {
            let top = head.swap(BUSY, Ordering::Acquire);
            let rest = match top {
                BUSY => return None,
                EMPTY => EMPTY,
                // SAFETY: whoever pushed the slot said that it outlives this.
                _ => unsafe { &*(top as *const Slot) }.next_free.load(Ordering::Relaxed),
            };
            head.store(rest, Ordering::Release);
            (top != EMPTY).then_some(SignalHandle(top))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_slot_is_lost_or_given_out_twice_among_more_threads_than_stacks() {
        // SAFETY: all zeros is a free slot.
        let slots: Vec<Slot> = (0..64).map(|_| unsafe { std::mem::zeroed() }).collect();
        let free = FreeSlots::default();
        // SAFETY: each is pushed once, and the slots are dropped last.
        slots.iter().for_each(|slot| unsafe { free.push(slot) });
        let churn = || {
            for SignalHandle(address) in (0..2000).filter_map(|_| free.pop()) {
                // SAFETY: it is one of the slots, and has just left its stack.
                let slot = unsafe { &*(address as *const Slot) };
                assert_eq!(slot.owners.fetch_add(1, Ordering::Relaxed), 0);
                slot.owners.store(0, Ordering::Relaxed);
                // SAFETY: this thread popped it, so it is on no stack.
                unsafe { free.push(slot) };
            }
        };
        std::thread::scope(|scope| (0..SHARDS + 8).for_each(|_| _ = scope.spawn(churn)));
        let mut left: Vec<u64> =
            std::iter::from_fn(|| free.pop().map(|it| it.0)).take(100).collect();
        left.sort_unstable();
        assert!(left.into_iter().eq(slots.iter().map(|slot| std::ptr::from_ref(slot) as u64)));
    }
}
