//! Parses the words of a launch.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use hsa::Extent;

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Value(Value),
    Local(usize),
    In(PathBuf),
    InOut(PathBuf),
    Out(PathBuf, usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bits32(u32),
    Bits64(u64),
    F32(f32),
    F64(f64),
    Bytes(Vec<u8>),
}

impl Argument {
    pub fn parse(word: &OsStr) -> Result<Self, String> {
        let (kind, rest) =
            split(word.as_bytes(), |bytes| bytes.iter().position(|&byte| byte == b':'));
        let text = String::from_utf8_lossy(rest);
        let value = |value: Result<Value, String>| value.map(Self::Value);
        let parsed = match kind {
            b"i32" => value(parse_integer(&text).map(|n: i32| Value::Bits32(n as u32))),
            b"u32" => value(parse_integer(&text).map(Value::Bits32)),
            b"i64" => value(parse_integer(&text).map(|n: i64| Value::Bits64(n as u64))),
            b"u64" => value(parse_integer(&text).map(Value::Bits64)),
            b"f32" => value(parse_float(&text).map(Value::F32)),
            b"f64" => value(parse_float(&text).map(Value::F64)),
            b"bytes" => value(hex::decode(&*text).map(Value::Bytes).map_err(|error| format!("{error}"))),
            b"local" => parse_bytes(&text).map(Self::Local),
            b"in" => parse_path(rest).map(Self::In),
            b"inout" => parse_path(rest).map(Self::InOut),
            b"out" => match split(rest, |bytes| bytes.iter().rposition(|&byte| byte == b':')) {
                (_, []) => Err("it needs a size, as in out:PATH:BYTES".to_owned()),
                (path, size) => parse_path(path)
                    .and_then(|path| Ok(Self::Out(path, parse_bytes(&String::from_utf8_lossy(size))?))),
            },
            _ => Err("it must start with i32:, u32:, i64:, u64:, f32:, f64:, bytes:, local:, in:, inout: or out:".to_owned()),
        };
        parsed.map_err(|reason| format!("bad argument {word:?}: {reason}"))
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

fn parse_integer<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    let lowered = text.trim().to_ascii_lowercase();
    let number = match lowered.split_once("0x") {
        Some((sign @ ("" | "-"), digits)) => i128::from_str_radix(&format!("{sign}{digits}"), 16),
        _ => lowered.parse(),
    };
    let number = number.map_err(|_| format!("{text:?} is not a whole number"))?;
    T::try_from(number)
        .map_err(|_| format!("{number} does not fit in {}", std::any::type_name::<T>()))
}

fn parse_float<T: FromStr + Into<f64> + Copy>(text: &str) -> Result<T, String> {
    let number: T = text.trim().parse().map_err(|_| format!("{text:?} is not a number"))?;
    // Parsing rounds a number that is too large to infinity.
    if number.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
        return Err(format!("{text} does not fit in {}", std::any::type_name::<T>()));
    }
    Ok(number)
}

pub fn parse_bytes<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    parse_integer(text).map_err(|reason| format!("a size counts bytes: {reason}"))
}

pub fn parse_extent(text: &str) -> Result<Extent, String> {
    match text.split(',').map(parse_integer).collect::<Result<Vec<u32>, _>>()?[..] {
        [x] => Ok(x.into()),
        [x, y] => Ok([x, y].into()),
        [x, y, z] => Ok([x, y, z].into()),
        _ => Err("there are at most three dimensions".to_owned()),
    }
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
        assert_eq!(parse("out:a:b:16"), Ok(Argument::Out("a:b".into(), 16)));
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
            ("bytes:123", "Odd number"),
            ("out:file", "needs a size"),
            ("out::4", "needs a path"),
            ("5", "must start with"),
        ] {
            let message = parse(word).unwrap_err();
            assert!(message.contains(reason) && message.contains(word), "{message}");
        }
    }
}
