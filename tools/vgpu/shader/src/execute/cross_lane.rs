//! Instructions through which lanes see each other's registers.

use super::{Executor, Step};
use crate::bits::{bit, field, join, set_bits};
use crate::instruction::{Dpp, Operand, RowControl, Select, Type, Vector, sgpr};
use crate::operation::memory::Exchange;
use crate::operation::vector::{Move, Relative};
use crate::row::{LANES, Row};
use crate::target::Family;
use crate::vectors::{Vectors, with_wide_vectors};
use crate::wave::{Wave, half_of};

/// A value for each lane of the widest wave.
type Values = [Row; 2];

/// For each lane, the one that it reads. It is below 64, or [`NOWHERE`].
type Sources = [Row; 2];
const NOWHERE: u32 = 64;

impl Wave {
    #[inline(always)]
    fn set_lanes(&mut self, register: impl Into<usize> + Copy, lanes: u64, values: &Values) {
        for (half, row) in values.iter().enumerate().take(self.halves) {
            self.row_mut(register, half).merge(row, half_of(lanes, half), u32::MAX);
        }
    }

    #[inline(always)]
    fn sources(&self, source: impl Fn(usize) -> usize) -> Sources {
        let mut sources = Sources::default();
        for (half, row) in sources.iter_mut().enumerate().take(self.halves) {
            *row = Row::from_fn(|lane| source(half * LANES + lane) as u32);
        }
        sources
    }

    /// What each lane finds in `rows` of its source, or zero if that one is not `readable`.
    #[inline(always)]
    fn fetch(&self, rows: [&Row; 2], readable: u64, sources: &Sources) -> Values {
        let mut table = [[0; LANES]; 4];
        for half in 0..2 {
            let mask = Row::from_mask(half_of(readable, half));
            table[half] = Row::from_fn(|lane| rows[half][lane] & mask[lane]).0;
        }
        let (table, mut values) = (table.as_flattened(), Values::default());
        for (row, sources) in values.iter_mut().zip(sources).take(self.halves) {
            for lane in 0..LANES {
                row[lane] = table[sources[lane] as usize % table.len()];
            }
        }
        values
    }

    /// In a wave of 32, both are the same.
    #[inline(always)]
    fn both_rows(&self, register: u16) -> [&Row; 2] {
        [self.row(register, 0), self.row(register, self.halves - 1)]
    }

    /// Each active lane takes `from` in its source, or zero if that one is not `readable`.
    #[inline(always)]
    fn pull(&mut self, to: u16, from: u16, readable: u64, sources: &Sources) {
        let values = self.fetch(self.both_rows(from), readable, sources);
        self.set_lanes(to, self.exec(), &values);
    }
}

fn first_register(vector: &Vector) -> u8 {
    match vector.sources[0].map(|source| source.operand) {
        Some(Operand::Vgpr(register)) => register,
        _ => unreachable!("the decoder requires a vector register here"),
    }
}

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn move_lanes(&mut self, vector: &Vector, kind: Move) -> Step {
        let uniform = |index: usize| {
            vector.sources[index]
                .map_or(0, |source| self.wave.uniform(source.operand, self.launch) as u32)
        };
        let (exec, lanes, to) = (self.wave.exec(), self.wave.lanes(), vector.destination);
        let [fetch_inactive, zero_invalid] =
            [0, 1].map(|at| bit(vector.operation.parameter.into(), at));
        match kind {
            Move::ReadFirstLane | Move::ReadLane => {
                let lane = if kind == Move::ReadLane {
                    uniform(1) as usize
                } else {
                    self.wave.first_active_lane()
                };
                self.wave.set_sgpr(to, self.wave.lane(first_register(vector), lane & (lanes - 1)));
            }
            Move::WriteLane => {
                let (value, lane) = (uniform(0), uniform(1));
                self.wave.set_lane(to, lane as usize & (lanes - 1), value);
            }
            Move::PermuteRows { across, by_lane } => {
                let selectors = if by_lane { [0; 2] } else { [uniform(1), uniform(2)] };
                let selector = |lane: usize| match vector.sources[1].map(|source| source.operand) {
                    Some(Operand::Vgpr(register)) => self.wave.lane(register, lane) & 15,
                    _ => field(selectors[lane / 8 % 2], lane as u32 % 8 * 4, 4),
                };
                let (values, enabled) =
                    self.permute(first_register(vector), fetch_inactive, zero_invalid, |lane| {
                        Some((lane & !15 ^ if across { 16 } else { 0 }) + selector(lane) as usize)
                    });
                self.wave.set_lanes(to, enabled, &values);
            }
            Move::SwapHalves if lanes == LANES => {}
            Move::SwapHalves => {
                let (values, enabled) =
                    self.permute(first_register(vector), true, false, |lane| Some(lane ^ LANES));
                self.wave.set_lanes(to, enabled, &values);
            }
            Move::SwapRows { lanes: width } => {
                let (from, width) = (first_register(vector), usize::from(width));
                let odd =
                    (0..64).filter(|lane| lane & width != 0).fold(0, |all, lane| all | 1 << lane);
                let [(up, to_lanes), (down, from_lanes)] = [from, to].map(|register| {
                    self.permute(register, fetch_inactive, zero_invalid, |lane| Some(lane ^ width))
                });
                self.wave.set_lanes(to, to_lanes & odd, &up);
                self.wave.set_lanes(from, from_lanes & !odd, &down);
            }
            Move::Swap { .. } if vector.operation.result == Some(Type::B16) => {
                let low = |select| if select == Select::Word(1) { 16 } else { 0 };
                let from_low = vector.sources[0].map_or(0, |source| low(source.modifiers.select));
                let halves = [(first_register(vector), from_low), (to, low(vector.select))];
                for lane in set_bits(exec) {
                    let [a, b] = halves
                        .map(|(register, low)| field(self.wave.lane(register, lane), low, 16));
                    for ((register, low), value) in halves.into_iter().zip([b, a]) {
                        let kept = self.wave.lane(register, lane) & !(0xffff << low);
                        self.wave.set_lane(register, lane, kept | value << low);
                    }
                }
            }
            Move::Swap { relative } => {
                let (by_from, by_to) = Relative::Separately.offsets(if relative {
                    self.wave.sgpr(sgpr::M0)
                } else {
                    0
                });
                let from = self.offset_vgpr(first_register(vector), by_from, Type::B32)?;
                let to = self.offset_vgpr(to, by_to, Type::B32)?;
                for lane in set_bits(exec) {
                    let (a, b) = (self.wave.lane(from, lane), self.wave.lane(to, lane));
                    self.wave.set_lane(from, lane, b);
                    self.wave.set_lane(to, lane, a);
                }
            }
        }
        Ok(())
    }

    /// What each active lane reads from its `source` lane, and the lanes that go on.
    ///
    /// A lane whose source is missing or inactive gets zero if `zero_invalid`, and otherwise sits out.
    fn permute(
        &self,
        register: u8,
        fetch_inactive: bool,
        zero_invalid: bool,
        source: impl Fn(usize) -> Option<usize>,
    ) -> (Values, u64) {
        let exec = self.wave.exec();
        let sources = self.wave.sources(|lane| source(lane).unwrap_or(NOWHERE as usize));
        let readable = if fetch_inactive { u64::MAX } else { exec };
        let values = self.wave.fetch(self.wave.both_rows(register.into()), readable, &sources);
        if zero_invalid {
            return (values, exec);
        }
        let [low, high] = self.wave.fetch([&Row::splat(u32::MAX); 2], readable, &sources);
        (values, exec & join(Vectors::BASELINE.mask(&low), Vectors::BASELINE.mask(&high)))
    }

    /// Leaves the permuted first source in the workspace, and returns the lanes that the operation writes.
    #[inline(never)]
    pub(super) fn permute_first_source(&mut self, vector: &Vector, dpp: Dpp) -> u64 {
        let dwords = vector.sources[0].map_or(1, |source| source.ty.dwords());
        let mut enabled = 0;
        for dword in 0..dwords {
            let values;
            (values, enabled) = self.permute_register(first_register(vector) + dword, dpp);
            for (rows, values) in self.workspace.permuted.iter_mut().zip(values) {
                rows[usize::from(dword)] = values;
            }
        }
        enabled
    }

    fn permute_register(&self, register: u8, dpp: Dpp) -> (Values, u64) {
        match dpp {
            Dpp::Eights { selectors, fetch_inactive } => {
                self.permute(register, fetch_inactive, true, |lane| {
                    Some(lane & !7 | field(selectors, lane as u32 % 8 * 3, 3) as usize)
                })
            }
            Dpp::Rows { control, row_mask, bank_mask, zero_invalid, fetch_inactive } => {
                let (values, enabled) =
                    self.permute(register, fetch_inactive, zero_invalid, |lane| {
                        row_source(control, lane)
                    });
                let banks = set_bits(bank_mask).fold(0, |row: u64, bank| row | 0xf << (4 * bank));
                (
                    values,
                    enabled & set_bits(row_mask).fold(0, |wave, row| wave | banks << (16 * row)),
                )
            }
        }
    }

    pub(super) fn swizzle(&mut self, to: u16, from: u16, pattern: u32) {
        let pattern_field = |low, width| field(pattern, low, width) as usize;
        let mask = pattern_field(0, 5);
        let sources = self.wave.sources(|lane| {
            let at = lane % LANES;
            let source = match pattern {
                // For Fourier transforms.
                0xe000.. => {
                    usize::from((at as u8).reverse_bits() >> 3) >> mask.count_ones() | at & mask
                }
                0xc000.. => {
                    let by = if bit(pattern, 10) {
                        LANES - pattern_field(5, 5)
                    } else {
                        pattern_field(5, 5)
                    };
                    at & mask | ((at + by) % LANES) & !mask
                }
                0x8000.. => at & !3 | pattern_field(at as u32 % 4 * 2, 2),
                _ => (at & mask | pattern_field(5, 5)) ^ pattern_field(10, 5),
            };
            lane - at + source
        });
        self.wave.pull(to, from, self.wave.exec(), &sources);
    }

    /// `ds_permute` and `ds_bpermute`. On gfx10 and gfx11, each half of a wave keeps to itself.
    pub(super) fn permute_by_address(
        &mut self,
        exchange: Exchange,
        [to, address, from]: [u16; 3],
        offset: u32,
    ) {
        let span = match self.launch.family() {
            Family::Gfx10 | Family::Gfx11 => LANES,
            _ => self.wave.lanes(),
        } as u32;
        with_wide_vectors(
            self.wave,
            #[inline(always)]
            move |wave, _| {
                let [low, high] = wave.both_rows(address);
                let others = [
                    Row::from_fn(|lane| low[lane].wrapping_add(offset) >> 2 & (span - 1)),
                    Row::from_fn(|lane| {
                        high[lane].wrapping_add(offset) >> 2 & (span - 1) | span & 32
                    }),
                ];
                if exchange != Exchange::Push {
                    let readable =
                        if exchange == Exchange::PullAny { u64::MAX } else { wave.exec() };
                    return wave.pull(to, from, readable, &others);
                }
                let mut values = Values::default();
                for lane in set_bits(wave.exec()) {
                    let other = others[lane / LANES][lane % LANES] as usize;
                    values[other / LANES][other % LANES] = wave.lane(from, lane);
                }
                wave.set_lanes(to, wave.exec(), &values);
            },
        );
    }
}

#[inline(always)]
fn row_source(control: RowControl, lane: usize) -> Option<usize> {
    let (row, at) = (lane & !15, lane % 16);
    match control {
        RowControl::Quad(selectors) => {
            Some(lane & !3 | usize::from(selectors >> (lane % 4 * 2) & 3))
        }
        RowControl::ShiftLeft(by) => {
            Some(lane + usize::from(by)).filter(|&source| source < row + 16)
        }
        RowControl::ShiftRight(by) => Some(row + at.checked_sub(by.into())?),
        RowControl::RotateRight(by) => Some(row + (at + 16 - usize::from(by)) % 16),
        RowControl::WaveShiftLeft => Some(lane + 1).filter(|&source| source < 64),
        RowControl::WaveRotateLeft => Some((lane + 1) % 64),
        RowControl::WaveShiftRight => lane.checked_sub(1),
        RowControl::WaveRotateRight => Some((lane + 63) % 64),
        RowControl::Mirror => Some(lane ^ 15),
        RowControl::HalfMirror => Some(lane ^ 7),
        RowControl::Broadcast15 => row.checked_sub(1),
        RowControl::Broadcast31 => (lane >= 32).then_some(31),
        RowControl::Share(source) => Some(row + usize::from(source)),
        RowControl::Xor(mask) => Some(lane ^ usize::from(mask)),
    }
}
