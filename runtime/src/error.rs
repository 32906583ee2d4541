//! The one error type.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The amdgpu compute driver is absent, too old or closed to this user.
    NoDriver,
    /// The driver has no GPU that this runtime can use.
    NoGpu,
    /// The driver or the operating system refused a call.
    System,
    /// Host or device memory ran out.
    OutOfMemory,
    /// A code object is damaged, or does not suit the GPU.
    CodeObject,
    /// There is no kernel, variable or GPU of that name or index.
    NotFound,
    /// The arguments do not match the kernel's parameters.
    Signature,
    /// A size, shape or object is wrong for the call.
    InvalidInput,
    /// The call would wait for work that a batch has not submitted yet.
    Unsubmitted,
    /// The object was inherited through `fork`.
    Forked,
    /// A kernel or copy touched memory that it may not. The GPU is lost to this process.
    MemoryFault,
    /// A kernel trapped or aborted. Its queue is lost.
    Trap,
    /// A kernel executed an illegal instruction. Its queue is lost.
    IllegalInstruction,
    /// The GPU refused a packet. Its queue is lost.
    InvalidPacket,
    /// A kernel asked the host for something that it cannot serve. Its queue is lost.
    HostCall,
    /// The GPU was reset, and is lost to this process.
    Reset,
    /// The program [ended](crate::Queue::abort) the queue.
    Aborted,
}

/// An error. Its message says what was attempted and why that failed. The wording may change, so
/// decide by [`kind`](Self::kind).
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let error = device.load(b"not a code object").unwrap_err();
/// assert_eq!(error.kind(), hsa::ErrorKind::CodeObject);
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(hsa_core::Error);

/// The core has its own list of kinds, so that none of its types is part of this crate's promise.
macro_rules! convert {
    ($kind:expr, $from:ty => $to:ty) => {
        convert!($kind, $from => $to: NoDriver NoGpu System OutOfMemory CodeObject NotFound Signature InvalidInput Unsubmitted Forked MemoryFault Trap IllegalInstruction InvalidPacket HostCall Reset Aborted)
    };
    ($kind:expr, $from:ty => $to:ty: $($name:ident)*) => {
        match $kind { $(<$from>::$name => <$to>::$name,)* }
    };
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        convert!(self.0.kind(), hsa_core::ErrorKind => ErrorKind)
    }

    /// The errno of the system call that failed, if one did.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.raw_os_error()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(hsa_core::Error::new(convert!(kind, ErrorKind => hsa_core::ErrorKind), message))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self(hsa_core::Error::invalid(message))
    }

    /// Puts what was attempted before the cause.
    pub(crate) fn context(self, attempt: impl fmt::Display) -> Self {
        Self(self.0.context(attempt))
    }

    /// Puts what the user can do after the cause.
    pub(crate) fn advice(self, advice: impl fmt::Display) -> Self {
        Self(self.0.advice(advice))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Readable, since it is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// The message holds the whole cause, so there is no source for a reporter to print again.
impl std::error::Error for Error {}

// It never changes. The compiler cannot tell, since its cause may be an `io::Error`.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

/// An error of one of the crates that this one is built from.
pub(crate) trait Cause: Into<hsa_core::Error> {}

impl Cause for hsa_core::Error {}
impl Cause for hsa_loader::Error {}

/// For this crate's own use: no program can name or implement `Cause`.
impl<C: Cause> From<C> for Error {
    fn from(cause: C) -> Self {
        Self(cause.into())
    }
}
