//! Runs decoded instructions on one wave.

mod accumulator;
mod address;
mod control;
mod cross_lane;
mod hardware_register;
mod holds;
mod host;
mod image;
mod inspect;
mod lanes_in_memory;
mod matrix;
mod memory;
pub(crate) mod modifiers;
mod narrow;
mod scalar;
mod scalar_memory;
mod translations;
mod trap;
mod vector;

pub(crate) use self::inspect::{Inspection, Subject};
pub(crate) use self::scalar::ScalarStep;
pub(crate) use self::translations::Translations;
use crate::barrier::Barrier;
use crate::check::Watch;
use crate::element::Values;
use crate::instruction::{Instruction, Kind, Memory};
use crate::mode::Mode;
use crate::operation::memory::Action;
use crate::operation::scalar::{Control, Effect};
use crate::order::Hold;
use crate::row::{Row, Rows};
use crate::steps::{self, Execute, Other};
use crate::vectors::with_wide_vectors;
use crate::wave::{Activity, Setting, Wave};
use crate::{
    Access, Bus, CacheOperation, CodeCache, Fault, HaltCause, Launch, Objection, Status, print,
};

/// Temporary rows, kept between instructions so that none has to initialise them.
#[derive(Default)]
pub(crate) struct Workspace {
    /// One for each of two operations issued together.
    alus: [vector::Alu; 2],
    /// Each half's registers of a source after DPP.
    permuted: [[Row; 2]; 2],
    places: host::Places,
    /// What the two accesses of an LDS pair load, or an atomic's two operands.
    data: Option<Box<[Rows; 2]>>,
    matrix: matrix::Operands,
    converted: Vec<Values>,
}

pub(crate) struct Executor<'a> {
    pub wave: &'a mut Wave,
    pub launch: &'a Launch,
    pub group: [u32; 3],
    pub bus: &'a mut dyn Bus,
    pub replays_faults: bool,
    pub translations: &'a mut Translations,
    pub lds: &'a mut [u64],
    pub barrier: &'a mut Barrier,
    pub workspace: &'a mut Workspace,
    pub watch: Option<&'a mut Watch>,
}

/// Why a wave's turn ended.
pub(crate) enum Pause {
    Sleep,
    Hold(Hold),
    Other,
}

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    /// The program counter or the wave's activity has changed.
    Leave,
    Sleep,
    /// The instruction has not run, and is the next again.
    Hold(Hold),
    ForgetCode,
}

/// Why an instruction did not complete.
pub(crate) enum Stop {
    Fault { address: u64, access: Access },
    Trap(HaltCause),
    Objection { rule: Option<&'static str>, what: String },
}

/// Boxed, so that success stays small.
type Step<T = ()> = Result<T, Box<Stop>>;

#[cold]
fn stop<T>(stop: Stop) -> Step<T> {
    Err(Box::new(stop))
}

/// `what` continues a sentence whose subject is the instruction.
#[cold]
fn object<T>(what: String) -> Step<T> {
    stop(Stop::Objection { rule: None, what })
}

/// Executes one instruction. The wave's program counter is already past it.
pub(crate) type Handler = fn(&mut Executor<'_>, &Instruction) -> Step<Flow>;

/// The commonest kinds of instruction have handlers of their own, which leave out what the setting settles.
pub(crate) fn handler_for(instruction: &Instruction, setting: Setting) -> Handler {
    macro_rules! handler {
        ($kind:pat, |$executor:ident| $body:expr) => {
            |$executor, instruction| {
                let $kind = &instruction.kind else { unreachable!("the kind chose the handler") };
                $body
            }
        };
    }
    let is_usual = setting.has_registers_of(instruction) && setting.mode & Mode::SKIP_VECTOR == 0;
    match &instruction.kind {
        Kind::Scalar(scalar)
            if matches!(scalar.operation.effect, Effect::Control(Control::Branch(_))) =>
        {
            handler!(Kind::Scalar(scalar), |executor| Ok(executor.branch(scalar)))
        }
        Kind::ScalarMemory(_) if is_usual => handler!(Kind::ScalarMemory(memory), |executor| {
            executor.scalar_memory(memory).map(|()| Flow::Next)
        }),
        Kind::Memory(Memory { action: Action::Store { .. }, accumulators: false, .. })
            if is_usual =>
        {
            |executor, instruction| executor.store_or_hold(instruction)
        }
        Kind::Memory(memory) if is_usual && !memory.accumulators => {
            handler!(Kind::Memory(memory), |executor| executor.memory(memory).map(|()| Flow::Next))
        }
        Kind::Inspection(_) => handler!(Kind::Inspection(it), |executor| executor.inspect(it)),
        _ => |executor, instruction| executor.step(instruction),
    }
}

impl Executor<'_> {
    /// Runs about `turn` instructions, or up to a barrier, sleep, held store or end, and adds them to `count`.
    pub(crate) fn run(
        &mut self,
        code: &mut CodeCache,
        turn: u32,
        count: &mut u64,
    ) -> Result<Pause, Status> {
        if self.wave.awaits_arguments {
            self.preload_arguments()?;
        }
        let limit = *count + u64::from(turn);
        while *count < limit && self.wave.activity == Activity::Running {
            let (start, setting) = (self.wave.pc, self.wave.setting());
            let steps = code.run_at(start, setting, self.launch.dispatch.target, self.bus);
            assert!(self.wave.vgprs.len() == setting.rows());
            let (last, outcome) = with_wide_vectors(
                self,
                #[inline(always)]
                move |executor, _| executor.run_steps(steps, start),
            );
            *count += u64::from(last.instructions);
            let flow = outcome.or_else(|stop| {
                let pc = start.wrapping_add((last.bytes - u16::from(last.instruction.size)).into());
                self.stopped(*stop, &last.instruction, pc)
            })?;
            match flow {
                Flow::Sleep => return Ok(Pause::Sleep),
                Flow::Hold(hold) => {
                    *count -= 1;
                    return Ok(Pause::Hold(hold));
                }
                Flow::ForgetCode => code.clear(),
                Flow::Next | Flow::Leave => {}
            }
        }
        Ok(Pause::Other)
    }

    /// Runs the steps of the run at `start`, for the wave's setting. Returns the one that ended it, and how.
    #[inline(always)]
    fn run_steps<'a>(&mut self, steps: &'a [steps::Step], start: u64) -> (&'a Execute, Step<Flow>) {
        let mut steps = steps.iter();
        // A host predicts the calls far better if they are made from many places. With one, a step takes 7 ns more.
        macro_rules! steps {
            ($($place:literal)*) => {$(
                let _ = $place;
                match steps.next().expect("a run has a last step") {
                    steps::Step::Lanes(word, run, wiring) => {
                        if let Some(word) = word {
                            word.run(self.wave);
                        }
                        // SAFETY: the wiring lies within the setting's rows, and the wave has those.
                        unsafe { run(wiring, self.wave.vgprs.as_mut_ptr(), &mut self.wave.sgprs) }
                    }
                    steps::Step::Scalar(scalar) => scalar.run(self.wave),
                    steps::Step::Other(Other::Move(step)) => step.run(self.wave, self.lds),
                    steps::Step::Other(Other::Execute(step)) => {
                        if step.follows_wait {
                            self.order_stores();
                        }
                        self.wave.pc = start.wrapping_add(step.bytes.into());
                        match (step.handler)(self, &step.instruction) {
                            Ok(Flow::Next) if !step.is_last => {}
                            outcome => return (step, outcome),
                        }
                    }
                }
            )*};
        }
        loop {
            steps!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        }
    }

    #[inline(never)]
    fn step(&mut self, instruction: &Instruction) -> Step<Flow> {
        if instruction.vgprs > self.wave.vgpr_count {
            return self.beyond_vgprs(u32::from(instruction.vgprs) - 1);
        }
        if instruction.sgprs > self.wave.sgpr_count {
            return self.beyond_sgprs(u32::from(instruction.sgprs) - 1);
        }
        match &instruction.kind {
            Kind::Scalar(scalar) => match scalar.operation.effect {
                Effect::Control(control) => return self.control(control, scalar),
                _ => self.wave.compute(scalar, self.launch),
            },
            Kind::Vector(..)
            | Kind::Packed(_)
            | Kind::Accumulator(_)
            | Kind::Matrix(_)
            | Kind::Conversion(_)
            | Kind::Memory(_)
            | Kind::Image(_)
                if self.wave.mode.0 & Mode::SKIP_VECTOR != 0 => {}
            Kind::Vector(vector) => self.vector(vector)?,
            Kind::Packed(pair) => self.issue(&**pair),
            Kind::Dual(pair, _) if self.wave.halves == 1 => self.issue(&**pair),
            Kind::Dual(..) => {
                return object("is dual issue, which a wave of 64 lanes does not have".into());
            }
            Kind::Uniform(vector) => self.uniform(vector),
            Kind::Accumulator(copy) => self.move_accumulator(copy)?,
            Kind::Matrix(matrix) => self.matrix(matrix)?,
            Kind::Conversion(conversion) => self.convert(conversion),
            Kind::Memory(memory) if memory.accumulators => self.accumulator_memory(memory)?,
            Kind::Memory(memory) => self.memory(memory)?,
            Kind::Image(image) => self.image(image)?,
            Kind::ScalarMemory(memory) => self.scalar_memory(memory)?,
            &Kind::WaveSync { action, value, offset } => {
                return self.wave_sync(action, value, offset);
            }
            Kind::Cache(operation, _) => self.cache(*operation),
            Kind::Nothing | Kind::Inspection(_) => {}
            Kind::Unsupported => {
                return object("is valid, but the software GPU does not implement it".into());
            }
            Kind::Illegal => return stop(Stop::Trap(HaltCause::IllegalInstruction)),
            Kind::Unfetchable(offset) => {
                let address = self
                    .wave
                    .pc
                    .wrapping_sub(instruction.size.into())
                    .wrapping_add((*offset).into());
                return stop(Stop::Fault { address, access: Access::Execute });
            }
        }
        Ok(Flow::Next)
    }

    #[inline(always)]
    fn store_or_hold(&mut self, instruction: &Instruction) -> Step<Flow> {
        let Kind::Memory(store @ Memory { action: Action::Store { bytes, .. }, .. }) =
            &instruction.kind
        else {
            unreachable!("the kind chose the handler")
        };
        if self.wave.holds.are_possible()
            && let Some(hold) = self.hold_of(store, *bytes)
        {
            self.wave.pc = self.wave.pc.wrapping_sub(instruction.size.into());
            return Ok(Flow::Hold(hold));
        }
        self.memory(store).map(|()| Flow::Next)
    }

    fn cache(&mut self, operation: CacheOperation) {
        self.order_stores();
        self.bus.cache(operation);
        self.translations.clear();
    }

    #[cold]
    fn beyond_vgprs<T>(&self, number: u32) -> Step<T> {
        object(format!(
            "uses v{number}, but the wave has {} vector registers",
            self.wave.vgpr_count
        ))
    }

    #[cold]
    fn beyond_sgprs<T>(&self, number: u32) -> Step<T> {
        object(format!(
            "uses s{number}, but the wave has {} scalar registers",
            self.wave.sgpr_count
        ))
    }

    #[cold]
    fn stopped(&mut self, stop: Stop, instruction: &Instruction, pc: u64) -> Result<Flow, Status> {
        self.wave.pc = pc;
        match stop {
            Stop::Trap(cause) => {
                self.enter_trap(cause);
                Ok(Flow::Leave)
            }
            Stop::Fault { address, access } => Err(Status::Faulted(Fault { pc, address, access })),
            Stop::Objection { rule, what } => {
                let text =
                    print::text(instruction, self.launch.dispatch.target, self.launch.wave_size());
                let message = format!(
                    "`{text}` in wave {} of work-group {:?} {what}",
                    self.wave.index, self.group
                );
                Err(Status::Objected(Objection { pc, rule, message }))
            }
        }
    }
}
