//! Random expressions. They have no side effect and no undefined or unspecified result.

use fastrand::Rng;

use super::types::{Class, Type, pick};
use crate::numbers;

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    /// Whether it is meant to be the same in all lanes, which moves work to the scalar unit.
    pub uniform: bool,
    pub assignable: bool,
}

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub ty: Type,
    pub length: u32,
    pub assignable: bool,
}

/// What expressions can refer to.
pub struct Scope {
    pub rng: Rng,
    pub variables: Vec<Variable>,
    pub arrays: Vec<Array>,
    /// Expressions of type `Cells` that belong to the work-item.
    pub cells: Vec<&'static str>,
    /// Whether to use only uniform operands.
    pub uniform: bool,
}

impl Scope {
    /// An expression of exactly the type `ty`, at most `depth` operations deep.
    pub fn value(&mut self, ty: Type, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let inner = match self.rng.u8(..16) {
            0 | 1 => return self.leaf(ty),
            2 | 3 => {
                let (source, value) = self.any_value(depth);
                return convert(source, ty, &value);
            }
            4 => format!(
                "{} ? {} : {}",
                self.condition(depth),
                self.value(ty, depth),
                self.value(ty, depth)
            ),
            5 | 6 => {
                let (source, place) = self.memory(depth.min(1), false);
                return convert(source, ty, &place);
            }
            _ if ty.is_float() => self.float_operation(ty, depth),
            _ => self.integer_operation(ty, depth),
        };
        format!("({ty})({inner})")
    }

    pub fn any_value(&mut self, depth: u32) -> (Type, String) {
        let ty = Type::any(&mut self.rng);
        (ty, self.value(ty, depth))
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let (ty, x) = self.any_value(depth);
        match self.rng.u8(..10) {
            0 | 1 if depth > 0 => {
                let operator = pick(&mut self.rng, &["&&", "||", "^", "&"]);
                format!("({} {operator} !{})", self.condition(depth - 1), self.condition(depth - 1))
            }
            2 if ty.is_float() => {
                format!(
                    "!!__builtin_{}({x})",
                    pick(&mut self.rng, &["isnan", "isinf", "isfinite", "isnormal"])
                )
            }
            2..=4 if !ty.is_float() => format!("({x} >> {} & 1)", self.rng.u32(..ty.bits)),
            _ => {
                let operator = pick(&mut self.rng, &["<", "<=", ">", ">=", "<", ">", "==", "!="]);
                format!("({x} {operator} {})", self.value(ty, depth))
            }
        }
    }

    /// A number below `end`.
    pub fn index(&mut self, end: u32, depth: u32) -> String {
        if self.rng.u8(..5) == 0 {
            return self.rng.u32(..end).to_string();
        }
        format!("{} % {end}", self.value(Type::U32, depth))
    }

    /// An element of memory, and its type.
    pub fn memory(&mut self, depth: u32, to_assign: bool) -> (Type, String) {
        let arrays: Vec<_> =
            self.arrays.iter().filter(|a| a.assignable || !to_assign).cloned().collect();
        if !to_assign && (self.uniform || self.rng.u8(..3) == 0) {
            let ty = Type::any(&mut self.rng);
            let index = self.index(256, depth);
            return match ty.class {
                Class::Float => (ty, format!("in->{ty}[{index}]")),
                _ => (ty, format!("({ty})in->words[{index}]")),
            };
        }
        if !arrays.is_empty() && self.rng.bool() {
            let Array { name, ty, length, .. } = pick(&mut self.rng, &arrays);
            return (ty, format!("{name}[{}]", self.index(length, depth)));
        }
        let (cells, ty) = (pick(&mut self.rng, &self.cells), Type::integer(&mut self.rng));
        (ty, format!("{cells}.{ty}[{}]", self.index(256 / ty.bits, depth)))
    }

    fn leaf(&mut self, ty: Type) -> String {
        let usable = self.variables.iter().filter(|variable| variable.uniform || !self.uniform);
        let (same, other): (Vec<_>, Vec<_>) =
            usable.partition(|v| v.ty.is_float() == ty.is_float());
        let pool = if same.is_empty() || self.rng.u8(..10) == 0 { other } else { same };
        if pool.is_empty() || self.rng.u8(..5) == 0 {
            return self.constant(ty);
        }
        // The better of two draws, so that most operands need no conversion.
        let draws = [pick(&mut self.rng, &pool), pick(&mut self.rng, &pool)];
        let variable = draws[usize::from(draws[1].ty == ty)];
        convert(variable.ty, ty, &variable.name)
    }

    /// Often one of the constants that an instruction can hold inline.
    pub fn constant(&mut self, ty: Type) -> String {
        match (ty.is_float(), self.rng.bool()) {
            (true, true) => format!(
                "({ty}){:?}",
                pick(&mut self.rng, &[0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0])
            ),
            (true, false) => format!("({ty}){:?}", (self.rng.f64() - 0.5) * 100.0),
            (false, true) => format!("({ty}){}", self.rng.i32(-17..66)),
            (false, false) => format!("({ty}){:#x}ul", numbers::integer(&mut self.rng)),
        }
    }

    fn integer_operation(&mut self, ty: Type, depth: u32) -> String {
        let (wide, unsigned, bits) = (ty.wrapping(), ty.unsigned(), ty.bits);
        let (x, y) = (self.value(ty, depth), self.value(ty, depth));
        let dividend = if ty == wide { opaque(ty, &x) } else { x.clone() };
        let rng = &mut self.rng;
        match rng.u8(..27) {
            0..=6 => format!("({wide}){x} {} {y}", pick(rng, &["+", "-", "*", "+", "-"])),
            7..=9 => bitwise(ty, &x, pick(rng, &["&", "|", "^", "^", "& ~", "^ ~", "| ~"]), &y),
            10 => format!("{dividend} {} divisor_{ty}({y})", pick(rng, &["/", "%"])),
            11 => format!("{dividend} {} {}", pick(rng, &["/", "%"]), rng.u32(2..100)),
            12 => format!("({wide}){x} << ({y} & {})", bits - 1),
            13 => format!("{x} >> ({y} & {})", bits - 1),
            14 => {
                let shifted = format!("(({wide}){x} << {})", rng.u32(..bits));
                bitwise(ty, &shifted, pick(rng, &["+", "|"]), &y)
            }
            15 => {
                format!("{x} >> {} & {:#x}", rng.u32(..bits), u64::MAX >> (64 - rng.u32(1..bits)))
            }
            16 => format!("__builtin_rotate{}{bits}({x}, {y})", pick(rng, &["left", "right"])),
            17 | 18 => {
                let helpers = [
                    "min",
                    "max",
                    "min",
                    "max",
                    "distance",
                    "add_or_max",
                    "sub_or_zero",
                    "mul_or_first",
                ];
                format!("{}_{ty}({x}, {y})", pick(rng, &helpers))
            }
            19 => match rng.u8(..4) {
                0 => format!("__builtin_popcountg(({unsigned}){x})"),
                1 => format!("__builtin_{}(({unsigned}){x}, {bits})", pick(rng, &["clzg", "ctzg"])),
                2 if bits > 8 => format!("__builtin_bswap{bits}({x})"),
                _ => format!("__builtin_bitreverse{bits}({x})"),
            },
            20 => {
                let sign = if ty.class == Class::Signed { "signed" } else { "unsigned" };
                let double = if bits == 64 { "__int128" } else { "long" };
                format!("({sign} {double}){x} * {y} >> {bits}")
            }
            21 => format!("({wide}){x} * {y} + {}", self.value(ty, depth)),
            22 => format!("({wide}){x} {} {}", pick(rng, &["+", "-"]), self.condition(depth)),
            23 => {
                let outer = pick(rng, &["min", "max"]);
                format!(
                    "{outer}_{ty}({}_{ty}({x}, {y}), {})",
                    pick(rng, &["min", "max"]),
                    self.leaf(ty)
                )
            }
            24 => {
                let float = Type::float(rng);
                float.bits_of(&self.value(float, depth))
            }
            _ => self.packed_operation(&x, &y),
        }
    }

    fn packed_operation(&mut self, x: &str, y: &str) -> String {
        let vector = pick(&mut self.rng, &["u8x4", "u16x2", "u16x2", "i16x2"]);
        let swizzle = match vector {
            "u8x4" => pick(&mut self.rng, &["", ".wxzy", ".yyxw"]),
            _ => pick(&mut self.rng, &["", "", ".yx", ".yy"]),
        };
        let (x, y) =
            (format!("BITS({vector}, u32, {x})"), format!("BITS({vector}, u32, {y}){swizzle}"));
        let result = match self.rng.u8(..4) {
            0 => format!("{x} >> ({y} & 7)"),
            1 | 2 if vector != "i16x2" => {
                format!("{x} {} {y}", pick(&mut self.rng, &["+", "-", "*"]))
            }
            _ => {
                let name = pick(&mut self.rng, &["min", "max", "add_sat", "sub_sat"]);
                format!("__builtin_elementwise_{name}({x}, {y})")
            }
        };
        format!("BITS(u32, {vector}, {result})")
    }

    fn float_operation(&mut self, ty: Type, depth: u32) -> String {
        let (x, y) = (self.value(ty, depth), self.value(ty, depth));
        let rng = &mut self.rng;
        // On the GPU half-precision division is approximate, and the host has no such fused or
        // rounding operations. So this type gets only the operations before the guard.
        let f = if ty.bits == 32 { "f" } else { "" };
        match rng.u8(..18) {
            0..=5 => format!("{x} {} {y}", pick(rng, &["+", "-", "*"])),
            6 => format!("-{x}"),
            7 => format!("__builtin_elementwise_abs({x})"),
            8 => format!(
                "number_{ty}(BITS({ty}, {}, {}))",
                ty.unsigned(),
                self.value(ty.unsigned(), depth)
            ),
            _ if ty.bits == 16 => {
                let operator = pick(rng, &["+", "-", "*"]);
                format!(
                    "difference(((f16x2){{{x}, {}}}) {operator} ((f16x2){{{}, {y}}}))",
                    self.leaf(ty),
                    self.leaf(ty)
                )
            }
            9 | 10 => format!("{x} / {y}"),
            11 | 12 => format!("__builtin_fma{f}({x}, {y}, {})", self.value(ty, depth)),
            13 => format!("__builtin_sqrt{f}(__builtin_fabs{f}({x}))"),
            // Adding 0 hides the sign of a zero result, which is unspecified.
            14 => format!("__builtin_{}{f}({x}, {y}) + 0", pick(rng, &["fmin", "fmax"])),
            15 => format!(
                "__builtin_{}{f}({x})",
                pick(rng, &["floor", "ceil", "trunc", "rint", "round"])
            ),
            16 => format!("__builtin_copysign{f}({x}, number_{ty}({y}))"),
            _ => format!("__builtin_ldexp{f}({x}, (i8){})", self.value(Type::U32, depth)),
        }
    }
}

fn opaque(ty: Type, value: &str) -> String {
    format!("OPAQUE({ty}, {}, {value})", ty.unsigned())
}

fn bitwise(ty: Type, x: &str, operator: &str, y: &str) -> String {
    match (ty.bits, operator) {
        (64, "|" | "| ~") => format!("{} {operator} {}", opaque(ty, x), opaque(ty, y)),
        // An addition hides the complement, where `opaque`'s own XOR would be merged with it.
        (64, "^ ~") => format!("{x} ^ (~{y} + in->zero)"),
        _ => format!("{x} {operator} {y}"),
    }
}

/// Converts `value`. A float that the integer type cannot hold becomes 0.
pub fn convert(from: Type, to: Type, value: &str) -> String {
    match (from.class, to.class) {
        _ if from == to => value.into(),
        (Class::Float, Class::Signed) => {
            format!("({to})within_{from}({value}, -0x1p{0}f, 0x1p{0}f)", to.bits - 1)
        }
        (Class::Float, Class::Unsigned) => {
            format!("({to})within_{from}({value}, -1, 0x1p{}f)", to.bits)
        }
        (Class::Float, Class::Float) if to.bits == 16 => format!("(f16){}", opaque(from, value)),
        _ => format!("({to}){value}"),
    }
}
