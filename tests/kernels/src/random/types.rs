//! The number types of generated code, as `suite/types.h` names them.

use std::fmt;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
}

impl Type {
    pub const U32: Self = Self { class: Class::Unsigned, bits: 32 };
    pub const U64: Self = Self { class: Class::Unsigned, bits: 64 };

    pub fn any(rng: &mut Rng) -> Self {
        if rng.u8(..3) == 0 { Self::float(rng) } else { Self::integer(rng) }
    }

    pub fn integer(rng: &mut Rng) -> Self {
        let class = if rng.bool() { Class::Signed } else { Class::Unsigned };
        Self { class, bits: pick(rng, &[8, 16, 32, 32, 64]) }
    }

    pub fn float(rng: &mut Rng) -> Self {
        Self { class: Class::Float, bits: pick(rng, &[16, 32, 32, 64, 64]) }
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    pub fn unsigned(self) -> Self {
        Self { class: Class::Unsigned, ..self }
    }

    /// The type in which arithmetic on this one wraps around, as C does not promote it to `int`.
    pub fn wrapping(self) -> Self {
        Self { class: Class::Unsigned, bits: self.bits.max(32) }
    }

    /// `value`, of this type, as an integer that is the same on every processor.
    pub fn bits_of(self, value: &str) -> String {
        if self.is_float() { format!("{self}_bits({value})") } else { value.into() }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", ['i', 'u', 'f'][self.class as usize], self.bits)
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize].clone()
}
