//! Why a file was refused. Text from a file is shown through [`Quoted`].

use std::fmt;

use crate::{Mismatch, TargetId};

/// The result of reading a code object or a bundle.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The check that a code object, bundle or target id failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is of another kind, such as LLVM bitcode, a host program or an unlinked object.
    #[error("not a loadable GPU code object: {0}")]
    WrongFormat(String),

    /// The file uses a version or feature of the format that this crate does not load.
    #[error("unsupported code object: {0}")]
    Unsupported(String),

    /// A header points past the end of the file.
    #[error("the file is truncated: {part} would end at byte {end}, but there are {size} bytes")]
    #[non_exhaustive]
    Truncated {
        /// What was being read.
        part: &'static str,
        /// Where it ends according to the headers.
        end: u64,
        /// The size of the file.
        size: u64,
    },

    /// The code object or bundle contradicts itself.
    #[error("the file is damaged: {0}")]
    Damaged(String),

    /// The metadata note cannot be decoded or contradicts itself.
    #[error("the code object's metadata is damaged: {0}")]
    Metadata(String),

    /// One of the [`limits`](crate::limits) is exceeded.
    #[error("{what} is {value}, over the limit of {limit}")]
    #[non_exhaustive]
    Limit {
        /// The quantity.
        what: &'static str,
        /// What the file asks for.
        value: u64,
        /// The most that is allowed.
        limit: u64,
    },

    /// A target id names no known processor, or a feature that its processor lacks.
    #[error("invalid target: {0}")]
    InvalidTarget(String),

    /// The code object was built for another GPU.
    #[error("the code object was built for {object} and the GPU is {gpu}: {mismatch}")]
    #[non_exhaustive]
    Incompatible {
        /// The code object's target.
        object: TargetId,
        /// The GPU's target.
        gpu: TargetId,
        /// What differs.
        mismatch: Mismatch,
    },

    /// No entry of a bundle runs on the GPU.
    #[error("the bundle has no code for {gpu}; its entries are {}", quoted_list(entries))]
    #[non_exhaustive]
    NoBundleEntry {
        /// The GPU's target.
        gpu: TargetId,
        /// The ids of the bundle's entries.
        entries: Vec<String>,
    },

    /// A relocation needs this symbol, and nothing defines it.
    #[error("the code object needs the symbol {}, which is not defined", Quoted(.0))]
    UndefinedSymbol(String),

    /// The metadata does not describe a kernel of this name.
    #[error("the code object has no metadata for a kernel named {}", Quoted(.0))]
    NoKernelMetadata(String),

    /// The buffer or address given for the image does not suit it.
    #[error("cannot place the code object's image: {0}")]
    Placement(String),
}

/// Text from a file, for a message: in quotes, with control characters escaped, and cut if long.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_BYTES: usize = 300;
        let Self(text) = self;
        match text.floor_char_boundary(SHOWN_BYTES) {
            end if end == text.len() => write!(f, "{text:?}"),
            end => write!(f, "{:?}... ({} bytes)", &text[..end], text.len()),
        }
    }
}

/// As many of the texts as suit a message. The ids of any real bundle do.
fn quoted_list(texts: &[String]) -> String {
    const ENOUGH_BYTES: usize = 2000;
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for text in texts {
        if bytes > ENOUGH_BYTES {
            return format!("[{}] and {} more", shown.join(", "), texts.len() - shown.len());
        }
        let quoted = Quoted(text).to_string();
        bytes += quoted.len();
        shown.push(quoted);
    }
    format!("[{}]", shown.join(", "))
}

/// Returns [`Error::Damaged`] with a formatted reason unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::Error::Damaged(format!($($reason)+)));
        }
    };
}
pub(crate) use ensure;

/// The range of `size` bytes at `offset` in `file`, or the error that says `part` is cut off.
pub(crate) fn file_range(
    file: &[u8],
    part: &'static str,
    offset: u64,
    size: u64,
) -> Result<std::ops::Range<usize>> {
    range_within(file.len() as u64, part, offset, size)
}

/// As [`file_range`], for a file of which only the length is known so far.
pub(crate) fn range_within(
    length: u64,
    part: &'static str,
    offset: u64,
    size: u64,
) -> Result<std::ops::Range<usize>> {
    let end = offset.saturating_add(size);
    if end > length {
        return Err(Error::Truncated { part, end, size: length });
    }
    Ok(offset as usize..end as usize)
}
