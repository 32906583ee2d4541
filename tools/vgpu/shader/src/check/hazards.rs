//! Instructions that the hardware lets read a register before an earlier one has written it.
//!
//! Before gfx10, code must put a number of other instructions, or wait states, between the two. The numbers are
//! those of AMD's manuals and of LLVM's hazard recogniser. On gfx12, a scalar register that a vector instruction has
//! once read needs `s_wait_alu` after each later write. The submodules have the [errata](crate::target::Erratum)
//! of single chips.

mod forwarding;
mod sequences;

use self::forwarding::Forwarding;
use self::sequences::Sequences;
use super::effects::{EXEC, Effects, M0, Register, SCC, VCC, VECTOR};
use crate::bits::field;
use crate::instruction::{Addressing, Instruction, Kind, sgpr};
use crate::operation::vector::{Form, Move};
use crate::target::{CacheBits, Design, Family};

/// What writes or reads a register.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Unit {
    #[default]
    Other,
    Scalar,
    Vector,
    Transcendental,
    /// With the fewest passes that a product of its size can take.
    Matrix(u8),
    /// Global, buffer, image or scratch.
    VectorMemory,
    ScalarMemory,
}

impl Unit {
    pub(crate) fn of(instruction: &Instruction) -> Self {
        const SLOW: [&str; 7] =
            ["v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"];
        match &instruction.kind {
            Kind::Scalar(_) => Self::Scalar,
            Kind::Uniform(_) if instruction.name.starts_with("s_") => Self::Scalar,
            Kind::Vector(_) if SLOW.iter().any(|it| instruction.name.starts_with(it)) => {
                Self::Transcendental
            }
            Kind::Vector(_) | Kind::Uniform(_) | Kind::Packed(_) | Kind::Dual(..) => Self::Vector,
            Kind::Accumulator(_) | Kind::Conversion(_) => Self::Vector,
            Kind::Matrix(matrix) => Self::Matrix(matrix.shape.size as u8 / 4),
            Kind::Memory(memory) => match memory.addressing {
                Addressing::Lds { .. }
                | Addressing::LdsPair { .. }
                | Addressing::LdsToLds { .. } => Self::Other,
                _ => Self::VectorMemory,
            },
            Kind::Image(_) => Self::VectorMemory,
            Kind::ScalarMemory(_) => Self::ScalarMemory,
            Kind::Nothing if instruction.name == "v_nop" => Self::Vector,
            _ => Self::Other,
        }
    }

    fn is_vector(self) -> bool {
        matches!(self, Self::Vector | Self::Transcendental | Self::Matrix(_))
    }
}

/// Whether it goes to LDS or the vector memory unit, if only to its caches.
fn is_memory(instruction: &Instruction) -> bool {
    let is_special = ["buffer_", "ds_"].iter().any(|it| instruction.name.starts_with(it));
    is_special || matches!(instruction.kind, Kind::Memory(_) | Kind::Image(_))
}

/// Whether it waits for none of the dependencies that this field of its operand counts to be left.
fn dependency_wait(instruction: &Instruction, low: u32, width: u32) -> bool {
    matches!(instruction.name, "s_waitcnt_depctr" | "s_wait_alu")
        && matches!(&instruction.kind, Kind::Scalar(it) if field(it.immediate.into(), low, width) == 0)
}

/// A bit for each scalar register among these.
fn scalar_set(registers: &[Register]) -> u128 {
    let scalars = registers.iter().filter(|&&register| register < VECTOR && register != SCC);
    scalars.fold(0, |all, register| all | 1 << register)
}

/// The wait states that an instruction needs after a write of one register, by the unit that wrote it.
pub(crate) struct Need {
    register: Register,
    after_scalar: u8,
    after_vector: u8,
    after_transcendental: u8,
    after_matrix: bool,
}

/// An instruction's part in hazards, which is worked out once.
pub(crate) struct Timing {
    unit: Unit,
    needs: Vec<Need>,
    /// The wait states that it counts as. From gfx10 on, only vector instructions count.
    states: u32,
    /// What an `s_wait_alu` waits for: writes by the scalar unit, by the vector unit, and of `vcc` by that.
    settles: [bool; 3],
    /// The general scalar registers that it reads, and those that it writes.
    scalars: [u128; 2],
    sequences: Vec<sequences::Part>,
    forwarding: forwarding::Part,
    /// The writes that a later instruction may have to keep its distance from.
    writes: Vec<(Register, u8)>,
}

impl Timing {
    /// On gfx10 only sequences are hazards, and most chips have none. Elsewhere every instruction lets time pass.
    pub(crate) fn has_part(&self, family: Family) -> bool {
        family != Family::Gfx10 || !self.sequences.is_empty()
    }

    pub(crate) fn of(
        instruction: &Instruction,
        effects: &Effects,
        design: &Design,
        lanes: usize,
    ) -> Self {
        let (unit, name) = (Unit::of(instruction), instruction.name);
        let immediate = match &instruction.kind {
            Kind::Scalar(scalar) => u32::from(scalar.immediate),
            _ => 0,
        };
        let states = match unit {
            _ if !design.family.is_gcn() => unit.is_vector().into(),
            Unit::Matrix(passes) => passes.into(),
            _ if name == "s_nop" => field(immediate, 0, 4) + 1,
            _ => 1,
        };
        let settles =
            [(0, 1), (9, 3), (1, 1)].map(|(low, width)| dependency_wait(instruction, low, width));
        let needs = if design.family.is_gcn() {
            needs(instruction, effects, unit, design)
        } else {
            Vec::new()
        };
        let general = (1 << sgpr::TTMP) - 1;
        Self {
            unit,
            needs,
            states,
            settles,
            scalars: [&effects.reads, &effects.writes].map(|it| scalar_set(it) & general),
            sequences: sequences::parts(instruction, effects, design, lanes),
            forwarding: forwarding::Part::of(instruction, effects, design, lanes),
            writes: effects.writes_by_half().filter(|it| it.0 != SCC).collect(),
        }
    }
}

fn needs(instruction: &Instruction, effects: &Effects, unit: Unit, design: &Design) -> Vec<Need> {
    let (form, has_dpp) = match &instruction.kind {
        Kind::Vector(vector) => (vector.operation.form, vector.dpp.is_some()),
        _ => (Form::Plain, false),
    };
    // gfx942 and gfx950 forward fewer results.
    let is_cdna3 = design.cache_bits == CacheBits::Scope;
    let reads_lane = matches!(form, Form::Move(Move::ReadLane | Move::ReadFirstLane));
    let lane_number = match form {
        Form::Move(Move::ReadLane | Move::WriteLane) => {
            effects.reads.last().filter(|_| effects.reads.len() == 2)
        }
        _ => None,
    };
    let need = |register, after_scalar, after_vector| Need {
        register,
        after_scalar,
        after_vector,
        after_transcendental: after_vector,
        after_matrix: false,
    };
    let of_read = |register: Register| {
        let states = match register {
            SCC => 0,
            ..VECTOR if unit == Unit::VectorMemory => 5,
            ..VECTOR if lane_number == Some(&register) => 4,
            VCC | 107 if instruction.name.starts_with("v_div_fmas") => 4,
            ..VECTOR if is_cdna3 && unit.is_vector() => 2,
            VECTOR.. if has_dpp => 2,
            VECTOR.. if is_cdna3 && reads_lane => 1,
            _ => 0,
        };
        let is_unforwarded = is_cdna3 && register >= VECTOR && unit == Unit::Vector;
        Need {
            after_transcendental: states.max(is_unforwarded.into()),
            after_matrix: !matches!(unit, Unit::Matrix(_)),
            ..need(register, 0, states)
        }
    };
    let mut needs: Vec<_> = effects.reads.iter().copied().map(of_read).collect();
    needs.extend(has_dpp.then(|| need(EXEC, 0, 5)));
    needs.extend(instruction.name.starts_with("s_sendmsg").then(|| need(M0, 1, 0)));
    needs
}

#[derive(Clone, Copy, Default)]
struct Write {
    unit: Unit,
    /// A bit for each half of the register.
    halves: u8,
    pc: u64,
    /// When the next instruction could start.
    time: u32,
}

/// How a kind of hazard is reported.
pub(crate) struct Cause {
    /// What the later instruction does, and what the earlier does.
    pub deeds: [&'static str; 2],
    /// `{}` stands for the register.
    text: &'static str,
}

static WAIT_STATES: Cause =
    Cause { deeds: ["reads it", "writes it"], text: "{} is read too soon after its write" };
static UNSETTLED: Cause = Cause {
    deeds: ["reads it", "writes it"],
    text: "{} is read with no `s_wait_alu` after its write, so the old value can be used",
};

/// An instruction that comes too soon after the one at `earlier`.
pub(crate) struct Hazard {
    pub register: Register,
    pub earlier: u64,
    pub cause: &'static Cause,
    missing_states: u32,
}

impl Hazard {
    fn new(register: Register, earlier: u64, cause: &'static Cause) -> Self {
        Self { register, earlier, cause, missing_states: 0 }
    }

    pub(crate) fn message(&self, register: &str) -> String {
        let text = self.cause.text.replace("{}", register);
        match self.missing_states {
            0 => text,
            states => format!("{text}: `s_nop {}` is missing", states - 1),
        }
    }
}

#[derive(Default)]
pub(crate) struct Hazards {
    time: u32,
    writes: Vec<Write>,
    /// On gfx12, a bit for each scalar register of a pair that a vector instruction has read.
    tracked: u128,
    /// Those of them that the scalar and the vector unit may still be writing.
    unsettled: [u128; 2],
    sequences: Sequences,
    forwarding: Forwarding,
}

impl Hazards {
    /// Takes note of the instruction at `pc`.
    #[inline(always)]
    pub(crate) fn issue(&mut self, timing: &Timing, pc: u64, family: Family) -> Option<Hazard> {
        let found = match family {
            Family::Gfx8 | Family::Gfx9 => timing.needs.iter().find_map(|need| self.check(need)),
            Family::Gfx10 => return self.sequences.issue(&timing.sequences, pc),
            Family::Gfx11 => self.sequences.issue(&timing.sequences, pc).or(self.forward(timing)),
            Family::Gfx12 => self.check_scalar_reads(timing).or(self.forward(timing)),
        };
        // A matrix instruction's passes hold up the next, and are part of its own result's delay.
        let (unit, time) = (timing.unit, self.time.wrapping_add(1));
        self.time = self.time.wrapping_add(timing.states);
        for &(register, halves) in &timing.writes {
            if usize::from(register) >= self.writes.len() {
                self.writes.resize(usize::from(register) + 32, Write::default());
            }
            self.writes[usize::from(register)] = Write { unit, halves, pc, time };
        }
        found
    }

    /// A trap lets all that has begun come to an end.
    pub(crate) fn enter_trap(&mut self) {
        (self.sequences, self.unsettled) = Default::default();
    }

    #[inline(always)]
    fn forward(&mut self, timing: &Timing) -> Option<Hazard> {
        self.forwarding.issue(&timing.forwarding, timing.unit, &self.writes, self.time)
    }

    #[inline(always)]
    fn check(&self, need: &Need) -> Option<Hazard> {
        let write = self.writes.get(usize::from(need.register))?;
        let states = match write.unit {
            Unit::Scalar => need.after_scalar,
            Unit::Vector => need.after_vector,
            Unit::Transcendental => need.after_transcendental,
            Unit::Matrix(passes) if need.after_matrix => passes + 2,
            _ => 0,
        };
        let missing = u32::from(states).saturating_sub(self.time.wrapping_sub(write.time));
        (missing > 0).then_some(Hazard {
            missing_states: missing,
            ..Hazard::new(need.register, write.pc, &WAIT_STATES)
        })
    }

    #[inline(always)]
    fn check_scalar_reads(&mut self, timing: &Timing) -> Option<Hazard> {
        const OF_VCC: u128 = 3 << VCC;
        let [reads, writes] = timing.scalars;
        let [by_scalar, by_vector] = &mut self.unsettled;
        let [scalar, vector, vcc] =
            timing.settles.map(|settles| if settles { u128::MAX } else { 0 });
        *by_scalar &= !scalar;
        *by_vector &= !(vector & !OF_VCC | vcc & OF_VCC);
        let mut early = 0;
        match timing.unit {
            Unit::VectorMemory | Unit::ScalarMemory => (*by_scalar, *by_vector) = (0, 0),
            Unit::Scalar => {
                early = reads & *by_scalar;
                // The hardware holds a scalar instruction until the vector unit has written what it reads.
                for kind in
                    [OF_VCC, !OF_VCC].into_iter().filter(|kind| reads & self.tracked & kind != 0)
                {
                    *by_vector &= !kind;
                }
                (*by_scalar, *by_vector) =
                    (*by_scalar | writes & self.tracked, *by_vector & !(writes & OF_VCC));
            }
            unit if unit.is_vector() => {
                const EVEN: u128 = u128::MAX / 3;
                early = reads & (*by_scalar | *by_vector);
                self.tracked |= reads | (reads & EVEN) << 1 | reads >> 1 & EVEN;
                (*by_scalar, *by_vector) =
                    (*by_scalar & !(writes & OF_VCC), *by_vector | writes & self.tracked);
            }
            _ => {}
        }
        let register = (early != 0).then(|| early.trailing_zeros() as Register)?;
        Some(Hazard::new(register, self.writes[usize::from(register)].pc, &UNSETTLED))
    }
}
