//! Scalar operands and arithmetic.

use crate::Launch;
use crate::bits::{join, ones};
use crate::instruction::{Operand, Scalar, State, Type, sgpr};
use crate::operation::scalar::{Compute, Effect};
use crate::wave::Wave;

fn is_wide(ty: Option<Type>) -> bool {
    matches!(ty, Some(Type::U64 | Type::I64))
}

/// The bits that a scalar operand of this type has.
fn bits_of(ty: Option<Type>) -> u64 {
    ones(if is_wide(ty) { 64 } else { 32 })
}

impl Wave {
    /// An operand that is the same for every lane, as 64 bits. A 32-bit use drops the upper half.
    #[inline(always)]
    pub(super) fn uniform(&self, operand: Operand, launch: &Launch) -> u64 {
        match operand {
            Operand::Sgpr(number) => self.pair(number),
            Operand::Constant { low, high, .. } => join(low, high),
            Operand::State(state) => self.state(state, launch),
            Operand::Vgpr(_) => unreachable!("the decoder allows no vector register here"),
        }
    }

    #[cold]
    fn state(&self, state: State, launch: &Launch) -> u64 {
        let dispatch = &launch.dispatch;
        match state {
            State::SharedBase => dispatch.shared_aperture,
            State::SharedLimit => dispatch.shared_aperture | ones(32),
            State::PrivateBase => dispatch.private_aperture,
            State::PrivateLimit => dispatch.private_aperture | ones(32),
            State::VccIsZero => (self.mask(sgpr::VCC) == 0).into(),
            State::ExecIsZero => (self.exec() == 0).into(),
            State::Scc => self.scc.into(),
        }
    }

    #[inline(always)]
    pub(super) fn scalar_sources(&self, scalar: &Scalar, launch: &Launch) -> [u64; 2] {
        let ([a, b], [a_type, b_type]) = (scalar.sources, scalar.operation.sources);
        [self.uniform(a, launch) & bits_of(a_type), self.uniform(b, launch) & bits_of(b_type)]
    }

    #[inline(always)]
    pub(super) fn set_scalar(&mut self, number: u8, ty: Option<Type>, value: u64) {
        if is_wide(ty) { self.set_pair(number, value) } else { self.set_sgpr(number, value as u32) }
    }

    /// The operand itself, or its present value if it is the wave's state.
    #[inline(always)]
    pub(super) fn settle(&self, operand: Operand, launch: &Launch) -> Operand {
        let Operand::State(state) = operand else { return operand };
        let value = self.state(state, launch);
        Operand::Constant { low: value as u32, high: (value >> 32) as u32, code: 0 }
    }

    /// Runs any scalar instruction but a control instruction.
    #[cold]
    pub(super) fn compute(&mut self, scalar: &Scalar, launch: &Launch) {
        let sources = scalar.sources.map(|source| self.settle(source, launch));
        ScalarStep::new(&Scalar { sources, ..*scalar }).expect("arithmetic on values").run(self);
    }
}

/// Scalar arithmetic, with all that its encoding decides worked out.
pub(crate) struct ScalarStep {
    compute: Compute,
    /// The low and the high word of each source are a register and a constant, of which one is zero.
    registers: [[u8; 2]; 2],
    constants: [[u32; 2]; 2],
    destination: [u8; 2],
    is_wide: bool,
    /// The condition code says whether the result is other than zero.
    tests: bool,
    /// Registers that get a copy of the result, or with `true` of the second source.
    copy: Option<([u8; 2], bool)>,
}

impl ScalarStep {
    /// `None` for a control instruction, and for one that reads the wave's state.
    pub(crate) fn new(scalar: &Scalar) -> Option<Self> {
        let ([a, b], ty) = (
            [0, 1].map(|at| (scalar.sources[at], scalar.operation.sources[at])),
            scalar.operation.result,
        );
        let pair = |first: u8| [first, if is_wide(ty) { first + 1 } else { sgpr::DISCARD }];
        let to = scalar.destination;
        let (compute, sources, to, tests, copy) = match scalar.operation.effect {
            Effect::Control(_) => return None,
            Effect::Compute(compute) => (compute, [a, b], to, false, None),
            Effect::Test(compute) => (compute, [a, b], to, true, None),
            Effect::Update(compute) => (compute, [(Operand::Sgpr(to), ty), a], to, false, None),
            Effect::Exec { combine, save_old } => {
                let sources = [a, (Operand::Sgpr(sgpr::EXEC), ty)];
                (combine, sources, sgpr::EXEC, true, Some((pair(to), save_old)))
            }
        };
        let (mut registers, mut constants) = ([[sgpr::ZERO; 2]; 2], [[0; 2]; 2]);
        for (index, (operand, ty)) in sources.into_iter().enumerate() {
            for word in 0..1 + usize::from(is_wide(ty)) {
                match operand {
                    Operand::Sgpr(first) => registers[index][word] = first + word as u8,
                    Operand::Constant { low, high, .. } => {
                        constants[index][word] = [low, high][word]
                    }
                    _ => return None,
                }
            }
        }
        let (destination, is_wide) = (pair(to), is_wide(ty));
        Some(Self { compute, registers, constants, destination, is_wide, tests, copy })
    }

    #[inline(always)]
    pub(crate) fn run(&self, wave: &mut Wave) {
        let source = |index: usize| {
            let word = |at: usize| wave.sgpr(self.registers[index][at]) | self.constants[index][at];
            join(word(0), word(1))
        };
        let (a, b) = (source(0), source(1));
        let result = (self.compute)(a, b, &mut wave.scc);
        if self.tests {
            wave.scc = if self.is_wide { result } else { result << 32 } != 0;
        }
        let mut write = |[low, high]: [u8; 2], value: u64| {
            wave.set_sgpr(high, (value >> 32) as u32);
            wave.set_sgpr(low, value as u32);
        };
        write(self.destination, result);
        if let Some((to, of_source)) = self.copy {
            write(to, if of_source { b } else { result });
        }
    }
}
