//! One AQL packet: its header, what can come of starting it, and the barriers' conditions.

use std::sync::Arc;

use kfd_sys::aql::{self, condition, header_shift, packet_type, vendor_format};
use kfd_sys::kfd::exception;
use zerocopy::transmute;

use super::bits::field;
use super::context::Context;
use super::scheduler::Job;
use super::signal;
use crate::report::Stop;

/// A packet error, as the inactive signal and the kernel each put it (X1, X2).
#[derive(Clone, Copy, Debug)]
pub(super) struct PacketError {
    pub bit: i64,
    pub code: u32,
}

impl PacketError {
    pub const DIMENSIONS: Self = Self { bit: 2, code: exception::PACKET_DISPATCH_DIM_INVALID };
    pub const LDS: Self =
        Self { bit: 4, code: exception::PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID };
    pub const CODE: Self = Self { bit: 8, code: exception::PACKET_DISPATCH_CODE_INVALID };
    pub const FORMAT: Self = Self { bit: 32, code: exception::PACKET_UNSUPPORTED };
    pub const GROUP_SIZE: Self =
        Self { bit: 64, code: exception::PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID };
    pub const REGISTERS: Self =
        Self { bit: 128, code: exception::PACKET_DISPATCH_REGISTER_INVALID };
    pub const VENDOR_FORMAT: Self = Self { bit: 256, code: exception::PACKET_VENDOR_UNSUPPORTED };
}

/// What comes of trying to start a packet.
pub(super) enum Start {
    /// It has nothing to run, or has already run.
    Done,
    Running(Arc<Job>),
    /// Try again later.
    Blocked,
    /// The queue must ask for scratch, with this value of the inactive signal (S1).
    NeedsScratch(i64),
    Invalid(PacketError),
}

pub(super) struct Packet {
    pub words: [u32; 16],
    pub fetched_at: u64,
    /// A bit for each of a barrier's dependencies that has been seen at zero.
    satisfied: u8,
    pub asked_for_scratch: bool,
    pub job: Option<Arc<Job>>,
}

impl Packet {
    pub fn new(words: [u32; 16]) -> Self {
        Self { words, fetched_at: 0, satisfied: 0, asked_for_scratch: false, job: None }
    }

    pub fn header(&self, shift: u16, width: u32) -> u16 {
        field(self.words[0], shift.into(), width) as u16
    }

    pub fn kind(&self) -> u16 {
        self.header(0, 8)
    }

    pub fn acquire(&self) -> u16 {
        self.header(header_shift::SCACQUIRE_FENCE_SCOPE, 2)
    }

    pub fn release(&self) -> u16 {
        self.header(header_shift::SCRELEASE_FENCE_SCOPE, 2)
    }

    pub fn vendor_format(&self) -> Option<u8> {
        (self.kind() == packet_type::VENDOR_SPECIFIC).then_some((self.words[0] >> 16) as u8)
    }

    /// On a legacy chip, what would be a vendor packet is PM4, with no fences and no signal (A5).
    pub fn is_raw_pm4(&self, context: &Context<'_>) -> bool {
        context.gpu.chip.is_legacy() && self.kind() == packet_type::VENDOR_SPECIFIC
    }

    pub fn uses_scratch(&self) -> bool {
        let dispatch: aql::Dispatch = transmute!(self.words);
        self.kind() == packet_type::KERNEL_DISPATCH && dispatch.private_segment_size != 0
    }

    pub fn describe(&self) -> String {
        let words = self.words;
        match (self.kind(), self.vendor_format()) {
            (packet_type::KERNEL_DISPATCH, _) => {
                let packet: aql::Dispatch = transmute!(words);
                format!("{packet:x?}")
            }
            (packet_type::BARRIER_AND | packet_type::BARRIER_OR, _) => {
                let packet: aql::Barrier = transmute!(words);
                format!("{packet:x?}")
            }
            (_, Some(vendor_format::BARRIER_VALUE)) => {
                let packet: aql::BarrierValue = transmute!(words);
                format!("{packet:x?}")
            }
            _ => format!("{words:x?}"),
        }
    }
}

fn done_if(condition: bool) -> Start {
    if condition { Start::Done } else { Start::Blocked }
}

pub(super) fn barrier(context: &Context<'_>, packet: &mut Packet) -> Result<Start, Stop> {
    let barrier: aql::Barrier = transmute!(packet.words);
    let mut named = 0;
    for (place, handle) in
        barrier.dep_signal.into_iter().enumerate().filter(|(_, handle)| *handle != 0)
    {
        named |= 1 << place;
        if packet.satisfied >> place & 1 == 0 && signal::value(context, handle)? == 0 {
            packet.satisfied |= 1 << place;
        }
    }
    let needs_all = packet.kind() == packet_type::BARRIER_AND;
    // HSA counts a null handle as unmet in such a packet.
    if !needs_all && named == 0 {
        return Err(Stop::unruled("a barrier-OR packet with no signal never ends".to_owned()));
    }
    Ok(done_if(packet.satisfied == named || !needs_all && packet.satisfied != 0))
}

pub(super) fn barrier_value(
    context: &Context<'_>,
    barrier: &aql::BarrierValue,
) -> Result<Start, Stop> {
    if barrier.signal == 0 {
        return Ok(Start::Done);
    }
    let value = signal::value(context, barrier.signal)? & barrier.mask;
    Ok(match barrier.cond {
        condition::EQ => done_if(value == barrier.value),
        condition::NE => done_if(value != barrier.value),
        condition::LT => done_if(value < barrier.value),
        condition::GTE => done_if(value >= barrier.value),
        _ => Start::Invalid(PacketError::VENDOR_FORMAT),
    })
}
