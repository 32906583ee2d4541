//! Runs matrix instructions. They ignore the execution mask, and the mode's rounding and denormals.
//!
//! Operands are decoded to double precision and left in their places. A row of the result is then always in
//! neighbouring lanes, and so is each row of B that it needs.

use super::{Executor, Step};
use crate::bits::field;
use crate::element::{Element, Values, scale};
use crate::instruction::Operand;
use crate::matrix::{Layout, Matrix, Placement, Registers, Scale, WAVE};
use crate::row::{LANES, Row};
use crate::vectors::with_wide_vectors;

/// For each value of `blgp`, the 16 lanes from which each 16 take B.
const LANE_PATTERNS: [[usize; 4]; 8] =
    [[0, 1, 2, 3], [0, 1, 0, 1], [2, 3, 2, 3], [1, 2, 3, 0], [0; 4], [1; 4], [2; 4], [3; 4]];

/// The terms that share a scale.
const SCALED_TERMS: usize = 32;

/// An operand's values, by slot and half.
#[derive(Default)]
struct Decoded(Vec<[Values; 2]>);

#[derive(Default)]
pub(super) struct Operands {
    factors: [Decoded; 2],
    indices: Decoded,
    sums: Decoded,
}

impl Decoded {
    fn with_slots(&mut self, slots: usize) -> &mut [[Values; 2]] {
        self.0.resize(slots, [[0.0; LANES]; 2]);
        &mut self.0
    }

    fn by_place(&self) -> &[f64] {
        self.0.as_flattened().as_flattened()
    }

    fn by_place_mut(&mut self) -> &mut [f64] {
        self.0.as_flattened_mut().as_flattened_mut()
    }

    fn update(&mut self, change: impl Fn(f64) -> f64) {
        self.by_place_mut().iter_mut().for_each(|value| *value = change(*value));
    }

    fn flush(&mut self, element: Element) {
        let least = element.least_normal();
        self.update(|value| if value.abs() < least { 0f64.copysign(value) } else { value });
    }
}

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn matrix(&mut self, matrix: &Matrix) -> Step {
        let mut operands = std::mem::take(&mut self.workspace.matrix);
        let result = self.multiply(matrix, &mut operands);
        self.workspace.matrix = operands;
        result
    }

    fn multiply(&mut self, matrix: &Matrix, operands: &mut Operands) -> Step {
        let (Matrix { shape, options, .. }, layout) = (matrix, matrix.layout(self.wave.halves));
        let destination = self.first_row(matrix.destination, layout.result_dwords(shape.result))?;
        for (index, decoded) in operands.factors.iter_mut().enumerate() {
            self.read_factor(matrix, layout, index, decoded)?;
        }
        if let Some((register, set)) = options.indices {
            let (index, slots) =
                (Element::Integer { bits: 2, signed: false }, layout.factors[0].slots);
            let first = usize::from(set) * slots % (32 / index.bits());
            self.read_slots(
                index,
                register.into(),
                |slot| first + slot,
                operands.indices.with_slots(slots),
            );
        }
        let result_slot = |slot| slot * layout.result_stride + usize::from(options.high_half);
        let sums = operands.sums.with_slots(layout.result.slots);
        if let Operand::Vgpr(first) = matrix.addend {
            let addend = Registers { first, ..matrix.destination };
            let row = self.first_row(addend, layout.result_dwords(shape.result))?;
            self.read_slots(shape.result, row, result_slot, sums);
        } else {
            let (bits, mut values) = (self.wave.uniform(matrix.addend, self.launch), [0.0; LANES]);
            shape.result.read(&[bits as u32, (bits >> 32) as u32].map(Row::splat), 0, &mut values);
            sums.fill([values; 2]);
        }
        if options.abs_addend {
            operands.sums.update(f64::abs);
        }
        if options.negates_addend {
            operands.sums.update(|value| -value);
        }

        match shape.size {
            4 => add_products::<4>(matrix, layout, operands),
            16 => add_products::<16>(matrix, layout, operands),
            _ => add_products::<32>(matrix, layout, operands),
        }

        if options.flushes {
            operands.sums.flush(shape.result);
        }
        for half in 0..self.wave.halves {
            let rows = self.wave.rows_from_mut(destination, half);
            for (slot, sums) in operands.sums.0.iter().enumerate() {
                shape.result.write(&sums[half], options.clamp, rows, result_slot(slot), u32::MAX);
            }
        }
        Ok(())
    }

    /// The row of the first of `registers`, if the wave has `dwords` of them.
    fn first_row(&self, registers: Registers, dwords: u8) -> Step<u16> {
        if registers.are_accumulators {
            return self.accumulator_row(registers.first.into(), dwords);
        }
        let last = u16::from(registers.first) + u16::from(dwords) - 1;
        if last < self.wave.vgpr_count {
            Ok(registers.first.into())
        } else {
            self.beyond_vgprs(last.into())
        }
    }

    /// Fills each entry of `into` from the slot that `slot_of` gives for it.
    fn read_slots(
        &self,
        element: Element,
        row: u16,
        slot_of: impl Fn(usize) -> usize,
        into: &mut [[Values; 2]],
    ) {
        for half in 0..self.wave.halves {
            let rows = self.wave.rows_from(row, half);
            for (slot, values) in into.iter_mut().enumerate() {
                element.read(rows, slot_of(slot), &mut values[half]);
            }
        }
    }

    /// Decodes A or B, and applies its modifiers.
    fn read_factor(
        &self,
        matrix: &Matrix,
        layout: &Layout,
        index: usize,
        decoded: &mut Decoded,
    ) -> Step {
        let (element, terms, options) =
            (matrix.shape.factors[index], &layout.factors[index], &matrix.options);
        let row = self.first_row(matrix.factors[index], element.dwords(terms.slots))?;
        self.read_slots(element, row, |slot| slot, decoded.with_slots(terms.slots));
        for (slot, values) in
            decoded.by_place_mut().as_chunks_mut::<WAVE>().0.iter_mut().enumerate()
        {
            if options.negates[index][slot % 2] {
                *values = values.map(|value| -value);
            }
            if index == 1 && options.lane_pattern != 0 {
                let (old, groups) = (*values, LANE_PATTERNS[usize::from(options.lane_pattern)]);
                *values = std::array::from_fn(|lane| old[groups[lane / 16] * 16 + lane % 16]);
            }
        }
        if options.flushes {
            decoded.flush(element);
        }
        if let Some(scales) = options.scales {
            self.apply_scale(scales[index], terms, matrix.shape.size, decoded);
        }
        Ok(())
    }

    /// The first `size` lanes have the scales of the first terms, the next lanes those of the next, and so on.
    fn apply_scale(&self, from: Scale, terms: &Placement, size: usize, decoded: &mut Decoded) {
        let scales: [f64; WAVE] = std::array::from_fn(|lane| {
            scale(match from.operand {
                Operand::Vgpr(register) => {
                    field(self.wave.lane(register, lane), 8 * u32::from(from.byte), 8)
                }
                constant => field(self.wave.uniform(constant, self.launch) as u32, 23, 8),
            } as u8)
        });
        for (places, scales) in terms.places.chunks(SCALED_TERMS).zip(scales.chunks(size)) {
            for &place in places {
                let values = &mut decoded.by_place_mut()[place.into()..];
                values.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
            }
        }
    }
}

/// Adds A × B to the sums, one row of `SIZE` columns at a time, and term after term.
fn add_products<const SIZE: usize>(matrix: &Matrix, layout: &Layout, operands: &mut Operands) {
    let [a, b] = operands.factors.each_ref().map(Decoded::by_place);
    let [a_terms, b_terms] = layout.factors.each_ref().map(|terms| &*terms.places);
    let (indices, [cbsz, abid]) = (operands.indices.by_place(), matrix.options.broadcast);
    with_wide_vectors(
        &mut operands.sums,
        #[inline(always)]
        move |sums, _| {
            for (index, &place) in layout.result.places.iter().enumerate() {
                let (row, block, place) = (index % SIZE, index / SIZE, usize::from(place));
                let copy = if layout.has_copies { place % WAVE } else { 0 };
                let a_lane = copy + (block >> cbsz << cbsz | usize::from(abid)) * SIZE + row;
                let (a, b) = (&a[a_lane..], &b[copy + block * SIZE..]);
                let sums =
                    sums.by_place_mut()[place..].first_chunk_mut::<SIZE>().expect("a whole row");
                let mut totals = *sums;
                if matrix.shape.is_sparse {
                    for (term, &at) in a_terms.iter().enumerate() {
                        let chosen = term / 2 * 4 + indices[a_lane + usize::from(at)] as usize;
                        add_term(&mut totals, a[usize::from(at)], &b[b_terms[chosen].into()..]);
                    }
                } else {
                    for (&a_at, &b_at) in a_terms.iter().zip(b_terms) {
                        add_term(&mut totals, a[usize::from(a_at)], &b[b_at.into()..]);
                    }
                }
                *sums = totals;
            }
        },
    );
}

#[inline(always)]
fn add_term<const SIZE: usize>(totals: &mut [f64; SIZE], a: f64, b: &[f64]) {
    for (total, b) in totals.iter_mut().zip(&b[..SIZE]) {
        *total = a.mul_add(*b, *total);
    }
}
