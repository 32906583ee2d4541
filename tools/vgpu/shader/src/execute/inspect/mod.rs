//! Looks at the instructions of a checked dispatch just before they run.
//!
//! This is a step of its own, so the ordinary steps know nothing of it, and cost no more when there is none.

mod accesses;
mod global;
mod harmless;
mod lanes;
mod local;
mod purpose;
mod values;

use super::{Executor, Flow, Step};
use crate::CacheOperation;
use crate::check::effects::{Effects, Register, name_of};
use crate::check::hazards::{Hazard, Timing};
use crate::check::releases::Progress;
use crate::check::sighting::{Actor, Bug, Side, Sighting};
use crate::check::waits::{self, Limits, Operands, Stream};
use crate::check::{Watch, lock};
use crate::instruction::{Instruction, Kind};
use crate::operation::scalar::{Control, Effect};
use crate::row::LANES;
use crate::target::{Family, Target};
use crate::wave::{Checking, Setting};

/// An instruction, and all that can be known about it before it runs.
pub(crate) struct Subject {
    instruction: Instruction,
    effects: Effects,
    timing: Timing,
    waits: Option<Limits>,
    /// Whether it depends on nothing but registers, and changes nothing else.
    pub is_arithmetic: bool,
}

impl Subject {
    pub(crate) fn new(instruction: Instruction, setting: Setting, target: Target) -> Self {
        let effects = Effects::of(&instruction, setting);
        let lanes = LANES * usize::from(setting.halves);
        let timing = Timing::of(&instruction, &effects, target.design(), lanes);
        let waits = waits::limits(&instruction, target.family());
        let is_arithmetic = match &instruction.kind {
            Kind::Scalar(scalar) => match scalar.operation.effect {
                Effect::Control(Control::Hint) => {
                    waits.is_none() && !awaits_stores(&instruction, target.family())
                }
                effect => !matches!(effect, Effect::Control(_)),
            },
            kind => matches!(kind, Kind::Vector(_) | Kind::Packed(_) | Kind::Dual(..)),
        };
        Self { instruction, effects, timing, waits, is_arithmetic }
    }
}

/// What one step looks at: a single instruction, or a stretch of arithmetic.
pub(crate) struct Inspection {
    subjects: Vec<Subject>,
    operands: Operands,
    is_arithmetic: bool,
    has_part_in_hazards: bool,
}

impl Inspection {
    pub(crate) fn new(subjects: Vec<Subject>, family: Family) -> Box<Self> {
        Box::new(Self {
            operands: Operands::of(subjects.iter().map(|it| &it.effects)),
            is_arithmetic: subjects.iter().all(|it| it.is_arithmetic),
            has_part_in_hazards: subjects.iter().any(|it| it.timing.has_part(family)),
            subjects,
        })
    }
}

/// Whether the wave goes on only when its stores to global memory have arrived.
fn awaits_stores(instruction: &Instruction, family: Family) -> bool {
    if family.is_gcn() {
        return waits::limits(instruction, family)
            .is_some_and(|it| it[Stream::Vector as usize] == 0);
    }
    matches!(
        instruction.name,
        "s_waitcnt_vscnt" | "s_wait_storecnt" | "s_wait_storecnt_dscnt" | "s_wait_idle"
    )
}

/// The executor and the checker's memory, at one instruction.
struct Inspector<'a, 'b> {
    executor: &'a mut Executor<'b>,
    watch: &'a mut Watch,
    instruction: &'a Instruction,
    effects: &'a Effects,
    pc: u64,
    wave: u32,
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn inspect(&mut self, inspection: &Inspection) -> Step<Flow> {
        let Inspection { subjects, operands, .. } = inspection;
        self.wave.checking = Checking::Stretches;
        let watch = self.watch.as_mut().expect("only a watched group is in a checked setting");
        let own = &watch.waves[self.wave.index as usize];
        // Arithmetic on defined values that have arrived can be nothing but a hazard.
        let is_plain = inspection.is_arithmetic
            && !own.is_acquiring
            && own.undefined.has_none()
            && !own.waits.may_concern(operands);
        if !is_plain && subjects.len() > 1 {
            self.wave.checking = Checking::Instructions;
            return Ok(Flow::Leave);
        }
        let mut pc = self.wave.pc;
        for subject in subjects.iter().take_while(|_| inspection.has_part_in_hazards) {
            let watch = self.watch.as_mut().expect("it has just been used");
            let hazards = &mut watch.waves[self.wave.index as usize].hazards;
            if let Some(hazard) = hazards.issue(&subject.timing, pc, self.launch.family()) {
                self.with_inspector(subject, pc, |it| it.report_hazard(hazard));
            }
            pc = pc.wrapping_add(subject.instruction.size.into());
        }
        if !is_plain {
            let subject = &subjects[0];
            self.with_inspector(subject, self.wave.pc, |it| it.run(subject.waits, operands));
        }
        Ok(Flow::Next)
    }

    #[inline(never)]
    fn with_inspector(
        &mut self,
        subject: &Subject,
        pc: u64,
        look: impl FnOnce(&mut Inspector<'_, '_>),
    ) {
        let watch = self.watch.take().expect("it has just been used");
        let (Subject { instruction, effects, .. }, wave) = (subject, self.wave.index);
        look(&mut Inspector { executor: self, watch, instruction, effects, pc, wave });
        self.watch = Some(watch);
    }
}

impl<'b> Inspector<'_, 'b> {
    #[inline(always)]
    fn run(&mut self, limits: Option<Limits>, operands: &Operands) {
        let (family, effects) = (self.executor.launch.family(), self.effects);
        let own = &mut self.watch.waves[self.wave as usize];
        // Only now has the acquiring instruction run.
        if std::mem::take(&mut own.is_acquiring) {
            self.watch.acquired = lock(&self.watch.dispatch.checker.segments).now();
        }
        if let Some(limits) = limits {
            own.waits.wait(limits);
        }
        let streams: &[Stream] = match &self.instruction.kind {
            Kind::Memory(memory) if self.note_lds_read(memory) => {
                self.note_order(accesses::Deed::Read, false, true, false);
                &[Stream::Lds]
            }
            Kind::Memory(memory) => self.memory(memory),
            Kind::ScalarMemory(memory) => self.scalar_memory(memory),
            Kind::Image(image) => {
                self.define_results();
                match (family, image.operation.has_sampler()) {
                    (Family::Gfx12, true) => &[Stream::Sample],
                    _ if effects.writes.is_empty() && !family.is_gcn() => &[],
                    _ => &[Stream::Vector],
                }
            }
            Kind::Scalar(scalar) if let Effect::Control(control) = scalar.operation.effect => {
                self.control(control)
            }
            Kind::WaveSync { .. } => {
                self.note_write(true);
                self.acquire_global();
                &[]
            }
            &Kind::Cache(operation, policy) => {
                // Every barrier comes with an invalidation of the work-group's own cache.
                let is_beyond_group = match self.instruction.name {
                    "buffer_gl0_inv" => false,
                    "buffer_inv" => policy.dlc,
                    _ => family != Family::Gfx12 || policy.scope >= 2,
                };
                let invalidates = operation == CacheOperation::InvalidateVector && is_beyond_group;
                if invalidates || operation == CacheOperation::WriteBackVector && is_beyond_group {
                    self.watch.releases.note_fence();
                }
                // A fence alone waits for nobody.
                if invalidates && self.watch.acquired != 0 {
                    self.acquire_global();
                }
                if family.is_gcn() && self.instruction.name.starts_with("buffer_") {
                    &[Stream::Vector]
                } else {
                    &[]
                }
            }
            _ => {
                self.compute();
                &[]
            }
        };
        if self.watch.waves[self.wave as usize].waits.may_concern(operands) {
            self.check_waits(streams);
        }
        if !streams.is_empty() {
            let lanes =
                if streams == [Stream::Scalar] { u64::MAX } else { self.executor.wave.exec() };
            let waits = &mut self.watch.waves[self.wave as usize].waits;
            waits.start(streams, effects.writes_by_half(), self.pc, lanes, family);
        }
    }

    /// `streams` are those of the instruction itself.
    #[inline(never)]
    fn check_waits(&mut self, streams: &[Stream]) {
        let (waits, exec) =
            (&self.watch.waves[self.wave as usize].waits, self.executor.wave.exec());
        let is_own_lanes = self.effects.is_lanewise || !streams.is_empty();
        let late = |operand: (Register, u8), after, action| {
            let load = waits.in_flight(operand, after)?;
            let is_apart = is_own_lanes && load.lanes != u64::MAX && load.lanes & exec == 0;
            (!is_apart && load.lanes != 0).then_some((operand.0, load, action))
        };
        let found = (self.effects.reads_by_half().find_map(|it| late(it, &[], "reads it")))
            .or_else(|| {
                self.effects.writes_by_half().find_map(|it| late(it, streams, "writes it"))
            });
        let Some((register, load, action)) = found else { return };
        let lanes = if load.lanes & exec != 0 { load.lanes & exec } else { load.lanes };
        let name = name_of(register, self.executor.wave.setting());
        let this = self.actor(action, lanes.trailing_zeros() as usize);
        self.report(
            Bug::MissingWait,
            &[this, Actor { action: "loads it", pc: load.pc, ..this }],
            None,
            || format!("{name} is used with no wait for the load that fills it"),
        );
    }

    #[cold]
    fn report_hazard(&mut self, hazard: Hazard) {
        let name = name_of(hazard.register, self.executor.wave.setting());
        let [later, earlier] = hazard.cause.deeds;
        let this = self.actor(later, self.executor.wave.first_active_lane());
        let sides = [this, Actor { action: earlier, pc: hazard.earlier, ..this }];
        self.report(Bug::Hazard, &sides, None, || hazard.message(&name));
    }

    fn control(&mut self, control: Control) -> &'static [Stream] {
        let own = &mut self.watch.waves[self.wave as usize];
        match control {
            Control::Hint | Control::Wait => {
                let Progress { stored, completed, .. } = &mut own.progress;
                if stored != completed
                    && awaits_stores(self.instruction, self.executor.launch.family())
                {
                    *completed = *stored;
                }
                return &[];
            }
            // A wave that sleeps is waiting for a flag, in a loop that we cannot tell from any other.
            Control::Sleep => (own.has_acquired, own.has_polled) = (true, true),
            Control::SwapPc | Control::Call => own.calls.push(self.pc),
            // A long branch and a tail call are made with the same instruction as a return.
            Control::SetPc if let Kind::Scalar(jump) = &self.instruction.kind => {
                let target = self.executor.wave.uniform(jump.sources[0], self.executor.launch);
                own.calls.pop_if(|call| *call + 4 == target);
            }
            Control::Move(_) | Control::Indexing(_) => own.undefined.forget_registers(),
            Control::Barrier | Control::AwaitBarrier => self.reach_barrier(),
            Control::Trap if self.aborts() => {
                let side = self.actor("aborts", self.executor.wave.first_active_lane());
                self.report(Bug::Trap, &[side], None, || "a kernel aborts".to_owned());
            }
            Control::End if !self.executor.is_privileged() => self.end(),
            _ => {}
        }
        self.require_defined(self.effects.reads.len(), "branches on it");
        self.define_results();
        if control == Control::MessageWithReply { &[Stream::Scalar] } else { &[] }
    }

    fn aborts(&self) -> bool {
        const ABORT: u16 = 2;
        let is_trap = matches!(&self.instruction.kind, Kind::Scalar(it) if it.immediate == ABORT);
        is_trap && !self.executor.is_privileged()
    }

    fn reach_barrier(&mut self) {
        let own = &mut self.watch.waves[self.wave as usize];
        (own.epoch, own.segment) = (own.epoch + 1, None);
        (own.has_acquired, own.has_polled) = (false, false);
        own.progress.pass_barrier();
        let epoch = own.epoch;
        match self.watch.barrier {
            Some((number, pc, wave)) if number == epoch && pc != self.pc => {
                let this = self.actor("waits", 0);
                self.report(
                    Bug::DifferentBarriers,
                    &[this, Actor { pc, wave, ..this }],
                    None,
                    || "two waves of a work-group wait at different barriers".to_owned(),
                );
            }
            Some((number, ..)) if number >= epoch => {}
            _ => self.watch.barrier = Some((epoch, self.pc, self.wave)),
        }
        self.check_skipped_barrier();
        self.check_lanes_at_barrier();
    }

    fn end(&mut self) {
        let epoch = self.watch.waves[self.wave as usize].epoch;
        if self.watch.ended.is_none_or(|(fewest, ..)| epoch < fewest) {
            self.watch.ended = Some((epoch, self.pc, self.wave));
        }
        self.check_skipped_barrier();
    }

    fn check_skipped_barrier(&mut self) {
        if let (Some((number, pc, wave)), Some((passed, end, other))) =
            (self.watch.barrier, self.watch.ended)
            && number == passed + 1
        {
            let waiting = Actor { pc, wave, ..self.actor("waits", 0) };
            let ending = Actor { action: "ends without it", pc: end, wave: other, ..waiting };
            self.report(Bug::SkippedBarrier, &[waiting, ending], None, || {
                "only some waves of a work-group reach a barrier".to_owned()
            });
        }
    }

    /// The wave writes to global memory, which may tell others that what it did before is done.
    fn note_write(&mut self, is_atomic: bool) {
        let own = &mut self.watch.waves[self.wave as usize];
        self.watch.releases.note_write(self.wave, own.epoch, &own.progress);
        if is_atomic {
            own.progress.signal(own.epoch);
        }
    }

    /// What the wave reads after this instruction may be what another group has published.
    fn acquire_global(&mut self) {
        let own = &mut self.watch.waves[self.wave as usize];
        (own.has_acquired, own.is_acquiring) = (true, true);
    }

    fn actor(&self, action: &'static str, lane: usize) -> Actor<'b> {
        let (launch, group) = (self.executor.launch, self.executor.group);
        Actor { action, launch, pc: self.pc, group, wave: self.wave, lane }
    }

    #[cold]
    fn report(
        &mut self,
        bug: Bug,
        sides: &[Actor<'_>],
        allocation: Option<(u64, u64)>,
        message: impl FnOnce() -> String,
    ) {
        let calls = |it: &Actor<'_>| {
            let is_now = (it.group, it.wave, it.pc) == (self.executor.group, self.wave, self.pc);
            let is_waiting = matches!(bug, Bug::SkippedBarrier | Bug::DifferentBarriers);
            if is_now || is_waiting { &self.watch.waves[it.wave as usize].calls[..] } else { &[] }
        };
        // A function's mistake is a new one for each line of the kernel that calls it.
        let key = |it: &Actor<'_>| it.pc ^ calls(it).first().map_or(0, |call| call << 32);
        if !self.watch.dispatch.checker.is_new(bug, key(&sides[0]), key(&sides[sides.len() - 1])) {
            return;
        }
        let calls: Vec<_> = sides.iter().map(|it| calls(it).to_vec()).collect();
        let side = |(it, calls): (&Actor<'_>, _)| Side {
            calls,
            ..it.side(&mut |at| self.executor.bus.fetch(at))
        };
        let sides = sides.iter().zip(calls).map(side).collect();
        self.watch.sightings.push(Sighting { bug, message: message(), allocation, sides });
    }
}
