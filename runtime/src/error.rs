//! The one error type.

use std::fmt;
use std::io;
use std::sync::Arc;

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
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    errno: Option<i32>,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The errno of the system call that failed, if one did.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.errno
    }

    /// Whether descriptors or memory ran out. That passes, so it says nothing about a file or a GPU.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self.0.errno, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
    }

    /// Whether a file is hidden, as a container hides a GPU on purpose (Y1).
    #[doc(hidden)]
    pub fn is_hiding(&self) -> bool {
        matches!(self.0.errno, Some(libc::ENOENT | libc::EPERM))
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), errno: None }))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    #[cold]
    pub(crate) fn system(call: impl fmt::Display, cause: &io::Error) -> Self {
        let errno = cause.raw_os_error();
        let kind =
            if errno == Some(libc::ENOMEM) { ErrorKind::OutOfMemory } else { ErrorKind::System };
        Self(Arc::new(Details { kind, message: format!("{call}: {cause}"), errno }))
    }

    /// Puts what was attempted before the cause.
    pub(crate) fn context(mut self, attempt: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{attempt}: {}", details.message);
        self
    }

    /// Puts what the user can do after the cause.
    pub(crate) fn advice(mut self, advice: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{}; {advice}", details.message);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Readable, since it is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<hsa_loader::Error> for Error {
    fn from(cause: hsa_loader::Error) -> Self {
        Self::new(ErrorKind::CodeObject, cause.to_string())
    }
}
