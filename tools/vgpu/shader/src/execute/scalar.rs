//! Scalar operands and arithmetic.

use super::{Executor, Flow, Step};
use crate::bits::{join, ones};
use crate::instruction::{Operand, Scalar, State, Type, sgpr};
use crate::operation::scalar::{Control, Effect};

fn is_wide(ty: Option<Type>) -> bool {
    matches!(ty, Some(Type::U64 | Type::I64))
}

/// The bits that a scalar operand of this type has.
fn bits_of(ty: Option<Type>) -> u64 {
    ones(if is_wide(ty) { 64 } else { 32 })
}

impl Executor<'_> {
    /// An operand that is the same for every lane, as 64 bits. A 32-bit use drops the upper half.
    #[inline(always)]
    pub(super) fn uniform(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Sgpr(number) => self.wave.pair(number),
            Operand::Constant { low, high, .. } => join(low, high),
            Operand::State(state) => self.state(state),
            Operand::Vgpr(_) => unreachable!("the decoder allows no vector register here"),
        }
    }

    fn state(&self, state: State) -> u64 {
        let dispatch = &self.launch.dispatch;
        match state {
            State::SharedBase => dispatch.shared_aperture,
            State::SharedLimit => dispatch.shared_aperture | ones(32),
            State::PrivateBase => dispatch.private_aperture,
            State::PrivateLimit => dispatch.private_aperture | ones(32),
            State::VccIsZero => (self.wave.mask(sgpr::VCC) == 0).into(),
            State::ExecIsZero => (self.wave.exec() == 0).into(),
            State::Scc => self.wave.scc.into(),
        }
    }

    #[inline(always)]
    pub(super) fn scalar_sources(&self, scalar: &Scalar) -> [u64; 2] {
        let source = |index: usize| {
            self.uniform(scalar.sources[index]) & bits_of(scalar.operation.sources[index])
        };
        [source(0), source(1)]
    }

    #[inline(always)]
    pub(super) fn set_scalar(&mut self, number: u8, ty: Option<Type>, value: u64) {
        if is_wide(ty) {
            self.wave.set_pair(number, value)
        } else {
            self.wave.set_sgpr(number, value as u32)
        }
    }

    #[inline(always)]
    pub(super) fn scalar(&mut self, scalar: &Scalar) -> Step<Flow> {
        let ty = scalar.operation.result;
        let result = match scalar.operation.effect {
            Effect::Control(Control::Hint) => return Ok(Flow::Next),
            Effect::Control(control) => return self.control(control, scalar),
            Effect::Compute(compute) => {
                let [a, b] = self.scalar_sources(scalar);
                compute(a, b, &mut self.wave.scc)
            }
            Effect::Test(compute) => {
                let [a, b] = self.scalar_sources(scalar);
                let result = compute(a, b, &mut self.wave.scc) & bits_of(ty);
                self.wave.scc = result != 0;
                result
            }
            Effect::Update(compute) => {
                let [a, _] = self.scalar_sources(scalar);
                compute(self.wave.pair(scalar.destination) & bits_of(ty), a, &mut self.wave.scc)
            }
            Effect::Exec { combine, save_old } => {
                let [a, _] = self.scalar_sources(scalar);
                let old = self.wave.pair(sgpr::EXEC);
                let new = combine(a, old, &mut self.wave.scc) & bits_of(ty);
                self.wave.scc = new != 0;
                self.set_scalar(sgpr::EXEC, ty, new);
                if save_old { old } else { new }
            }
        };
        self.set_scalar(scalar.destination, ty, result);
        Ok(Flow::Next)
    }
}
