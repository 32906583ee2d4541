//! The waves of one work-group, and the turns that they take.

use std::sync::Arc;

use crate::barrier::Barrier;
use crate::check::Watch;
use crate::execute::{Executor, Pause, Workspace};
use crate::order::{HOLDS_OF_GROUP, Hold, Holds, WaveOrder};
use crate::start::Placement;
use crate::wave::{Activity, Checking, GARBAGE, Wave};
use crate::{Bus, CheckedDispatch, CodeCache, ComputeUnit, Launch, Objection, Sighting, Status};

/// The most instructions that a wave runs before the next has a turn.
const TURN: u32 = 2048;

/// The registers and LDS of one work-group. Starting another group in it reuses its memory.
#[derive(Default)]
pub struct Workgroup {
    group: Option<(Launch, Placement)>,
    /// Those beyond `wave_count` are kept for their memory.
    waves: Vec<Wave>,
    wave_count: usize,
    order: WaveOrder,
    /// The waves' numbers in their present order, and the place in it of the next.
    sequence: [u8; 32],
    next_place: usize,
    barriers_passed: u64,
    holds_left: u8,
    barrier: Barrier,
    /// Pairs of words, so that 64-bit atomics are aligned.
    lds: Vec<u64>,
    workspace: Box<Workspace>,
    instructions: u64,
    watch: Option<Box<Watch>>,
}

impl Workgroup {
    /// Becomes group `id` of `launch`. Wave `n` gets scratch slot `first_scratch_slot + n`.
    pub fn start(&mut self, launch: &Launch, id: [u32; 3], first_scratch_slot: u32) {
        let dispatch = &launch.dispatch;
        let size = launch.size_of_group(id);
        let placement = Placement { id, size, first_scratch_slot };
        self.wave_count = placement.items().div_ceil(launch.wave_size()) as usize;
        self.waves.resize_with(self.waves.len().max(self.wave_count), Wave::default);
        for (index, wave) in (0..).zip(&mut self.waves[..self.wave_count]) {
            wave.start(launch, &placement, index);
        }
        self.barrier = Barrier::new(self.wave_count as u32);
        self.lds.clear();
        self.lds.resize(
            dispatch.lds_bytes.next_multiple_of(launch.design().lds_granule) as usize / 8,
            u64::from(GARBAGE) * 0x1_0000_0001,
        );
        self.group = Some((launch.clone(), placement));
        (self.next_place, self.barriers_passed, self.instructions, self.watch) = (0, 0, 0, None);
        self.order = WaveOrder::default();
        self.order.arrange(&mut self.sequence[..self.wave_count], 0);
    }

    /// Gives the group that was just started another order than the first, which holds no stores.
    pub fn take_turns_in(&mut self, order: WaveOrder) {
        self.order = order;
        order.arrange(&mut self.sequence[..self.wave_count], 0);
        self.holds_left = if order.has_other_groups { HOLDS_OF_GROUP } else { 0 };
        if order.holds_stores || order.is_in_step {
            for wave in &mut self.waves[..self.wave_count] {
                (wave.holds, wave.is_in_step) = (Holds::new(order, 0), order.is_in_step);
            }
        }
    }

    /// Says on which unit the group that was just started runs. Otherwise it is the first.
    pub fn place_on(&mut self, unit: ComputeUnit) {
        self.waves[..self.wave_count].iter_mut().for_each(|wave| wave.unit = unit);
    }

    /// Has the group that was just started, and given its order, checked for bugs.
    pub fn check_as(&mut self, dispatch: Arc<CheckedDispatch>) {
        // The checker finds a race in any order, and must see each store once, just before it happens.
        self.order.holds_stores = false;
        for wave in &mut self.waves[..self.wave_count] {
            (wave.checking, wave.holds) = (Checking::Stretches, Holds::default());
        }
        self.watch = Some(Box::new(Watch::new(dispatch, self.wave_count)));
    }

    /// The bugs that the group has been the first to show, since the last call.
    pub fn take_sightings(&mut self) -> Vec<Sighting> {
        self.watch.as_mut().map(|watch| std::mem::take(&mut watch.sightings)).unwrap_or_default()
    }

    /// Runs the waves in turns, for about `budget` instructions in all.
    ///
    /// A group may move to another thread and another `code` between calls.
    pub fn run(&mut self, bus: &mut dyn Bus, code: &mut CodeCache, budget: u32) -> Status {
        let Some((launch, placement)) = &self.group else { return Status::Finished };
        let waves = &mut self.waves[..self.wave_count];
        let mut translations = Default::default();
        let replays_faults = bus.replays_faults();
        let limit = self.instructions + u64::from(budget.max(1));
        // The waves that slept since any did something else.
        let mut asleep = 0u32;
        // Those that hold a store until other groups have run.
        let mut holding = 0u32;
        let sequence = &mut self.sequence[..self.wave_count];
        loop {
            if self.barrier.is_open() {
                let (barriers, mut has_passed) = (self.barriers_passed + 1, false);
                for wave in waves.iter_mut() {
                    if wave.activity == Activity::AtBarrier && self.barrier.lets_pass(wave.index) {
                        (wave.activity, has_passed) = (Activity::Running, true);
                        if self.order.holds_stores {
                            wave.holds.pass_barrier(self.order, barriers);
                        }
                    }
                }
                if has_passed {
                    (self.barriers_passed, self.next_place) = (barriers, 0);
                    self.order.arrange(sequence, barriers);
                }
            }
            let is_awake = |&place: &usize| {
                let index = usize::from(sequence[place]);
                waves[index].activity == Activity::Running && (asleep | holding) >> index & 1 == 0
            };
            let Some(place) =
                (self.next_place..waves.len()).chain(0..self.next_place).find(is_awake)
            else {
                if holding == 0 {
                    return standstill(waves, placement.id);
                }
                (self.holds_left, self.next_place) = (self.holds_left - 1, 0);
                return Status::Holding;
            };
            if self.instructions >= limit {
                return Status::Yielded;
            }
            self.next_place = place + 1;
            let index = usize::from(sequence[place]);
            let mut executor = Executor {
                wave: &mut waves[index],
                launch,
                group: placement.id,
                bus,
                replays_faults,
                translations: &mut translations,
                lds: &mut self.lds,
                barrier: &mut self.barrier,
                workspace: &mut self.workspace,
                watch: self.watch.as_deref_mut(),
            };
            let turn = if self.order.is_in_step {
                1
            } else {
                TURN.min((limit - self.instructions) as u32)
            };
            match executor.run(code, turn, &mut self.instructions) {
                Ok(Pause::Sleep) => asleep |= 1 << index,
                Ok(Pause::Hold(Hold::Groups)) if self.holds_left > 0 => {
                    (holding, asleep) = (holding | 1 << index, 0);
                }
                Ok(Pause::Hold(_) | Pause::Other) => asleep = 0,
                Err(status) => return status,
            }
        }
    }

    /// The registers of the wave that [`Status::Halted`] describes.
    pub fn halted_registers(&self) -> Option<crate::HaltedRegisters> {
        use crate::instruction::sgpr::{M0, TTMP};
        let waves = &self.waves[..self.wave_count];
        let wave = waves.iter().find(|wave| matches!(wave.activity, Activity::Halted(_)))?;
        let (m0, ttmp) = (wave.sgprs[usize::from(M0)], *wave.sgprs[TTMP.into()..].first_chunk()?);
        Some(crate::HaltedRegisters {
            next: wave.pc,
            status: wave.status,
            exec: wave.exec(),
            m0,
            ttmp,
        })
    }

    /// The wave instructions executed since [`start`](Self::start).
    pub fn instructions(&self) -> u64 {
        self.instructions
    }
}

/// Why no wave is awake.
fn standstill(waves: &[Wave], group: [u32; 3]) -> Status {
    if waves.iter().any(|wave| wave.activity == Activity::Running) {
        return Status::Sleeping;
    }
    for wave in waves {
        if let Activity::Halted(halt) = wave.activity {
            return Status::Halted(halt);
        }
    }
    match waves.iter().find(|wave| wave.activity == Activity::AtBarrier) {
        None => Status::Finished,
        Some(wave) => Status::Objected(Objection {
            pc: wave.pc.wrapping_sub(4),
            rule: None,
            message: format!(
                "work-group {group:?} waits at a barrier that not every wave has signalled"
            ),
        }),
    }
}
