//! The innermost loop: instructions that touch only the wave's registers, and cannot fail.

use crate::Launch;
use crate::instruction::{Instruction, Kind};
use crate::operation::lanes::Alu;
use crate::operation::scalar::{Control, Effect};
use crate::row::with_wide_vectors;
use crate::wave::Wave;

/// Runs `instructions` up to the first that needs more than this, and returns that one and the rest.
#[inline(always)]
pub(super) fn run_arithmetic<'a>(
    wave: &mut Wave,
    alu: &mut Alu,
    launch: &Launch,
    instructions: &'a [Instruction],
) -> &'a [Instruction] {
    with_wide_vectors(
        wave,
        #[inline(always)]
        move |wave| {
            let (mode, vgprs, sgprs) = (wave.mode, wave.vgpr_count, wave.sgpr_count);
            let (mut rest, mut bytes) = (instructions, 0);
            while let [instruction, after @ ..] = rest
                && instruction.vgprs <= vgprs
                && instruction.sgprs <= sgprs
            {
                match &instruction.kind {
                    Kind::Vector(Some(direct), _) if direct.suits(mode) => {
                        direct.execute(wave, alu)
                    }
                    Kind::Scalar(scalar) => match scalar.operation.effect {
                        Effect::Control(Control::Hint) => {}
                        Effect::Control(Control::Wait) if !wave.has_unordered_stores => {}
                        Effect::Control(_) => break,
                        _ => wave.compute(scalar, launch),
                    },
                    Kind::Dual(..) if wave.halves == 2 => break,
                    Kind::Dual(pair, _) | Kind::Packed(pair) => match &pair.in_order {
                        Some(pair @ [first, second]) if first.suits(mode) && second.suits(mode) => {
                            for direct in pair {
                                direct.execute(wave, alu);
                            }
                        }
                        _ => break,
                    },
                    _ => break,
                }
                (rest, bytes) = (after, bytes + u64::from(instruction.size));
            }
            wave.pc = wave.pc.wrapping_add(bytes);
            rest
        },
    )
}
