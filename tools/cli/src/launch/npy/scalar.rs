//! The type of an array's elements, by NumPy's name, ours and OpenCL's.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    /// NumPy's letter: `i`, `u`, `f`, or one that only a file can have.
    pub kind: char,
    pub bytes: usize,
}

/// Our name, NumPy's and OpenCL's.
const NAMED: [(&str, &str, &str, Scalar); 11] = [
    ("i8", "int8", "char", Scalar { kind: 'i', bytes: 1 }),
    ("u8", "uint8", "uchar", Scalar { kind: 'u', bytes: 1 }),
    ("i16", "int16", "short", Scalar { kind: 'i', bytes: 2 }),
    ("u16", "uint16", "ushort", Scalar { kind: 'u', bytes: 2 }),
    ("i32", "int32", "int", Scalar { kind: 'i', bytes: 4 }),
    ("u32", "uint32", "uint", Scalar { kind: 'u', bytes: 4 }),
    ("i64", "int64", "long", Scalar { kind: 'i', bytes: 8 }),
    ("u64", "uint64", "ulong", Scalar { kind: 'u', bytes: 8 }),
    ("f16", "float16", "half", Scalar { kind: 'f', bytes: 2 }),
    ("f32", "float32", "float", Scalar { kind: 'f', bytes: 4 }),
    ("f64", "float64", "double", Scalar { kind: 'f', bytes: 8 }),
];

impl FromStr for Scalar {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let lowered = name.trim().to_ascii_lowercase();
        let found = NAMED.iter().find(|(ours, numpy, ..)| lowered == *ours || lowered == *numpy);
        found.map(|named| named.3).ok_or_else(|| {
            format!("{name:?} is not one of the types {}", NAMED.map(|named| named.0).join(", "))
        })
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMED.iter().find(|named| named.3 == *self) {
            Some((_, numpy, ..)) => f.write_str(numpy),
            None => write!(f, "{}{}", self.kind, self.bytes),
        }
    }
}

impl Scalar {
    /// Refuses elements that a parameter such as `float4*` would misread. Only OpenCL C records
    /// such names.
    pub fn check_against(self, parameter: &str) -> Result<()> {
        let pointee = parameter.strip_suffix('*').unwrap_or_default();
        let pointee = pointee.trim_end_matches(|it: char| it.is_ascii_digit());
        let Some(&(.., wanted)) = NAMED.iter().find(|named| named.2 == pointee) else {
            return Ok(());
        };
        let given = match self.kind {
            'c' => Self { kind: 'f', bytes: self.bytes / 2 },
            _ => self,
        };
        // Kernels take the bits of any type as bytes, or as unsigned integers of the same size.
        let suits = match wanted.kind {
            _ if wanted.bytes == 1 => true,
            _ if wanted.bytes != given.bytes => false,
            'f' => given.kind == 'f',
            'i' => given.kind != 'f',
            _ => true,
        };
        if !suits {
            bail!(
                "the array holds {self} and the kernel takes {parameter}; make it an array of {wanted}"
            );
        }
        Ok(())
    }
}
