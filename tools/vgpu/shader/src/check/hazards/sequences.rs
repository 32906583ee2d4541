//! Sequences of instructions that go wrong on gfx10.1 or gfx11, however far apart they are, unless a certain other
//! instruction lies between. Each is a row of [`RULES`], with the conditions of LLVM's hazard recogniser.

use super::{Cause, Hazard, Unit, dependency_wait, is_memory, scalar_set};
use crate::check::effects::{EXEC, Effects, M0, Register};
use crate::check::waits::{self, Stream};
use crate::instruction::{Addressing, Instruction, Kind, Operand, ScalarEncoding, Type, Vector};
use crate::operation::scalar::{Control, Effect};
use crate::operation::vector::{Form, Move};
use crate::target::{Design, Erratum};

/// A bit for each scalar register, or for whatever else a rule tells apart.
type Set = u128;

const OF_EXEC: Set = 3 << EXEC;
const LDS: Set = 1;
const MEMORY: Set = 2;

/// What the rules ask about an instruction.
struct Facts {
    unit: Unit,
    is_vector_nop: bool,
    reads: Set,
    /// Without `exec`, where it is written beside the destination.
    writes: Set,
    /// The registers that a vector instruction takes as a mask of lanes.
    masks: Set,
    has_literal: bool,
    form: Form,
    /// [`LDS`] or [`MEMORY`], or both for a flat access or a cache operation.
    accesses: Set,
    is_branch: bool,
    /// A scalar instruction other than a branch, a wait or their like.
    is_scalar_work: bool,
    awaits_loads: bool,
    awaits_lds_and_scalars: bool,
    awaits_stores: bool,
    awaits_memory_operands: bool,
    awaits_scalar_results: bool,
}

/// Each function gives the members of the set for which an instruction is that step of the sequence.
struct Rule {
    erratum: Erratum,
    first: fn(&Facts) -> Set,
    middle: Option<fn(&Facts) -> Set>,
    last: fn(&Facts) -> Set,
    /// Whether an instruction makes the sequence harmless, before its middle and after.
    ends: [fn(&Facts) -> bool; 2],
    cause: Cause,
}

fn when(condition: bool, set: Set) -> Set {
    if condition { set } else { 0 }
}

static RULES: [Rule; 6] = [
    Rule {
        erratum: Erratum::ScalarWriteAfterMemory,
        first: |it| when(it.accesses == LDS || it.unit == Unit::VectorMemory, it.reads | OF_EXEC),
        middle: None,
        last: |it| when(matches!(it.unit, Unit::Scalar | Unit::ScalarMemory), it.writes),
        ends: [|it| {
            let awaits_access = it.awaits_loads || it.awaits_lds_and_scalars || it.awaits_stores;
            it.unit.is_vector() || it.awaits_memory_operands || awaits_access
        }; 2],
        cause: Cause {
            deeds: ["writes it", "reads it"],
            text: "{} is written while a memory instruction may still be reading it: `s_waitcnt_depctr 0xffe3` is missing",
        },
    },
    Rule {
        erratum: Erratum::VectorWriteAfterScalarLoad,
        first: |it| when(it.unit == Unit::ScalarMemory, it.reads),
        middle: None,
        last: |it| when(it.unit.is_vector(), it.writes),
        ends: [|it| it.is_scalar_work || it.awaits_lds_and_scalars; 2],
        cause: Cause {
            deeds: ["writes it", "reads it"],
            text: "{} is written while a scalar load may still be reading it: `s_mov_b32 null, 0` is missing",
        },
    },
    Rule {
        erratum: Erratum::PermuteAfterExecCompare,
        first: |it| when(it.form == Form::CompareToExec, OF_EXEC),
        middle: None,
        last: |it| when(matches!(it.form, Form::Move(Move::PermuteRows { .. })), OF_EXEC),
        ends: [|it| it.unit.is_vector() && !it.is_vector_nop; 2],
        cause: Cause {
            deeds: ["permutes lanes", "writes it"],
            text: "`v_permlane` may use the old {}: a vector instruction other than `v_nop` must follow the `v_cmpx`",
        },
    },
    Rule {
        erratum: Erratum::ExecCompareAfterScalarRead,
        first: |it| when(it.unit == Unit::Scalar, it.reads & OF_EXEC),
        middle: None,
        last: |it| when(it.unit.is_vector(), it.writes & OF_EXEC),
        ends: [|it| it.unit.is_vector() && it.writes != 0 || it.awaits_scalar_results; 2],
        cause: Cause {
            deeds: ["writes it", "reads it"],
            text: "{} is written while a scalar instruction may still be reading it: `s_waitcnt_depctr 0xfffe` is missing",
        },
    },
    Rule {
        erratum: Erratum::BranchBetweenLdsAndMemory,
        first: |it| when(it.accesses.count_ones() == 1, it.accesses),
        middle: Some(|it| when(it.is_branch, LDS | MEMORY)),
        last: |it| when(it.accesses.count_ones() == 1, it.accesses ^ (LDS | MEMORY)),
        ends: [|it| it.accesses != 0 || it.awaits_stores; 2],
        cause: Cause {
            deeds: ["follows the branch", "comes before it"],
            text: "a branch lies between accesses to LDS and to memory: `s_waitcnt_vscnt null, 0` is missing",
        },
    },
    Rule {
        erratum: Erratum::ScalarWriteOfMask,
        first: |it| it.masks & !(OF_EXEC | 1 << M0),
        middle: Some(|it| when(it.unit == Unit::Scalar, it.writes)),
        last: |it| when(it.unit == Unit::Scalar || it.unit.is_vector(), it.reads),
        ends: [
            |it| {
                let has_scalar_operand = it.reads & !OF_EXEC != 0 || it.has_literal;
                it.unit.is_vector() && has_scalar_operand || it.awaits_scalar_results
            },
            |it| it.awaits_scalar_results,
        ],
        cause: Cause {
            deeds: ["reads it", "uses it as a mask"],
            text: "{} was a mask, and is read after a scalar write: `s_waitcnt_depctr 0xfffe` is missing",
        },
    },
];

impl Facts {
    fn of(instruction: &Instruction, effects: &Effects, design: &Design) -> Self {
        let vectors: &[Vector] = match &instruction.kind {
            Kind::Vector(vector) | Kind::Uniform(vector) => std::slice::from_ref(vector),
            Kind::Packed(pair) | Kind::Dual(pair, _) => &pair[..],
            _ => &[],
        };
        let sources = || vectors.iter().flat_map(|vector| vector.sources.iter().flatten());
        let masks = sources().fold(0, |all, source| match (source.ty, source.operand) {
            (Type::Mask, Operand::Sgpr(first @ ..127)) => all | 3 << first,
            _ => all,
        });
        let scalar = if let Kind::Scalar(scalar) = &instruction.kind { Some(scalar) } else { None };
        let effect = scalar.map(|it| it.operation.effect);
        let implicit_exec = when(matches!(effect, Some(Effect::Exec { .. })), OF_EXEC);
        let limits = waits::limits(instruction, design.family);
        let awaits = |stream: Stream| limits.is_some_and(|limits| limits[stream as usize] == 0);
        let unit = Unit::of(instruction);
        Self {
            unit,
            is_vector_nop: instruction.name == "v_nop",
            reads: scalar_set(&effects.reads) | implicit_exec,
            writes: scalar_set(&effects.writes) & !implicit_exec,
            masks,
            has_literal: sources().any(|it| {
                matches!(it.operand, Operand::Constant { code: Operand::LITERAL_CODE, .. })
            }),
            form: vectors.first().map_or(Form::Plain, |vector| vector.operation.form),
            accesses: match &instruction.kind {
                Kind::Memory(it) if matches!(it.addressing, Addressing::Flat { .. }) => {
                    LDS | MEMORY
                }
                _ if unit == Unit::VectorMemory => MEMORY,
                Kind::Memory(_) => LDS,
                _ => when(is_memory(instruction), LDS | MEMORY),
            },
            is_branch: matches!(effect, Some(Effect::Control(Control::Branch(_)))),
            is_scalar_work: scalar.is_some_and(|it| it.encoding != ScalarEncoding::Program)
                && !instruction.name.starts_with("s_waitcnt"),
            awaits_loads: awaits(Stream::Vector),
            awaits_lds_and_scalars: awaits(Stream::Scalar),
            awaits_stores: instruction.name == "s_waitcnt_vscnt"
                && scalar.is_some_and(|it| it.immediate == 0),
            awaits_memory_operands: dependency_wait(instruction, 2, 3),
            awaits_scalar_results: dependency_wait(instruction, 0, 1),
        }
    }
}

/// What an instruction is to one of its chip's rules.
pub(super) struct Part {
    rule: usize,
    steps: [Set; 3],
    ends: [bool; 2],
}

/// Leaves out the rules to which the instruction is nothing.
pub(super) fn parts(
    instruction: &Instruction,
    effects: &Effects,
    design: &Design,
    lanes: usize,
) -> Vec<Part> {
    use Control::{Call, ReturnFromTrap, SetPc, SwapPc};
    let facts = Facts::of(instruction, effects, design);
    // Compilers look no further than a function, and their code is known to work.
    let leaves_function = matches!(&instruction.kind, Kind::Scalar(it)
        if matches!(it.operation.effect, Effect::Control(Call | ReturnFromTrap | SetPc | SwapPc)));
    let rules = RULES.iter().enumerate().filter(|(_, rule)| design.has(rule.erratum, lanes));
    let parts = rules.map(|(index, rule)| {
        let steps = [Some(rule.first), rule.middle, Some(rule.last)];
        let steps = steps.map(|step| step.map_or(0, |step| step(&facts)));
        Part { rule: index, steps, ends: rule.ends.map(|ends| ends(&facts) || leaves_function) }
    });
    parts.filter(|part| part.steps != [0; 3] || part.ends != [false; 2]).collect()
}

/// A sequence that has begun.
struct Begun {
    rule: usize,
    set: Set,
    pc: u64,
    is_past_middle: bool,
}

#[derive(Default)]
pub(super) struct Sequences(Vec<Begun>);

impl Sequences {
    #[inline(always)]
    pub(super) fn issue(&mut self, parts: &[Part], pc: u64) -> Option<Hazard> {
        let mut found = None;
        for part in parts {
            if part.steps[0] != 0 || !self.0.is_empty() {
                found = self.follow(part, pc).or(found);
            }
        }
        found
    }

    fn follow(&mut self, &Part { rule, steps, ends }: &Part, pc: u64) -> Option<Hazard> {
        let ([first, middle, last], mut found) = (steps, None);
        for index in 0..self.0.len() {
            let begun = &mut self.0[index];
            if begun.rule != rule {
                continue;
            }
            if begun.is_past_middle && begun.set & last != 0 {
                let register = (begun.set & last).trailing_zeros();
                found = Some(Hazard::new(register as Register, begun.pc, &RULES[rule].cause));
                begun.set = 0;
            }
            if ends[usize::from(begun.is_past_middle)] {
                begun.set = 0;
            } else if !begun.is_past_middle && begun.set & middle != 0 {
                let moved = Begun { set: begun.set & middle, is_past_middle: true, ..*begun };
                begun.set &= !middle;
                self.0.push(moved);
            }
        }
        let is_past_middle = RULES[rule].middle.is_none();
        // Only the latest beginning is kept for each member, which bounds the list.
        self.0.retain_mut(|begun| {
            begun.set &= !when(begun.rule == rule && begun.is_past_middle == is_past_middle, first);
            begun.set != 0
        });
        self.0.extend((first != 0).then_some(Begun { rule, set: first, pc, is_past_middle }));
        found
    }
}
