//! Writes packets into an AQL ring.
//!
//! A slot has one producer, and the GPU may read it at any time. The order that the GPU needs is: body,
//! write index, header, doorbell. The header's store releases the body. The GPU may take a packet as soon
//! as its header is valid, so the write index must cover it by then (A8). A queue that returns to the
//! GPU resumes from that index, so it also precedes the doorbell (D4, D5).
//!
//! A release does not order stores to VRAM, which are write-combined and then cross PCIe. So
//! [`Ring::write`] flushes the body and the header of such a ring (Q17). The separate steps do not.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use kfd_sys::amd;
use kfd_sys::aql::packet_type;
use zerocopy::transmute;

use super::doorbell::Doorbell;
use crate::address::SignalHandle;
use crate::machine::{Header, Packet};
use crate::sync::{flush_device_writes, prepare_to_store};

const SLOTS_AHEAD: u64 = 4;

pub(super) fn next_queue_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    // Relaxed: it orders nothing.
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[repr(C)]
pub(super) struct Slot {
    pub header: AtomicU32,
    second: AtomicU32,
    /// The completion signal is last.
    rest: [AtomicU64; 7],
}

/// The addresses of a queue's packets, indices and doorbell. The queue owns that memory.
pub struct Ring {
    slots: u64,
    packets: u64,
    abi: u64,
    doorbell: Doorbell,
    is_behind_pcie: bool,
}

impl Ring {
    /// # Safety
    ///
    /// `slots` has room for `packets`, a power of two, and `abi` for an `amd_queue_t`. Both are
    /// page-aligned, and stay mapped while this or a copy is used.
    pub(super) unsafe fn new(slots: u64, packets: u32, abi: u64) -> Self {
        Self {
            slots,
            packets: packets.into(),
            abi,
            doorbell: Doorbell::default(),
            is_behind_pcie: false,
        }
    }

    /// Says whether the CPU's stores to the slots cross PCIe.
    pub(super) fn behind_pcie(self, is_behind_pcie: bool) -> Self {
        Self { is_behind_pcie, ..self }
    }

    /// Has the CPU's earlier stores to the slots arrive, of which the last was to this one.
    #[inline]
    fn flush(&self, index: u64) {
        if self.is_behind_pcie {
            // SAFETY: whoever made this keeps the slot mapped.
            unsafe { flush_device_writes(self.slot(index).header.as_ptr() as u64) };
        }
    }

    /// Marks every packet invalid, and describes the ring in its zeroed `amd_queue_t` (A2).
    pub(super) fn initialize(&self) {
        // Relaxed: nobody else knows of the queue yet.
        for index in 0..self.packets {
            self.slot(index).header.store(packet_type::INVALID.into(), Ordering::Relaxed);
        }
        self.flush(self.packets - 1);
        let abi = self.abi();
        abi.id.store(next_queue_id(), Ordering::Relaxed);
        abi.base_address.store(self.slots, Ordering::Relaxed);
        abi.size.store(self.packets as u32, Ordering::Relaxed);
    }

    pub(super) fn with_doorbell(&self, doorbell: Doorbell) -> Self {
        Self { doorbell, ..*self }
    }

    #[inline]
    pub fn abi(&self) -> &amd::Queue {
        // SAFETY: whoever made this keeps the struct mapped, and it is all atomics.
        unsafe { &*(self.abi as *const amd::Queue) }
    }

    pub(super) fn abi_address(&self) -> u64 {
        self.abi
    }

    pub fn doorbell(&self) -> Doorbell {
        self.doorbell
    }

    pub(crate) fn packets(&self) -> u64 {
        self.packets
    }

    #[inline]
    pub(super) fn slot(&self, index: u64) -> &Slot {
        // SAFETY: whoever made this keeps `packets` slots mapped, and the index is wrapped.
        unsafe { &*(self.slots as *const Slot).add((index & (self.packets - 1)) as usize) }
    }

    /// Whether the GPU has let go of the slots of all packets before `end` (A3).
    #[inline]
    pub fn has_room_until(&self, end: u64) -> bool {
        end <= self.room_until()
    }

    /// The index of the first packet whose slot is not free.
    #[inline]
    pub fn room_until(&self) -> u64 {
        // Acquire: the GPU's last use of a slot comes before its reuse.
        self.abi().read_dispatch_id.load(Ordering::Acquire).saturating_add(self.packets)
    }

    /// A copy of what is in a packet's slot now.
    pub fn read(&self, index: u64) -> Packet {
        let slot = self.slot(index);
        // Acquire: pairs with the producer's store of the header.
        let first = [slot.header.load(Ordering::Acquire), slot.second.load(Ordering::Relaxed)];
        let mut words: [u64; 8] = [transmute!(first); 8];
        words[1..].copy_from_slice(&slot.rest.each_ref().map(|it| it.load(Ordering::Relaxed)));
        Packet(transmute!(words))
    }

    /// Marks a packet as taken, for whoever consumes this ring in the GPU's place.
    pub fn invalidate(&self, index: u64) {
        // Relaxed: the read index publishes it.
        self.slot(index).header.store(packet_type::INVALID.into(), Ordering::Relaxed);
    }

    /// Writes a whole packet, and moves the write index past it if it is not there yet.
    ///
    /// # Safety
    ///
    /// The caller is the slot's only producer, there is room for `index`, and the packet is safe to run.
    /// The addresses in [`Self::abi`] are still those that the queue was given.
    #[inline]
    pub unsafe fn write(&self, index: u64, packet: Packet) {
        // SAFETY: the caller promises that the slot is free and its own.
        unsafe { self.write_body(index, packet) };
        self.flush(index);
        // Relaxed: the header's store releases it.
        self.abi().write_dispatch_id.fetch_max(index + 1, Ordering::Relaxed);
        // SAFETY: the body is written, and the caller promises that it is safe to run.
        unsafe { self.write_header(index, packet.header()) };
        self.flush(index);
    }

    /// Writes all of a packet but its header, so the slot stays invalid.
    ///
    /// # Safety
    ///
    /// The caller is the only producer, and there is room for `index`.
    #[inline(always)]
    pub unsafe fn write_body(&self, index: u64, packet: Packet) {
        let (slot, [_, rest @ ..]): (_, [u64; 8]) = (self.slot(index), transmute!(packet.0));
        prepare_to_store(std::ptr::from_ref(self.slot(index + SLOTS_AHEAD)) as u64);
        // Relaxed: the header publishes the body.
        slot.second.store(packet.0[1], Ordering::Relaxed);
        for (word, value) in slot.rest.iter().zip(rest) {
            word.store(value, Ordering::Relaxed);
        }
    }

    /// # Safety
    ///
    /// The caller has written this packet's body, and not its header.
    #[inline]
    pub unsafe fn write_completion(&self, index: u64, signal: SignalHandle) {
        self.slot(index).rest[6].store(signal.0, Ordering::Relaxed);
    }

    /// # Safety
    ///
    /// The caller has written this packet's body, the write index is past it, and it is safe to run.
    /// The addresses in [`Self::abi`] are still those that the queue was given.
    #[inline]
    pub unsafe fn write_header(&self, index: u64, header: Header) {
        self.slot(index).header.store(header.0, Ordering::Release);
    }

    /// Rings for every packet before `end`.
    ///
    /// # Safety
    ///
    /// The caller has given them to [`Self::write`].
    #[inline]
    pub(crate) unsafe fn publish(&self, end: u64) {
        // SAFETY: the ring's queue exists. The doorbell takes the last packet's index (D2).
        unsafe { self.doorbell.ring(end - 1) };
    }
}
