//! The vector ALU formats: VOP1, VOP2, VOPC, VOP3, VOP3P and VOPD.

use super::extension::SDWA;
use super::operand::{LITERAL, VGPR};
use super::{Decoded, Decoder, Reject, does_nothing};
use crate::bits::{bit, field};
use crate::instruction::{
    Dpp, Kind, Modifiers, Operand, Select, Source, Type, Unused, Vector, VectorEncoding, sgpr,
};
use crate::matrix::Shape;
use crate::operation::narrow;
use crate::operation::vector::{self, Form, Move, Operation};
use crate::target::Family;

const VCC: u32 = sgpr::VCC as u32;

/// What any of the formats says about operands, before their types are known.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub encoding: VectorEncoding,
    pub codes: [u32; 4],
    pub modifiers: [Modifiers; 4],
    pub destination: u32,
    pub select: Select,
    pub unused: Unused,
    pub mask_destination: u32,
    pub clamp: bool,
    pub output_modifier: u32,
    pub dpp: Option<Dpp>,
    pub op_sel: [u8; 2],
    /// The operation runs once, on scalar operands.
    pub is_uniform: bool,
}

impl Fields {
    /// `word` has the first source in its lowest nine bits, and a vector register in the next eight.
    fn short(word: u32, destination: u32) -> Self {
        Self {
            encoding: VectorEncoding::Short,
            codes: [field(word, 0, 9), VGPR + field(word, 9, 8), VCC, VCC],
            modifiers: [Modifiers::NONE; 4],
            destination,
            select: Select::Dword,
            unused: Unused::Zero,
            mask_destination: VCC,
            clamp: false,
            output_modifier: 0,
            dpp: None,
            op_sel: [0; 2],
            is_uniform: false,
        }
    }

    fn long(encoding: VectorEncoding, first: u32, second: u32) -> Self {
        let codes = [field(second, 0, 9), field(second, 9, 9), field(second, 18, 9), VCC];
        Self { encoding, codes, clamp: bit(first, 15), ..Self::short(0, field(first, 0, 8)) }
    }

    fn write_word(&mut self, word: u8) {
        (self.select, self.unused) = (Select::Word(word), Unused::Preserve);
    }
}

/// The operation of the instruction called `name`, or `None` if it has no effect.
fn operation(name: &str) -> Decoded<Option<Operation>> {
    if does_nothing(name) {
        Ok(None)
    } else {
        vector::find(name).map(Some).ok_or(Reject::Unsupported)
    }
}

fn single(vector: Vector) -> Kind {
    Kind::Vector(Box::new(vector))
}

impl Decoder<'_> {
    pub(super) fn short_vector(&mut self, word: u32) -> Decoded<Kind> {
        let name = match field(word, 25, 6) {
            0x3f => self.opcode("vop1", field(word, 9, 8))?,
            0x3e => self.opcode("vopc", field(word, 17, 8))?,
            opcode => self.opcode("vop2", opcode)?,
        };
        if name.starts_with("v_accvgpr_") {
            return self.accumulator_move(name, field(word, 0, 9), field(word, 17, 8));
        }
        let Some(operation) = operation(name)? else { return Ok(Kind::Nothing) };
        let mut fields = Fields::short(word, field(word, 17, 8));
        self.place_16_bit_result(&operation, &mut fields, operation.form == Form::Plain);
        if fields.codes[0] == SDWA && self.family < Family::Gfx11 {
            self.sdwa(&operation, &mut fields)?;
        } else {
            self.dpp(&operation, &mut fields)?;
        }

        if name.starts_with("v_pk_") {
            let halves = [0, 1].map(|word| {
                let mut half = fields;
                half.modifiers
                    .iter_mut()
                    .for_each(|modifiers| modifiers.select = Select::Word(word));
                half.write_word(word);
                half
            });
            return self.packed_pair(operation, halves);
        }
        if self.family >= Family::Gfx11 {
            // The top bit of a 16-bit operand's register number chooses the half.
            for (index, _) in operation.sources.iter().enumerate().filter(|(_, ty)| ty.is_16_bit())
            {
                if fields.codes[index] >= VGPR + 128 {
                    fields.codes[index] -= 128;
                    fields.modifiers[index].select = Select::Word(1);
                }
            }
            if operation.result.is_some_and(Type::is_16_bit) && fields.destination >= 128 {
                fields.destination -= 128;
                fields.write_word(1);
            }
        }
        self.build(operation, fields).map(single)
    }

    /// A scalar floating-point instruction, which computes what the vector operation called `name` does.
    pub(super) fn scalar_float(&mut self, name: &str, word: u32) -> Decoded<Kind> {
        let operation = operation(name)?.ok_or(Reject::Illegal)?;
        let mut fields = Fields {
            encoding: VectorEncoding::Scalar,
            codes: [field(word, 0, 8), field(word, 8, 8), 0, 0],
            is_uniform: true,
            ..Fields::short(0, field(word, 16, 7))
        };
        if self.name.contains("_hi_") {
            fields.modifiers[0].select = Select::Word(1);
        }
        Ok(Kind::Uniform(Box::new(self.build(operation, fields)?)))
    }

    /// gfx8 clears the upper half, and so does gfx9 for the `inherited` operations, those that gfx8 had in the same form.
    fn place_16_bit_result(&self, operation: &Operation, fields: &mut Fields, inherited: bool) {
        let clears = fields.is_uniform
            || self.family == Family::Gfx8
            || self.family == Family::Gfx9 && inherited;
        if operation.result.is_some_and(Type::is_16_bit) && !clears {
            fields.write_word(0);
        }
    }

    pub(super) fn long_vector(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let vop1 = if self.family.is_gcn() { 0x140 } else { 0x180 };
        let (format, opcode) = match field(first, 16, 10) {
            opcode @ ..0x100 => ("vopc", opcode),
            opcode @ ..0x140 => ("vop2", opcode - 0x100),
            opcode if (vop1..vop1 + 0x80).contains(&opcode) => ("vop1", opcode - vop1),
            opcode => ("vop3", opcode),
        };
        let name = self.opcode(format, opcode)?;
        if let Some(operation) = narrow::find(name) {
            return self.conversion(operation, first, second);
        }
        let Some(mut operation) = operation(name)? else { return Ok(Kind::Nothing) };
        let only_short = match operation.form {
            Form::Move(Move::SwapRows { .. }) => false,
            Form::MultiplyByLiteral | Form::AddLiteral | Form::Move(_) => true,
            _ => name.starts_with("v_pk_") || name.starts_with("v_dot") && !self.family.is_gcn(),
        };
        if format != "vop3" && only_short {
            return Err(Reject::Illegal);
        }

        let mut fields = Fields::long(VectorEncoding::Long, first, second);
        fields.output_modifier = field(second, 27, 2);
        fields.is_uniform = name.starts_with("v_s_");
        // With a carry, its register takes the place of `abs` and `op_sel`.
        let has_carry = operation.flags && operation.result.is_some();
        let (mut abs, mut neg) =
            (if has_carry { 0 } else { field(first, 8, 3) }, field(second, 29, 3));
        let has_op_sel = !has_carry && self.family >= Family::Gfx9;
        let op_sel = if has_op_sel { field(first, 11, 4) } else { 0 };
        if name.starts_with("v_bitop3") {
            // The truth table takes the place of the modifiers.
            operation.parameter = (fields.output_modifier << 6 | abs << 3 | neg) as u8;
            (fields.output_modifier, abs, neg) = (0, 0, 0);
        }
        fields.op_sel[0] = op_sel as u8;
        fields.mask_destination = if has_carry { field(first, 8, 7) } else { fields.destination };
        for (index, ty) in (0..3).zip(operation.sources) {
            let (abs, neg) = (bit(abs, index), bit(neg, index));
            let select =
                if ty.is_16_bit() && bit(op_sel, index) { Select::Word(1) } else { Select::Dword };
            fields.modifiers[index as usize] =
                Modifiers { select, abs, neg, neg_high: neg, sign_extend: false };
        }
        if operation.form == Form::FromByte && self.family >= Family::Gfx12 {
            fields.modifiers[0].select = Select::Byte((op_sel as u8 & 3).reverse_bits() >> 6);
        }
        let inherited =
            format != "vop3" && operation.form == Form::Plain || self.name.contains("legacy");
        self.place_16_bit_result(&operation, &mut fields, inherited);
        if operation.result.is_some_and(Type::is_16_bit) && bit(op_sel, 3) {
            fields.write_word(1);
        }
        if matches!(operation.form, Form::Move(Move::PermuteRows { .. } | Move::SwapRows { .. })) {
            operation.parameter = op_sel as u8 & 3;
        }
        if self.family >= Family::Gfx11 {
            self.dpp(&operation, &mut fields)?;
        }
        let vector = self.build(operation, fields)?;
        Ok(if fields.is_uniform { Kind::Uniform(Box::new(vector)) } else { single(vector) })
    }

    pub(super) fn packed_vector(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let name = self.opcode("vop3p", field(first, 16, 7))?;
        if name.starts_with("v_accvgpr_") {
            return self.accumulator_move(name, field(second, 0, 9), field(first, 0, 8));
        }
        if name == "v_mfma_ld_scale_b32" {
            return self.scaled_matrix(first, second);
        }
        if let Some(shape) = Shape::find(name) {
            return self.matrix(shape, first, second);
        }
        let mut operation = operation(name)?.ok_or(Reject::Illegal)?;
        let mut fields = Fields::long(VectorEncoding::Packed, first, second);
        if self.family >= Family::Gfx11 && !name.starts_with("v_pk_") {
            self.dpp(&operation, &mut fields)?;
        }
        let selects = [field(first, 11, 3), field(second, 27, 2) | field(first, 14, 1) << 2];
        fields.op_sel = selects.map(|bits| bits as u8);
        let negations = [field(second, 29, 3), field(first, 8, 3)];
        let word = |half: usize, index: usize| field(selects[half], index as u32, 1) as u8;
        let neg = |half: usize, index: usize| bit(negations[half], index as u32);

        if name.starts_with("v_pk_") {
            let [mut low, mut high] = [0, 1].map(|half| {
                let mut fields = fields;
                for (index, modifiers) in fields.modifiers.iter_mut().enumerate() {
                    (modifiers.select, modifiers.neg) =
                        (Select::Word(word(half, index)), neg(half, index));
                }
                fields
            });
            if operation.sources[0].is_16_bit() {
                low.write_word(0);
                high.write_word(1);
                return self.packed_pair(operation, [low, high]);
            }
            high.destination += 1;
            let mut upper = operation;
            if name == "v_pk_mov_b32" {
                // The upper register comes from the second source, which `op_sel` selects in too.
                (upper.parameter, high.modifiers[1].select) = (1, low.modifiers[1].select);
            }
            let types = &[Type::PackedF32; 3][..operation.sources.len()];
            return Ok(Kind::Packed(Box::new([
                self.build_with_types(operation, low, types)?,
                self.build_with_types(upper, high, types)?,
            ])));
        }
        let mut types = [Type::B32; 3];
        for (index, &ty) in operation.sources.iter().enumerate() {
            let modifiers = &mut fields.modifiers[index];
            types[index] = ty;
            modifiers.neg = neg(0, index);
            if matches!(operation.form, Form::Mixed(_)) {
                // The fields of the high half give the precision and `abs`.
                modifiers.abs = neg(1, index);
                if word(1, index) == 1 {
                    (types[index], modifiers.select) = (Type::F16, Select::Word(word(0, index)));
                }
            } else if name.contains("_iu") {
                modifiers.neg_high = neg(1, index);
                operation.parameter |= u8::from(std::mem::take(&mut modifiers.neg)) << index;
            } else {
                modifiers.neg_high = neg(1, index);
                if index < 2 && name.starts_with("v_dot2") {
                    modifiers.select = Select::Words(word(0, index), word(1, index));
                }
            }
        }
        if let Form::Mixed(Some(word)) = operation.form {
            fields.write_word(word);
        }
        self.build_with_types(operation, fields, &types).map(single)
    }

    fn packed_pair(&mut self, operation: Operation, [low, high]: [Fields; 2]) -> Decoded<Kind> {
        Ok(Kind::Packed(Box::new([self.build(operation, low)?, self.build(operation, high)?])))
    }

    pub(super) fn dual_vector(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let mut part = |opcode, fields| {
            let operation = operation(self.opcode("vopd", opcode)?)?.ok_or(Reject::Illegal)?;
            Ok((self.build(operation, fields)?, self.name))
        };
        // One destination is even and the other odd.
        let x_destination = field(second, 24, 8);
        let y_destination = field(second, 17, 7) << 1 | !x_destination & 1;
        let (y, y_name) = part(field(first, 17, 5), Fields::short(second, y_destination))?;
        let (x, _) = part(field(first, 22, 4), Fields::short(first, x_destination))?;
        Ok(Kind::Dual(Box::new([x, y]), y_name))
    }

    fn build(&mut self, operation: Operation, fields: Fields) -> Decoded<Vector> {
        self.build_with_types(operation, fields, operation.sources)
    }

    fn build_with_types(
        &mut self,
        operation: Operation,
        mut fields: Fields,
        types: &[Type],
    ) -> Decoded<Vector> {
        let takes_literal = fields.dpp.is_none()
            && match fields.encoding {
                VectorEncoding::Short | VectorEncoding::Scalar => true,
                VectorEncoding::Sdwa => false,
                VectorEncoding::Long | VectorEncoding::Packed => self.family >= Family::Gfx10,
            };
        match operation.form {
            Form::Accumulate => {
                fields.codes[2] = fields.destination + if fields.is_uniform { 0 } else { VGPR };
                fields.modifiers[2] = Modifiers { select: fields.select, ..Modifiers::NONE };
            }
            Form::AddLiteral => fields.codes[2] = LITERAL,
            Form::MultiplyByLiteral => {
                (fields.codes[1], fields.codes[2]) = (LITERAL, fields.codes[1]);
                fields.modifiers.swap(1, 2);
            }
            _ => {}
        }

        let mut sources = [None; 4];
        for (index, &ty) in types.iter().enumerate() {
            let code = fields.codes[index];
            let operand = if takes_literal {
                self.source(code, ty)?
            } else {
                self.source_without_literal(code, ty)?
            };
            let is_vgpr = matches!(operand, Operand::Vgpr(_));
            let misplaced = match operation.form {
                _ if fields.is_uniform => is_vgpr,
                Form::Move(Move::WriteLane) => is_vgpr,
                Form::Move(Move::PermuteRows { by_lane: true, .. }) => !is_vgpr,
                Form::Move(_) => is_vgpr != (index == 0),
                _ => is_vgpr && ty == Type::Mask,
            };
            if misplaced {
                return Err(Reject::Illegal);
            }
            let mut modifiers = fields.modifiers[index];
            modifiers.neg_high &= matches!(ty, Type::PackedF16 | Type::PackedBf16)
                || fields.encoding == VectorEncoding::Packed;
            // Beside a floating-point source, an integer's negation bit asks for sign extension.
            if types[0].format().is_some() && matches!(ty, Type::B16 | Type::B32) {
                modifiers.sign_extend |= std::mem::take(&mut modifiers.neg);
            }
            sources[index] = Some(Source { operand, ty, modifiers });
        }

        let writes_scalar = fields.is_uniform || operation.reads_one_lane();
        let destination = match operation.result {
            Some(_) if writes_scalar => self.sgpr(fields.destination, 1)?,
            Some(ty) => self.vgpr(fields.destination, ty.dwords()),
            None => 0,
        };
        let only_exec = operation.form == Form::CompareToExec && self.family >= Family::Gfx10;
        let mask_destination = if operation.flags && !only_exec && !fields.is_uniform {
            Some(self.sgpr(fields.mask_destination, 2)?)
        } else {
            None
        };
        let Fields { encoding, select, unused, clamp, dpp, op_sel, .. } = fields;
        let output_modifier = fields.output_modifier as u8;
        Ok(Vector {
            operation,
            encoding,
            sources,
            destination,
            writes_scalar,
            select,
            unused,
            mask_destination,
            clamp,
            output_modifier,
            dpp,
            op_sel,
        })
    }
}
