//! The memory through which waves call the host, laid out as AMD's device library expects.
//!
//! A wave takes a packet from the free stack, fills a slot for each lane, pushes it on the ready
//! stack and rings the doorbell. It then waits for the host to clear the packet's ready flag, and
//! frees the packet itself. One host thread answers. It trusts nothing that it reads here.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use hsa_core::Session;
use hsa_core::memory::{Allocation, Location, Pool, Usage};
use hsa_core::signal::Signal;

use super::refusal;
use crate::Result;

/// One lane's request, which its answer overwrites.
pub type LaneRequest = [u64; 8];

const READY: u32 = 1;

#[repr(C, align(64))]
pub struct Root {
    pub headers: AtomicU64,
    pub payloads: AtomicU64,
    pub doorbell: AtomicU64,
    /// A link is a packet's index, with a tag above `index_mask`. Zero ends a stack.
    free: AtomicU64,
    ready: AtomicU64,
    index_mask: AtomicU64,
}

#[repr(C)]
pub struct PacketHeader {
    next: AtomicU64,
    lanes: AtomicU64,
    service: AtomicU32,
    control: AtomicU32,
}

pub type Payload = [[AtomicU64; 8]; 64];

pub struct Mailbox {
    /// The root, the payloads, then the headers.
    memory: Allocation,
    packets: usize,
    _doorbell: Signal,
}

impl Mailbox {
    /// A wave assumes that it finds a free packet, so there is one for each wave that can run.
    pub fn new(session: &Session, waves: usize, doorbell: Signal) -> Result<Self> {
        let packets = waves.max(2);
        let bytes =
            size_of::<Root>() + packets * (size_of::<Payload>() + size_of::<PacketHeader>());
        let pool = Pool { location: Location::Host, usage: Usage::CONTROL };
        let handle = doorbell.handle().0;
        let mailbox =
            Self { memory: session.memory().allocate(pool, bytes)?, packets, _doorbell: doorbell };

        // Relaxed: the doorbell of the first dispatch publishes all of it.
        let (root, payloads, headers) = mailbox.parts();
        root.headers.store(headers.as_ptr() as u64, Relaxed);
        root.payloads.store(payloads.as_ptr() as u64, Relaxed);
        root.doorbell.store(handle, Relaxed);
        root.index_mask.store(mailbox.index_mask(), Relaxed);
        root.ready.store(0, Relaxed);
        let tag = mailbox.index_mask() + 1;
        let top = (0..).zip(headers).fold(0, |below, (index, header)| {
            header.next.store(below, Relaxed);
            header.control.store(0, Relaxed);
            tag | index
        });
        root.free.store(top, Relaxed);
        Ok(mailbox)
    }

    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    /// Has `serve` answer each lane of each waiting wave. After an error, waves are left waiting.
    pub fn answer(&self, mut serve: impl FnMut(u32, &mut LaneRequest) -> Result<()>) -> Result<()> {
        let (root, payloads, headers) = self.parts();
        // Acquire: pairs with each wave's push, and so makes the relaxed loads below current.
        let mut link = root.ready.swap(0, Acquire);
        for _ in 0..self.packets {
            let index = (link & self.index_mask()) as usize;
            let Some(header) = headers.get(index).filter(|_| link != 0) else { break };
            // The packet is the wave's again once it is answered.
            link = header.next.load(Relaxed);
            let (lanes, service) = (header.lanes.load(Relaxed), header.service.load(Relaxed));
            for (_, words) in (0..).zip(&payloads[index]).filter(|(lane, _)| lanes >> lane & 1 == 1)
            {
                let mut slot = words.each_ref().map(|word| word.load(Relaxed));
                serve(service, &mut slot)?;
                words.iter().zip(slot).take(2).for_each(|(word, value)| word.store(value, Relaxed));
            }
            // Release: the answers come before it.
            header.control.fetch_and(!READY, Release);
        }
        if link == 0 { Ok(()) } else { Err(refusal("its list of requests is damaged")) }
    }

    fn index_mask(&self) -> u64 {
        self.packets.next_power_of_two() as u64 - 1
    }

    fn parts(&self) -> (&Root, &[Payload], &[PacketHeader]) {
        let root = self.address() as *const Root;
        // SAFETY: the allocation holds the three in a row, each aligned, and all are atomics.
        unsafe {
            let payloads = root.add(1).cast::<Payload>();
            let headers = payloads.add(self.packets).cast::<PacketHeader>();
            let (payloads, headers) = (
                std::slice::from_raw_parts(payloads, self.packets),
                std::slice::from_raw_parts(headers, self.packets),
            );
            (&*root, payloads, headers)
        }
    }
}
