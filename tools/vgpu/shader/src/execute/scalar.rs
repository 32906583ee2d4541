//! Scalar operands and arithmetic.

use crate::Launch;
use crate::bits::{join, ones};
use crate::instruction::{Operand, Scalar, State, Type, sgpr};
use crate::operation::scalar::Effect;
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

    /// Runs any scalar instruction but a control instruction.
    #[inline(always)]
    pub(super) fn compute(&mut self, scalar: &Scalar, launch: &Launch) {
        let ty = scalar.operation.result;
        let [a, b] = self.scalar_sources(scalar, launch);
        let result = match scalar.operation.effect {
            Effect::Control(_) => return,
            Effect::Compute(compute) => compute(a, b, &mut self.scc),
            Effect::Test(compute) => {
                let result = compute(a, b, &mut self.scc) & bits_of(ty);
                self.scc = result != 0;
                result
            }
            Effect::Update(compute) => {
                compute(self.pair(scalar.destination) & bits_of(ty), a, &mut self.scc)
            }
            Effect::Exec { combine, save_old } => {
                let old = self.pair(sgpr::EXEC);
                let new = combine(a, old, &mut self.scc) & bits_of(ty);
                self.scc = new != 0;
                self.set_scalar(sgpr::EXEC, ty, new);
                if save_old { old } else { new }
            }
        };
        self.set_scalar(scalar.destination, ty, result);
    }
}
