//! The text of vector ALU instructions.

use super::{Line, registers};
use crate::bits::{bit, field};
use crate::instruction::{
    Dpp, Operand, RowControl, Select, Source, Type, Unused, Vector, VectorEncoding,
};
use crate::operation::vector::{Form, Move};
use crate::target::Family;

/// The sources that the text names.
fn written_sources(vector: &Vector) -> impl Iterator<Item = &Source> + Clone {
    vector.sources[..if vector.operation.form == Form::Accumulate { 2 } else { 3 }].iter().flatten()
}

fn select_name(select: Select) -> String {
    match select {
        Select::Byte(byte) => format!("BYTE_{byte}"),
        Select::Word(word) => format!("WORD_{word}"),
        Select::Dword | Select::Words(..) => "DWORD".into(),
    }
}

fn list(values: impl Iterator<Item = u32>) -> String {
    format!("[{}]", values.map(|value| value.to_string()).collect::<Vec<_>>().join(","))
}

/// A source's `text` with its modifiers. Some formats list the negations apart.
pub(super) fn with_sign(mut text: String, source: &Source, signs_in_place: bool) -> String {
    let modifiers = source.modifiers;
    if modifiers.sign_extend {
        text = format!("sext({text})");
    }
    if modifiers.abs {
        text = format!("|{text}|");
    }
    if modifiers.neg && signs_in_place {
        let is_number =
            matches!(source.operand, Operand::Constant { .. }) && source.operand != Operand::NULL;
        text =
            if is_number && !modifiers.abs { format!("neg({text})") } else { format!("-{text}") };
    }
    text
}

impl Line {
    pub(super) fn vector(&mut self, vector: &Vector) {
        self.text += match (vector.encoding, vector.dpp) {
            (VectorEncoding::Short, None) => "_e32",
            (VectorEncoding::Short, Some(_)) => "_dpp",
            (VectorEncoding::Sdwa, _) => "_sdwa",
            (VectorEncoding::Long, None) => "_e64",
            (VectorEncoding::Packed, None) | (VectorEncoding::Scalar, _) => "",
            (VectorEncoding::Long | VectorEncoding::Packed, Some(_)) => "_e64_dpp",
        };
        self.vector_operands(vector, true);
        let table = vector.operation.parameter;
        self.modifier(
            self.text.starts_with("v_bitop3") && table != 0,
            &format!("bitop3:{table:#x}"),
        );
        match vector.encoding {
            VectorEncoding::Long => self.op_sel(vector),
            VectorEncoding::Packed => self.unpacked_selects(vector),
            VectorEncoding::Short | VectorEncoding::Sdwa | VectorEncoding::Scalar => {}
        }
        self.modifier(vector.clamp, "clamp");
        self.modifier(
            vector.output_modifier != 0,
            ["", "mul:2", "mul:4", "div:2"][usize::from(vector.output_modifier)],
        );
        if vector.encoding == VectorEncoding::Sdwa {
            self.sdwa_selects(vector);
        }
        vector.dpp.inspect(|dpp| self.dpp(dpp));
    }

    pub(super) fn packed(&mut self, [low, high]: &[Vector; 2]) {
        if low.encoding == VectorEncoding::Short {
            self.text += if low.dpp.is_some() { "_dpp" } else { "" };
            self.vector_operands(low, true);
            low.dpp.inspect(|dpp| self.dpp(dpp));
            return;
        }
        self.vector_operands(low, true);
        self.source_bits("op_sel", low, false, |source| source.modifiers.select == Select::Word(1));
        if self.text.starts_with("v_pk_mov") {
            self.bits("op_sel_hi", vec![low.op_sel[1] & 1 != 0, low.op_sel[1] & 2 != 0], true);
        } else {
            self.source_bits("op_sel_hi", high, true, |source| {
                source.modifiers.select == Select::Word(1)
            });
        }
        self.source_bits("neg_lo", low, false, |source| source.modifiers.neg);
        self.source_bits("neg_hi", high, false, |source| source.modifiers.neg);
        self.modifier(low.clamp, "clamp");
    }

    pub(super) fn dual(&mut self, [first, second]: &[Vector; 2], second_name: &str) {
        self.vector_operands(first, false);
        self.text += " :: ";
        self.text += second_name;
        self.operands = 0;
        self.vector_operands(second, false);
    }

    fn vector_operands(&mut self, vector: &Vector, names_masks: bool) {
        let operation = &vector.operation;
        let is_packed = self.text.starts_with("v_pk_");
        let by_number = vector.encoding == VectorEncoding::Short && !is_packed;
        // In the short encodings, registers from 128 stand for the high halves. LLVM names them only in moves.
        let names_halves =
            by_number && ["v_mov_b16", "v_swap_b16"].iter().any(|name| self.text.starts_with(name));
        let vgprs = |first: u8, select, ty: Type| match by_number && select == Select::Word(1) {
            high if names_halves => format!("v{first}.{}", if high { 'h' } else { 'l' }),
            high => registers("v", first + if high { 128 } else { 0 }, ty.dwords()),
        };
        match operation.result {
            Some(_) if vector.writes_scalar => self.operand(&self.sgprs(vector.destination, 1)),
            Some(ty) if is_packed && !ty.is_16_bit() => {
                self.operand(&registers("v", vector.destination, 2))
            }
            Some(ty) => self.operand(&vgprs(vector.destination, vector.select, ty)),
            None => {}
        }
        if let Some(first) = vector.mask_destination {
            self.operand(&self.sgprs(first, self.dwords(Type::Mask)));
        }
        let prints_halves =
            vector.encoding != VectorEncoding::Scalar && operation.form != Form::FromBytes;
        let signs_in_place =
            vector.encoding != VectorEncoding::Packed || matches!(operation.form, Form::Mixed(_));
        for source in
            written_sources(vector).filter(|source| names_masks || source.ty != Type::Mask)
        {
            let modifiers = source.modifiers;
            let text = match source.operand {
                Operand::Vgpr(first) => vgprs(first, modifiers.select, source.ty),
                // Only packed operations can reach the upper half of a 16-bit operand's literal.
                Operand::Constant { low, code: Operand::LITERAL_CODE, .. }
                    if source.ty.is_16_bit() && !is_packed && prints_halves =>
                {
                    format!("{:#x}", low as u16)
                }
                operand => self.source(operand, source.ty),
            };
            self.operand(&with_sign(text, source, signs_in_place));
        }
    }

    /// A list with a bit for each source, unless they are all `usual`.
    fn source_bits(
        &mut self,
        name: &str,
        vector: &Vector,
        usual: bool,
        bit: impl Fn(&Source) -> bool,
    ) {
        self.bits(name, written_sources(vector).map(bit).collect(), usual);
    }

    pub(super) fn bits(&mut self, name: &str, bits: Vec<bool>, usual: bool) {
        self.modifier(
            bits.contains(&!usual),
            &format!("{name}:{}", list(bits.into_iter().map(u32::from))),
        );
    }

    fn op_sel(&mut self, vector: &Vector) {
        let first_select = vector.sources[0].map(|source| source.modifiers.select);
        match (vector.operation.form, first_select) {
            (Form::FromByte, Some(Select::Byte(byte))) => {
                return self.modifier(byte != 0, &format!("byte_sel:{byte}"));
            }
            (Form::Move(Move::SwapRows { .. }), _) => {
                self.modifier(vector.operation.parameter & 2 != 0, "bound_ctrl:1");
                return self.modifier(vector.operation.parameter & 1 != 0, "fi:1");
            }
            _ => {}
        }
        let bits = if matches!(vector.operation.form, Form::Move(Move::PermuteRows { .. })) {
            vec![vector.operation.parameter & 1 != 0, vector.operation.parameter & 2 != 0]
        } else {
            let sources = (0..).zip(vector.sources.iter().flatten());
            let operands =
                sources.map(|(index, source)| (index, Some(source.ty), source.modifiers.select));
            let is_high = |(index, ty, select): (u32, Option<Type>, _)| {
                if ty.is_some_and(Type::is_16_bit) {
                    select == Select::Word(1)
                } else {
                    bit(vector.op_sel[0].into(), index)
                }
            };
            operands.chain([(3, vector.operation.result, vector.select)]).map(is_high).collect()
        };
        self.bits("op_sel", bits, false);
    }

    /// The VOP3P fields of a mixed-precision operation or a dot product.
    fn unpacked_selects(&mut self, vector: &Vector) {
        let is_mixed = matches!(vector.operation.form, Form::Mixed(_));
        let selects = (0..).zip(written_sources(vector)).map(|(index, source)| {
            let [low, high] = vector.op_sel.map(|bits| bit(bits.into(), index));
            match source.modifiers.select {
                Select::Words(low, high) => (low == 1, high == 1),
                Select::Word(word) => (word == 1, true),
                _ => (low, high && !is_mixed),
            }
        });
        let (low, high) = selects.unzip();
        self.bits("op_sel", low, false);
        self.bits("op_sel_hi", high, !is_mixed);
        if is_mixed {
            return;
        }
        if self.text.contains("_iu") {
            self.bits(
                "neg_lo",
                (0..3).map(|index| vector.operation.parameter >> index & 1 != 0).collect(),
                false,
            );
        }
        self.source_bits("neg_lo", vector, false, |source| source.modifiers.neg);
        self.source_bits("neg_hi", vector, false, |source| source.modifiers.neg_high);
    }

    fn sdwa_selects(&mut self, vector: &Vector) {
        let unused = match vector.unused {
            Unused::Zero => "PAD",
            Unused::SignExtend => "SEXT",
            Unused::Preserve => "PRESERVE",
        };
        let destination =
            format!("dst_sel:{} dst_unused:UNUSED_{unused}", select_name(vector.select));
        let fills_result = matches!(vector.operation.form, Form::FromByte | Form::FromBytes);
        self.modifier(vector.operation.result.is_some() && !fills_result, &destination);
        for (index, source) in vector.sources[..2].iter().flatten().enumerate() {
            self.modifier(
                true,
                &format!("src{index}_sel:{}", select_name(source.modifiers.select)),
            );
        }
    }

    fn dpp(&mut self, dpp: &Dpp) {
        match *dpp {
            Dpp::Eights { selectors, fetch_inactive } => {
                self.modifier(
                    true,
                    &format!("dpp8:{}", list((0..8).map(|lane| field(selectors, 3 * lane, 3)))),
                );
                self.modifier(fetch_inactive, "fi:1");
            }
            Dpp::Rows { control, row_mask, bank_mask, zero_invalid, fetch_inactive } => {
                self.modifier(
                    true,
                    &format!(
                        "{} row_mask:{row_mask:#x} bank_mask:{bank_mask:#x}",
                        row_control(control, self.family)
                    ),
                );
                self.modifier(zero_invalid, "bound_ctrl:1");
                self.modifier(fetch_inactive, "fi:1");
            }
        }
    }
}

fn row_control(control: RowControl, family: Family) -> String {
    match control {
        RowControl::Quad(lanes) => {
            format!("quad_perm:{}", list((0..4).map(|lane| field(lanes.into(), 2 * lane, 2))))
        }
        RowControl::ShiftLeft(by) => format!("row_shl:{by}"),
        RowControl::ShiftRight(by) => format!("row_shr:{by}"),
        RowControl::RotateRight(by) => format!("row_ror:{by}"),
        RowControl::WaveShiftLeft => "wave_shl:1".into(),
        RowControl::WaveRotateLeft => "wave_rol:1".into(),
        RowControl::WaveShiftRight => "wave_shr:1".into(),
        RowControl::WaveRotateRight => "wave_ror:1".into(),
        RowControl::Mirror => "row_mirror".into(),
        RowControl::HalfMirror => "row_half_mirror".into(),
        RowControl::Broadcast15 => "row_bcast:15".into(),
        RowControl::Broadcast31 => "row_bcast:31".into(),
        RowControl::Share(lane) if family.is_gcn() => format!("row_newbcast:{lane}"),
        RowControl::Share(lane) => format!("row_share:{lane}"),
        RowControl::Xor(mask) => format!("row_xmask:{mask}"),
    }
}
