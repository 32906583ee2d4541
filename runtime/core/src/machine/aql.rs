//! Encodes AQL packets. Every packet has the barrier bit, so a queue runs them in order.

use kfd_sys::aql::{Barrier, Dispatch, fence_scope, header_shift, packet_type};
use zerocopy::transmute;

use super::families::QueueRules;
use super::pm4;
use crate::address::SignalHandle;

/// How far a packet's acquire or release fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Scope {
    Agent = fence_scope::AGENT,
    System = fence_scope::SYSTEM,
}

/// A packet as the ring holds it. The first word publishes the rest (D4).
#[derive(Clone, Copy, Debug)]
pub struct Packet(pub [u32; 16]);

/// A packet's first word.
#[derive(Clone, Copy, Debug)]
pub struct Header(pub u32);

/// The signals that one barrier packet can wait for.
pub const BARRIER_DEPENDENCIES: usize = 5;

impl Packet {
    /// A kernel dispatch. `setup` holds the number of dimensions; the header is filled in here.
    #[inline]
    pub fn dispatch(dispatch: Dispatch) -> Self {
        Self(transmute!(Dispatch { header: ordered(packet_type::KERNEL_DISPATCH), ..dispatch }))
    }

    /// Waits until each of up to five signals is zero.
    pub fn barrier(signals: &[SignalHandle]) -> Self {
        let mut barrier =
            Barrier { header: ordered(packet_type::BARRIER_AND), ..Barrier::default() };
        for (position, signal) in signals.iter().enumerate() {
            barrier.dep_signal[position] = signal.0;
        }
        Self(transmute!(barrier))
    }

    /// Runs `dwords` words of PM4 commands at `address` (A5). Only the second packet can carry a
    /// signal. The first, if there is one, goes before it. The commands do not wait for earlier
    /// packets, as AMD's runtime never sets their barrier bit.
    pub(crate) fn pm4(rules: QueueRules, address: u64, dwords: u32) -> (Option<Self>, Self) {
        if !rules.pm4_packet {
            return (Some(Self(pm4::slot(address, dwords))), Self::barrier(&[]));
        }
        const FORMAT_PM4: u32 = 1;
        const DWORDS_REMAINING: u32 = 10;
        let mut words = [0; 16];
        words[0] = u32::from(packet_type::VENDOR_SPECIFIC) | FORMAT_PM4 << 16;
        words[1..5].copy_from_slice(&pm4::indirect_buffer(address, dwords));
        words[5] = DWORDS_REMAINING;
        (None, Self(words))
    }

    /// Sets the acquire fence, which runs before the packet.
    #[inline]
    pub fn acquire(mut self, scope: Scope) -> Self {
        self.0[0] = self.header().acquire(scope).0;
        self
    }

    /// Sets the release fence, which runs after the packet.
    #[inline]
    pub fn release(mut self, scope: Scope) -> Self {
        self.0[0] = self.header().release(scope).0;
        self
    }

    /// Names the signal that the GPU decrements when the packet is done.
    #[inline]
    pub fn completing(mut self, signal: SignalHandle) -> Self {
        [self.0[14], self.0[15]] = transmute!(signal.0);
        self
    }

    #[inline]
    pub fn header(&self) -> Header {
        Header(self.0[0])
    }
}

impl Header {
    /// As [`Packet::acquire`].
    #[inline]
    pub fn acquire(self, scope: Scope) -> Self {
        self.fence(header_shift::SCACQUIRE_FENCE_SCOPE, scope)
    }

    /// As [`Packet::release`].
    #[inline]
    pub fn release(self, scope: Scope) -> Self {
        self.fence(header_shift::SCRELEASE_FENCE_SCOPE, scope)
    }

    #[inline]
    fn fence(self, shift: u16, scope: Scope) -> Self {
        Self(self.0 & !(3 << shift) | (scope as u32) << shift)
    }
}

#[inline]
fn ordered(packet_type: u16) -> u16 {
    packet_type | 1 << header_shift::BARRIER
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_fence_replaces_an_earlier_one() {
        let packet =
            Packet::barrier(&[SignalHandle(7)]).release(Scope::Agent).release(Scope::System);
        let packet = packet.acquire(Scope::Agent).completing(SignalHandle(0x1_0000_0040));
        let barrier: Barrier = transmute!(packet.0);
        assert_eq!(barrier.header, 3 | 1 << 8 | 1 << 9 | 2 << 11);
        assert_eq!(barrier.dep_signal, [7, 0, 0, 0, 0]);
        assert_eq!(barrier.completion_signal, 0x1_0000_0040);
    }
}
