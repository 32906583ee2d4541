//! Runs the conversions that scale or round stochastically.

use super::Executor;
use crate::bits::field;
use crate::element::{Values, scale};
use crate::instruction::{Conversion, Operand, Source};
use crate::operation::narrow::next_random;
use crate::row::{LANES, Row};
use crate::wave::half_of;

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn convert(&mut self, conversion: &Conversion) {
        let (to, saturate) = (conversion.operation.to, self.wave.mode.saturates());
        let mut results = std::mem::take(&mut self.workspace.converted);
        results.resize(conversion.operation.count, [0.0; LANES]);
        for half in 0..self.wave.halves {
            // All are read before any is written, since the result may replace a source.
            self.read_converted(conversion, half, &mut results);
            let lanes = half_of(self.wave.exec(), half);
            let rows = self.wave.rows_from_mut(conversion.destination.into(), half);
            for (slot, values) in (conversion.first_written..).zip(&results) {
                to.write(values, saturate, rows, slot, lanes);
            }
        }
        self.workspace.converted = results;
    }

    /// Computes each result of half a wave, all but its rounding to nearest.
    fn read_converted(&self, conversion: &Conversion, half: usize, results: &mut [Values]) {
        let Conversion { operation, sources, .. } = conversion;
        let word = |source: &Source| match source.operand {
            Operand::Vgpr(register) => *self.wave.row(register, half),
            operand => Row::splat(self.wave.uniform(operand, self.launch) as u32),
        };
        let (value_sources, others) = sources.split_at(operation.value_sources);
        let mut random = others.first().filter(|_| operation.is_stochastic).map(word);
        let narrows = operation.to.bits() < operation.from.bits();
        let factors =
            others.last().filter(|_| operation.is_scaled).map_or([1.0; LANES], |source| {
                let factors = word(source).map(|bits| scale(field(bits, 23, 8) as u8));
                if narrows { factors.map(f64::recip) } else { factors }
            });
        for (index, values) in results.iter_mut().enumerate() {
            let source = &value_sources[index % value_sources.len()];
            let rows = match source.operand {
                Operand::Vgpr(first) => self.wave.rows_from(first.into(), half),
                _ => &[word(source)],
            };
            operation.from.read(rows, conversion.first_read + index / value_sources.len(), values);
            for (value, factor) in values.iter_mut().zip(factors) {
                let unsigned = if source.modifiers.abs { value.abs() } else { *value };
                *value = if source.modifiers.neg { -unsigned } else { unsigned } * factor;
            }
            if let Some(random) = &mut random {
                for (value, &bits) in values.iter_mut().zip(&random.0) {
                    *value = operation.to.round_stochastically(*value, bits);
                }
                random.update(next_random);
            }
        }
    }
}
