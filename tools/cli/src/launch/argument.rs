//! Parses the words of a launch.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use half::{bf16, f16};

use super::npy::{self, Scalar};
use super::numbers::{self, Sizes};

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Value(Value),
    Null,
    Local(usize),
    In(PathBuf),
    InOut(PathBuf),
    Out(PathBuf, NewContents),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewContents {
    pub bytes: usize,
    /// The shape and type to record, for a `.npy` file.
    pub array: Option<(Vec<usize>, Scalar)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bits8(u8),
    Bits16(u16),
    Bits32(u32),
    Bits64(u64),
    /// The bits of a 16-bit float of either kind.
    Half(u16),
    F32(f32),
    F64(f64),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Bits8(_) => 1,
            Self::Bits16(_) | Self::Half(_) => 2,
            Self::Bits32(_) | Self::F32(_) => 4,
            Self::Bits64(_) | Self::F64(_) => 8,
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

impl Argument {
    pub fn parse(word: &OsStr) -> Result<Self, String> {
        let (kind, rest) =
            split(word.as_bytes(), |bytes| bytes.iter().position(|&byte| byte == b':'));
        let text = String::from_utf8_lossy(rest);
        let value = |value: Result<Value, String>| value.map(Self::Value);
        let parsed = match &kind.to_ascii_lowercase()[..] {
            b"null" if word.len() == kind.len() => Ok(Self::Null),
            b"i8" => value(numbers::integer(&text).map(|n: i8| Value::Bits8(n as u8))),
            b"u8" => value(numbers::integer(&text).map(Value::Bits8)),
            b"i16" => value(numbers::integer(&text).map(|n: i16| Value::Bits16(n as u16))),
            b"u16" => value(numbers::integer(&text).map(Value::Bits16)),
            b"f16" => value(numbers::rounded(&text, "f16", f16::from_f64).map(|x| Value::Half(x.to_bits()))),
            b"bf16" => value(numbers::rounded(&text, "bf16", bf16::from_f64).map(|x| Value::Half(x.to_bits()))),
            b"i32" => value(numbers::integer(&text).map(|n: i32| Value::Bits32(n as u32))),
            b"u32" => value(numbers::integer(&text).map(Value::Bits32)),
            b"i64" => value(numbers::integer(&text).map(|n: i64| Value::Bits64(n as u64))),
            b"u64" => value(numbers::integer(&text).map(Value::Bits64)),
            b"f32" => value(numbers::float(&text).map(Value::F32)),
            b"f64" => value(numbers::float(&text).map(Value::F64)),
            b"bytes" => value(hex::decode(&*text).map(Value::Bytes).map_err(|error| format!("{error}"))),
            b"local" => numbers::bytes(&text).map(Self::Local),
            b"in" => parse_path(rest).map(Self::In),
            b"inout" => parse_path(rest).map(Self::InOut),
            b"out" => parse_out(rest),
            _ => Err("it must start with a type such as i32: or f32:, with bytes:, local:, in:, inout: or out:, or be null".to_owned()),
        };
        parsed.map_err(|reason| format!("bad argument {word:?}: {reason}"))
    }

    pub fn is_buffer(&self) -> bool {
        !matches!(self, Self::Value(_) | Self::Null | Self::Local(_))
    }

    /// The file that gets the buffer afterwards.
    pub fn output(&self) -> Option<&Path> {
        match self {
            Self::InOut(path) | Self::Out(path, _) => Some(path),
            _ => None,
        }
    }
}

/// What lies before and after the separator that `find` finds.
fn split(bytes: &[u8], find: impl Fn(&[u8]) -> Option<usize>) -> (&[u8], &[u8]) {
    find(bytes).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 1..]))
}

fn parse_path(bytes: &[u8]) -> Result<PathBuf, String> {
    if bytes.is_empty() {
        Err("it needs a path".to_owned())
    } else {
        Ok(OsStr::from_bytes(bytes).into())
    }
}

/// `PATH:BYTES` or `PATH:SHAPE:TYPE`. It is read from the end, since a path may hold colons.
fn parse_out(word: &[u8]) -> Result<Argument, String> {
    fn last_field(bytes: &[u8]) -> Result<(&[u8], String), String> {
        match split(bytes, |bytes| bytes.iter().rposition(|&byte| byte == b':')) {
            (_, []) => Err("it needs a size, as in out:PATH:BYTES or out:PATH:SHAPE:TYPE".into()),
            (rest, field) => Ok((rest, String::from_utf8_lossy(field).into())),
        }
    }
    let is_array = |path: &Path| npy::is_array_name(path).map_err(|error| error.to_string());
    let (rest, last) = last_field(word)?;
    if !last.trim().starts_with(char::is_alphabetic) {
        let path = parse_path(rest)?;
        if is_array(&path)? {
            return Err("a .npy file needs a shape and a type, as in out:PATH:3x4:f32".into());
        }
        return Ok(Argument::Out(path, NewContents { bytes: numbers::bytes(&last)?, array: None }));
    }
    let (path, shape) = last_field(rest)?;
    let (path, scalar) = (parse_path(path)?, last.parse::<Scalar>()?);
    let Sizes { sizes: shape, ambiguity } = numbers::sizes(&shape)?;
    ambiguity.map_or(Ok(()), Err)?;
    let bytes =
        npy::array_bytes(&shape, scalar.bytes).filter(|_| shape.len() <= npy::MOST_DIMENSIONS);
    let bytes = bytes.ok_or("the array is too large")?;
    let array = is_array(&path)?.then_some((shape, scalar));
    Ok(Argument::Out(path, NewContents { bytes, array }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(word: &str) -> Result<Argument, String> {
        Argument::parse(word.as_ref())
    }

    #[test]
    fn values_keep_their_exact_bits() {
        for (word, value) in [
            ("i8:-128", Value::Bits8(128)),
            ("U16:0xFFFF", Value::Bits16(u16::MAX)),
            ("f16:-1.5", Value::Half(0xbe00)),
            ("f16:65504", Value::Half(0x7bff)),
            ("bf16:-1.5", Value::Half(0xbfc0)),
            ("i32:-1", Value::Bits32(u32::MAX)),
            ("u32:0xFFFFFFFF", Value::Bits32(u32::MAX)),
            ("i64:-0x10", Value::Bits64(-16_i64 as u64)),
            ("u64:18446744073709551615", Value::Bits64(u64::MAX)),
            ("f32:1e-3", Value::F32(0.001)),
            ("f64:-inf", Value::F64(f64::NEG_INFINITY)),
            ("bytes:01fF", Value::Bytes(vec![1, 255])),
        ] {
            assert_eq!(parse(word), Ok(Argument::Value(value)));
        }
    }

    #[test]
    fn a_path_may_hold_colons() {
        assert_eq!(
            parse("out:a:b:16"),
            Ok(Argument::Out("a:b".into(), NewContents { bytes: 16, array: None }))
        );
        assert_eq!(parse("in:a:b"), Ok(Argument::In("a:b".into())));
    }

    #[test]
    fn each_mistake_is_named() {
        for (word, reason) in [
            ("i32:2147483648", "does not fit in i32"),
            ("u32:-1", "does not fit in u32"),
            ("u32:1.5", "not a whole number"),
            ("f32:1,5", "not a number"),
            ("f32:1e50", "does not fit in f32"),
            ("u8:256", "does not fit in u8"),
            ("f16:70000", "does not fit in f16"),
            ("f16:1e-9", "does not fit in f16"),
            ("null:0", "must start with"),
            ("bytes:123", "Odd number"),
            ("out:file", "needs a size"),
            ("out::4", "needs a path"),
            ("out:z.npy:12", "as in out:PATH:3x4:f32"),
            ("out:z.npy:3:f3", "not one of the types"),
            ("out:z.npy:65,536:f32", "ambiguous"),
            ("out:z.npz:3:f32", "archive"),
            ("out:z:1,024", "write one as 1024"),
            ("5", "must start with"),
        ] {
            let message = parse(word).unwrap_err();
            assert!(message.contains(reason) && message.contains(word), "{message}");
        }
    }
}
