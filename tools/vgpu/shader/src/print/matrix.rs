//! The text of matrix instructions, and of the conversions that feed them.

use super::{Line, registers};
use crate::bits::bit;
use crate::element::Element;
use crate::instruction::{Conversion, Operand, Type};
use crate::matrix::{Matrix, Registers};

impl Line {
    pub(super) fn matrix(&mut self, matrix: &Matrix) {
        let (Matrix { shape, options, .. }, layout) = (matrix, matrix.layout(self.halves()));
        if options.scales.is_some() {
            self.text = self.text.replace("mfma", "mfma_scale");
        }
        let result_dwords = layout.result_dwords(shape.result);
        self.matrix_registers(matrix.destination, result_dwords);
        for index in 0..2 {
            self.matrix_registers(
                matrix.factors[index],
                shape.factors[index].dwords(layout.factors[index].slots),
            );
        }
        match (options.indices, matrix.addend) {
            (Some((register, _)), _) => self.operand(&registers("v", register, 1)),
            (_, Operand::Vgpr(first)) => {
                self.matrix_registers(Registers { first, ..matrix.destination }, result_dwords)
            }
            (_, constant) => self.operand(&self.source(constant, shape.result.ty())),
        }
        if self.family.is_gcn() { self.mfma_modifiers(matrix) } else { self.wmma_modifiers(matrix) }
    }

    fn matrix_registers(&mut self, operand: Registers, dwords: u8) {
        self.operand(&registers(
            if operand.are_accumulators { "a" } else { "v" },
            operand.first,
            dwords,
        ));
    }

    fn mfma_modifiers(&mut self, matrix: &Matrix) {
        if let Some(scales) = matrix.options.scales {
            scales.iter().for_each(|scale| self.operand(&self.source(scale.operand, Type::F32)));
            let [a, b] = scales.map(|scale| scale.byte);
            self.bits("op_sel", vec![a & 1 != 0, b & 1 != 0, false], false);
            self.modifier(true, &format!("op_sel_hi:[{},{},0]", a >> 1, b >> 1));
        }
        let [cbsz, abid, blgp] = matrix.controls;
        self.modifier(cbsz != 0, &format!("cbsz:{cbsz}"));
        self.modifier(abid != 0, &format!("abid:{abid}"));
        if matrix.shape.result == Element::F64 {
            let [[a, _], [b, _]] = matrix.options.negates;
            self.bits("neg", vec![a, b, matrix.options.negates_addend], false);
        } else {
            self.modifier(blgp != 0, &format!("blgp:{blgp}"));
        }
    }

    fn wmma_modifiers(&mut self, Matrix { shape, options, controls, .. }: &Matrix) {
        self.bits("op_sel", vec![false, false, options.high_half], false);
        if let Some((_, set)) = options.indices {
            self.modifier(set != 0, &format!("index_key:{set}"));
        }
        let [a, b] = options.negates;
        let [a_signed, b_signed] =
            shape.factors.map(|element| matches!(element, Element::Integer { signed: true, .. }));
        self.bits(
            "neg_lo",
            vec![a[0] || a_signed, b[0] || b_signed, bit(controls[2].into(), 2)],
            false,
        );
        self.bits("neg_hi", vec![a[1], b[1], options.abs_addend], false);
        self.modifier(options.clamp, "clamp");
    }

    pub(super) fn conversion(&mut self, conversion: &Conversion) {
        let Conversion { operation, sources, .. } = conversion;
        self.operand(&registers("v", conversion.destination, operation.result_dwords()));
        for (index, source) in sources.iter().enumerate() {
            let text = match source.operand {
                Operand::Vgpr(first) if index < operation.value_sources => {
                    registers("v", first, operation.source_dwords())
                }
                operand => self.source(operand, source.ty),
            };
            self.operand(&super::vector::with_sign(text, source, true));
        }
        if !self.family.is_gcn() {
            let byte = conversion.first_written;
            return self.modifier(byte != 0, &format!("byte_sel:{byte}"));
        }
        // The third bit belongs to a third source, or to the destination's byte.
        let has_third = sources.len() == 3 || operation.count * operation.to.bits() == 8;
        let shown = (0..4).filter(|&position| position != 2 || has_third);
        self.bits(
            "op_sel",
            shown.map(|position| bit(conversion.op_sel.into(), position)).collect(),
            false,
        );
    }
}
