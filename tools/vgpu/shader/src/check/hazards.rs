//! Instructions that the hardware lets read a register before an earlier one has written it.
//!
//! Before gfx10, code must put a number of other instructions, or wait states, between the two. The numbers are
//! those of AMD's manuals and of LLVM's hazard recogniser. On gfx12, a scalar register that a vector instruction has
//! once read needs `s_wait_alu` after each later write.

use super::effects::{EXEC, Effects, M0, Register, SCC, VCC, VECTOR};
use crate::bits::{bit, field};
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
            _ => Self::Other,
        }
    }

    fn is_vector(self) -> bool {
        matches!(self, Self::Vector | Self::Transcendental | Self::Matrix(_))
    }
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
    /// The wait states that it counts as.
    states: u32,
    /// What an `s_wait_alu` waits for: writes by the scalar unit, by the vector unit, and of `vcc` by that.
    settles: [bool; 3],
}

impl Timing {
    pub(crate) fn of(instruction: &Instruction, effects: &Effects, design: &Design) -> Self {
        let (unit, name) = (Unit::of(instruction), instruction.name);
        let immediate = match &instruction.kind {
            Kind::Scalar(scalar) => u32::from(scalar.immediate),
            _ => 0,
        };
        let states = match unit {
            Unit::Matrix(passes) => passes.into(),
            _ if name == "s_nop" => field(immediate, 0, 4) + 1,
            _ => 1,
        };
        let waits = [!bit(immediate, 0), field(immediate, 9, 3) == 0, !bit(immediate, 1)];
        let settles = if name == "s_wait_alu" { waits } else { [false; 3] };
        let needs = if design.family.is_gcn() {
            needs(instruction, effects, unit, design)
        } else {
            Vec::new()
        };
        Self { unit, needs, states, settles }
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
    pc: u64,
    /// When the next instruction could start.
    time: u32,
}

/// A read that comes too early.
pub(crate) struct Hazard {
    pub register: Register,
    pub written_at: u64,
    /// The wait states that are missing, or none if it is `s_wait_alu`.
    pub missing: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Hazards {
    time: u32,
    writes: Vec<Write>,
    /// On gfx12, a bit for each scalar register of a pair that a vector instruction has read.
    tracked: u128,
    /// Those of them that the scalar and the vector unit may still be writing.
    unsettled: [u128; 2],
}

impl Hazards {
    /// Takes note of the instruction at `pc`.
    #[inline(always)]
    pub(crate) fn issue(
        &mut self,
        timing: &Timing,
        effects: &Effects,
        pc: u64,
        family: Family,
    ) -> Option<Hazard> {
        let found = match family {
            Family::Gfx8 | Family::Gfx9 => timing.needs.iter().find_map(|need| self.check(need)),
            Family::Gfx12 => self.check_scalar_reads(timing, effects),
            _ => return None,
        };
        // A matrix instruction's passes hold up the next, and are part of its own result's delay.
        let (unit, time) = (timing.unit, self.time.wrapping_add(1));
        self.time = self.time.wrapping_add(timing.states);
        for &register in &effects.writes {
            if usize::from(register) >= self.writes.len() {
                self.writes.resize(usize::from(register) + 32, Write::default());
            }
            self.writes[usize::from(register)] = Write { unit, pc, time };
        }
        found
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
            register: need.register,
            written_at: write.pc,
            missing: Some(missing),
        })
    }

    fn check_scalar_reads(&mut self, timing: &Timing, effects: &Effects) -> Option<Hazard> {
        const OF_VCC: u128 = 3 << VCC;
        let bits = |registers: &[Register]| {
            let general = registers.iter().filter(|&&register| register < sgpr::TTMP.into());
            general.fold(0, |all, register| all | 1u128 << register)
        };
        let (reads, writes) = (bits(&effects.reads), bits(&effects.writes));
        let [by_scalar, by_vector] = &mut self.unsettled;
        let [scalar, vector, vcc] =
            timing.settles.map(|settles| if settles { u128::MAX } else { 0 });
        *by_scalar &= !scalar;
        *by_vector &= !(vector & !OF_VCC | vcc & OF_VCC);
        let mut early = 0;
        match timing.unit {
            Unit::VectorMemory | Unit::ScalarMemory => (*by_scalar, *by_vector) = (0, 0),
            Unit::Scalar => {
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
        Some(Hazard { register, written_at: self.writes[usize::from(register)].pc, missing: None })
    }
}
