//! Compares what a caller passes with what a kernel's metadata declares.

use std::borrow::Cow;
use std::fmt;

use hsa_core::report::shortened;
use hsa_loader::{Access, Argument, KernelMetadata, ValueKind};

use crate::{Error, ErrorKind, Result};

/// The two kinds of number that are easily mistaken for each other, being the same size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Integer,
    Float,
}

/// What a caller passes for one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Value(usize, Option<Number>),
    Buffer { writable: bool },
    Local,
}

impl fmt::Display for Passing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(bytes, None) => write!(f, "{bytes}-byte value"),
            Self::Value(bytes, Some(Number::Integer)) => write!(f, "{bytes}-byte integer"),
            Self::Value(bytes, Some(Number::Float)) => write!(f, "{bytes}-byte float"),
            Self::Buffer { writable: true } => f.write_str("buffer"),
            Self::Buffer { writable: false } => f.write_str("read-only buffer"),
            Self::Local => f.write_str("LDS pointer"),
        }
    }
}

/// The least that a parameter needs, or `None` for a kind that cannot be passed.
fn needs(parameter: &Argument) -> Option<Passing> {
    // Only OpenCL C records type names.
    let number = match parameter.type_name.as_deref() {
        Some("float" | "double") => Some(Number::Float),
        Some("char" | "uchar" | "short" | "ushort" | "int" | "uint" | "long" | "ulong") => {
            Some(Number::Integer)
        }
        _ => None,
    };
    let writable = matches!(parameter.actual_access, Some(Access::WriteOnly | Access::ReadWrite));
    match parameter.kind {
        ValueKind::ByValue => Some(Passing::Value(parameter.size as usize, number)),
        ValueKind::GlobalBuffer => Some(Passing::Buffer { writable }),
        ValueKind::DynamicSharedPointer => Some(Passing::Local),
        _ => None,
    }
}

fn satisfies(given: Passing, needed: Passing) -> bool {
    match (given, needed) {
        (Passing::Value(bytes, number), Passing::Value(size, kind)) => {
            bytes == size && (number.is_none() || kind.is_none() || number == kind)
        }
        (Passing::Buffer { writable }, Passing::Buffer { writable: written }) => {
            writable || !written
        }
        (given, needed) => given == needed,
    }
}

fn describe(parameter: &Argument) -> String {
    match needs(parameter) {
        Some(Passing::Buffer { writable: true }) => "buffer that is written".to_owned(),
        Some(Passing::Buffer { .. }) if !parameter.is_read_only() => "buffer".to_owned(),
        Some(passing) => passing.to_string(),
        None => format!("{} (not supported)", parameter.kind),
    }
}

/// As `scale(x: buffer <float*>, 4-byte value)`, with whatever names the compiler kept.
/// Each passes through `show`.
pub(crate) fn signature(metadata: &KernelMetadata, show: fn(&str) -> Cow<'_, str>) -> String {
    let parameters: Vec<String> = (metadata.explicit_arguments())
        .map(|parameter| {
            let name =
                parameter.name.as_ref().map(|name| format!("{}: ", show(name).escape_debug()));
            let source = parameter
                .type_name
                .as_ref()
                .map(|name| format!(" <{}>", show(name).escape_debug()));
            format!(
                "{}{}{}",
                name.unwrap_or_default(),
                describe(parameter),
                source.unwrap_or_default()
            )
        })
        .collect();
    format!("{}({})", show(&metadata.name).escape_debug(), parameters.join(", "))
}

fn refusal(metadata: &KernelMetadata, reason: String) -> Error {
    let message = format!("{reason}; the kernel is {}", signature(metadata, shortened));
    Error::new(ErrorKind::Signature, message)
}

pub(crate) fn check(
    metadata: &KernelMetadata,
    given: impl ExactSizeIterator<Item = Passing>,
) -> Result<()> {
    let (expected, count) = (metadata.explicit_arguments().count(), given.len());
    if count != expected {
        let reason = format!("wrong number of arguments: {count} given, {expected} expected");
        return Err(refusal(metadata, reason));
    }
    let mut pairs = given.zip(metadata.explicit_arguments()).enumerate();
    pairs.try_for_each(|(index, (given, parameter))| compare(metadata, index, given, parameter))
}

/// `index` counts from 0.
pub(crate) fn check_one(metadata: &KernelMetadata, index: usize, given: Passing) -> Result<()> {
    match metadata.explicit_arguments().nth(index) {
        Some(parameter) => compare(metadata, index, given, parameter),
        None => Err(refusal(metadata, format!("no parameter has the index {index}"))),
    }
}

fn compare(
    metadata: &KernelMetadata,
    index: usize,
    given: Passing,
    parameter: &Argument,
) -> Result<()> {
    if needs(parameter).is_some_and(|needed| satisfies(given, needed)) {
        return Ok(());
    }
    let (position, expected) = (index + 1, describe(parameter));
    Err(refusal(
        metadata,
        format!("argument {position} is wrong: {given} given, {expected} expected"),
    ))
}
