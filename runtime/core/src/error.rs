//! The core's error.

use std::sync::Arc;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. `hsa::ErrorKind` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    NoDriver,
    NoGpu,
    System,
    OutOfMemory,
    CodeObject,
    NotFound,
    Signature,
    InvalidInput,
    Unsubmitted,
    Forked,
    MemoryFault,
    Trap,
    IllegalInstruction,
    InvalidPacket,
    HostCall,
    Reset,
    Aborted,
}

/// Its message says what was attempted, why that failed, and what the user can do.
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Arc<Details>);

#[derive(Debug, thiserror::Error)]
enum Details {
    #[error("{message}")]
    Refusal { kind: ErrorKind, message: String },
    #[error("{call}: {source}")]
    System { call: String, source: io::Error },
    #[error("{message}")]
    Code { message: String, source: hsa_loader::Error },
    /// Another error, with words around it or of another kind.
    #[error("{before}{source}{after}")]
    Explained { kind: ErrorKind, before: String, source: Error, after: String },
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details::Refusal { kind, message: message.into() }))
    }

    #[cold]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    #[cold]
    pub(crate) fn system(call: impl fmt::Display, cause: impl Into<io::Error>) -> Self {
        Self(Arc::new(Details::System { call: call.to_string(), source: cause.into() }))
    }

    pub(crate) fn of_loader(message: String, source: hsa_loader::Error) -> Self {
        Self(Arc::new(Details::Code { message, source }))
    }

    pub fn kind(&self) -> ErrorKind {
        match *self.0 {
            Details::Refusal { kind, .. } | Details::Explained { kind, .. } => kind,
            Details::System { .. } if self.raw_os_error() == Some(libc::ENOMEM) => {
                ErrorKind::OutOfMemory
            }
            Details::System { .. } => ErrorKind::System,
            Details::Code { .. } => ErrorKind::CodeObject,
        }
    }

    /// The errno of the system call that failed, if one did.
    pub fn raw_os_error(&self) -> Option<i32> {
        match &*self.0 {
            Details::System { source, .. } => source.raw_os_error(),
            Details::Explained { source, .. } => source.raw_os_error(),
            _ => None,
        }
    }

    /// What the loader said, if it refused a code object.
    pub fn loader_error(&self) -> Option<&hsa_loader::Error> {
        match &*self.0 {
            Details::Code { source, .. } => Some(source),
            Details::Explained { source, .. } => source.loader_error(),
            _ => None,
        }
    }

    /// Whether descriptors or memory ran out. That passes, so it says nothing about a file or a GPU.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
    }

    /// Whether a file is hidden, as a container hides a GPU on purpose (Y1).
    pub fn is_hiding(&self) -> bool {
        matches!(self.raw_os_error(), Some(libc::ENOENT | libc::EPERM))
    }

    /// Puts what was attempted before the cause.
    pub fn context(self, attempt: impl fmt::Display) -> Self {
        self.explained(None, format!("{attempt}: "), String::new())
    }

    /// Puts what the user can do after the cause.
    pub fn advice(self, advice: impl fmt::Display) -> Self {
        self.explained(None, String::new(), format!("; {advice}"))
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        self.explained(Some(kind), String::new(), String::new())
    }

    #[cold]
    fn explained(self, kind: Option<ErrorKind>, before: String, after: String) -> Self {
        let kind = kind.unwrap_or_else(|| self.kind());
        Self(Arc::new(Details::Explained { kind, before, source: self, after }))
    }
}

/// Readable, since it is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl From<hsa_loader::Error> for Error {
    #[cold]
    fn from(cause: hsa_loader::Error) -> Self {
        Self::of_loader(cause.to_string(), cause)
    }
}
