//! The rest of the GPU, as waves see it during one turn.

use hsa_vgpu_shader::{Access, Bus, CacheOperation, Clock, GlobalWaveSync, Span};

use crate::device::gpu::Gpu;
use crate::device::memory::{AddressSpace, View};
use crate::machine::chip::Traps;

/// A wave's `MSG_INTERRUPT`.
pub(super) struct WaveMessage {
    pub data: u32,
    /// Whether it comes from a trap handler, or from a wave that runs without traps (X3).
    pub is_privileged: bool,
}

pub(super) struct WaveBus<'a> {
    pub gpu: &'a Gpu,
    pub space: &'a AddressSpace,
    pub doorbell: u32,
    pub is_debugged: bool,
    pub wave_sync: Option<&'a GlobalWaveSync>,
    /// Delivered after the turn, when the address space is free again.
    pub interrupts: &'a mut Vec<WaveMessage>,
    pub answers: Answers,
}

/// The latest translations of this turn. Each group asks anew, and mostly for what the last one did.
#[derive(Default)]
pub(super) struct Answers {
    /// With whether each was for a write.
    views: [Option<(View, bool)>; 16],
    next: usize,
}

impl Answers {
    fn get(&self, address: u64, write: bool) -> Option<Span> {
        let mut known = self.views.iter().map_while(Option::as_ref);
        let (view, _) =
            known.find(|(view, writes)| *writes == write && view.serves.contains(&address))?;
        Some(view.span)
    }

    fn keep(&mut self, view: View, write: bool) -> Span {
        let place = self.next;
        self.next = (place + 1) % self.views.len();
        self.views[place].insert((view, write)).0.span
    }
}

// SAFETY: the borrow of the address space keeps every translation good for as long as the bus exists.
unsafe impl Bus for WaveBus<'_> {
    fn translate(&mut self, address: u64, access: Access) -> Option<Span> {
        let write = access != Access::Read;
        let known = self.answers.get(address, write);
        known.or_else(|| Some(self.answers.keep(self.space.view(address, write).ok()?, write)))
    }

    fn fetch(&mut self, address: u64) -> Option<u32> {
        self.gpu.code.fetch(self.space, address).ok()
    }

    fn interrupt(&mut self, m0: u32, privileged: bool) {
        let is_privileged = privileged || !self.enables_traps();
        self.interrupts.push(WaveMessage { data: m0 & 0xff_ffff, is_privileged });
    }

    fn replays_faults(&self) -> bool {
        self.space.page_table.serves_faults_later()
    }

    fn enables_traps(&self) -> bool {
        self.gpu.chip.traps != Traps::Disabled || self.is_debugged
    }

    fn doorbell_id(&mut self) -> u32 {
        self.doorbell
    }

    fn global_wave_sync(&mut self) -> Option<&GlobalWaveSync> {
        self.wave_sync
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        match clock {
            Clock::Shader => self.gpu.clock.ticks(self.gpu.chip.clock_mhz * 1000),
            Clock::RealTime => self.gpu.timestamp(),
        }
    }

    /// The vector and scalar caches are not modelled.
    fn cache(&mut self, operation: CacheOperation) {
        if operation == CacheOperation::InvalidateInstructions {
            self.gpu.code.invalidate(0..u64::MAX);
        }
    }
}
