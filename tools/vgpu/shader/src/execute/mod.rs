//! Runs decoded instructions on one wave.

mod accumulator;
mod address;
mod arithmetic;
mod control;
mod cross_lane;
mod hardware_register;
mod host;
mod image;
mod matrix;
mod memory;
mod modifiers;
mod narrow;
mod scalar;
mod scalar_memory;
mod translations;
mod trap;
mod vector;

use self::arithmetic::run_arithmetic;
pub(crate) use self::translations::Translations;
use crate::barrier::Barrier;
use crate::element::Values;
use crate::instruction::{Instruction, Kind};
use crate::mode::Mode;
use crate::operation::lanes::Alu;
use crate::operation::scalar::Effect;
use crate::row::{Row, Rows};
use crate::wave::{Activity, Wave};
use crate::{
    Access, Bus, CacheOperation, CodeCache, Fault, HaltCause, Launch, Objection, Status, print,
};

/// Temporary rows, kept between instructions so that none has to initialise them.
#[derive(Default)]
pub(crate) struct Workspace {
    /// One for each of two operations issued together.
    alus: [Alu; 2],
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
}

/// Why a wave's turn ended.
pub(crate) enum Pause {
    Sleep,
    Other,
}

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    /// The program counter or the wave's activity has changed.
    Leave,
    Sleep,
    ForgetCode,
}

/// Why an instruction did not complete.
enum Stop {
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

impl Executor<'_> {
    /// Runs about `turn` instructions, or up to a barrier, sleep or end, and adds them to `count`.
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
            let mut rest = code.run_at(self.wave.pc, self.launch.dispatch.target, self.bus);
            let mut flow = Flow::Next;
            *count += rest.len() as u64;
            while flow == Flow::Next {
                rest = run_arithmetic(self.wave, &mut self.workspace.alus[0], self.launch, rest);
                let Some(instruction) = rest.split_off_first() else { break };
                let pc = self.wave.pc;
                self.wave.pc = pc.wrapping_add(instruction.size.into());
                flow =
                    self.step(instruction).or_else(|stop| self.stopped(*stop, instruction, pc))?;
            }
            *count -= rest.len() as u64;
            match flow {
                Flow::Sleep => return Ok(Pause::Sleep),
                Flow::ForgetCode => code.clear(),
                Flow::Next | Flow::Leave => {}
            }
        }
        Ok(Pause::Other)
    }

    #[inline(always)]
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
                _ => unreachable!("scalar arithmetic never needs the executor"),
            },
            Kind::Vector(..)
            | Kind::Packed(_)
            | Kind::Accumulator(_)
            | Kind::Matrix(_)
            | Kind::Conversion(_)
            | Kind::Memory(_)
            | Kind::Image(_)
                if self.wave.mode.0 & Mode::SKIP_VECTOR != 0 => {}
            Kind::Vector(_, vector) => self.vector(vector)?,
            Kind::Packed(pair) => self.issue(&pair.operations),
            Kind::Dual(pair, _) if self.wave.halves == 1 => self.issue(&pair.operations),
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
            Kind::Nothing => {}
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
