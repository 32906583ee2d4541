//! Why a GPU or a queue stopped.

use kfd_sys::kfd::{HwException, MemoryException, exception, memory_error, reset_cause};

use crate::error::{Error, ErrorKind};

/// What the driver or the GPU reported.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// It stops every queue on the GPU (E8).
    MemoryFault(MemoryException),
    /// It stops every queue on the GPU (E9). A bad command is reported in the same way (E10).
    Reset(HwException),
    /// One of [`exception`]'s codes, or another that the kernel raised. It stops one queue (X2).
    Exception(u32),
    /// A dispatch could not be given its scratch (S9), or the driver could not put the queue back
    /// on the GPU (A6). It stops one queue.
    NoScratch,
    /// The host cannot finish work that it had accepted for the GPU. No queue is stopped.
    Abandoned,
}

/// A cause, with the error that waits return for it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub error: Error,
}

/// The bits of `queue_inactive_signal` that stand for each exception, on older kernels (X1).
const INACTIVE_BITS: [(i64, u32); 10] = [
    (2, exception::PACKET_DISPATCH_DIM_INVALID),
    (4, exception::PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID),
    (8, exception::PACKET_DISPATCH_CODE_INVALID),
    (32, exception::PACKET_UNSUPPORTED),
    (64, exception::PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID),
    (128, exception::PACKET_DISPATCH_REGISTER_INVALID),
    (256, exception::PACKET_VENDOR_UNSUPPORTED),
    (1 << 29, exception::WAVE_APERTURE_VIOLATION),
    (1 << 30, exception::WAVE_ILLEGAL_INSTRUCTION),
    (1 << 31, exception::WAVE_TRAP),
];

impl Failure {
    /// Adds lines to the message.
    pub(crate) fn with_details(self, lines: &str) -> Self {
        let error = Error::new(self.error.kind(), format!("{}{lines}", self.error));
        tracing::error!("{error}");
        Self { error, ..self }
    }

    pub(crate) fn memory_fault(gpu: &str, fault: MemoryException) -> Self {
        let access = match fault {
            MemoryException { error_type: memory_error::GPU_HANG, .. } => "it hung",
            MemoryException { error_type: 1.., .. } => "an uncorrectable ECC error",
            MemoryException { not_present: 1.., .. } => "an access to unmapped memory",
            MemoryException { no_execute: 1.., .. } => "a jump to memory that is not code",
            MemoryException { read_only: 1.., .. } => "a write that is not allowed",
            _ => "an access that is not allowed",
        };
        let message = format!("memory fault on {gpu}: {access}, at {:#x}", fault.va);
        Self {
            cause: Cause::MemoryFault(fault),
            error: Error::new(ErrorKind::MemoryFault, message),
        }
    }

    /// `cause` is the driver's own account, if it has one.
    pub(crate) fn reset(gpu: &str, reset: HwException, cause: Option<String>) -> Self {
        let why = if reset.reset_cause == reset_cause::ECC { "an ECC error" } else { "a hang" };
        let lost = "this process's work on it is lost";
        let message = match cause {
            Some(cause) => format!("{gpu} was reset, and {lost}: {cause}"),
            None => format!("{gpu} was reset after {why}, and {lost}"),
        };
        Self { cause: Cause::Reset(reset), error: Error::new(ErrorKind::Reset, message) }
    }

    pub(crate) fn bad_opcode(gpu: &str) -> Self {
        let message = format!("{gpu} stopped at a command that it does not know, in some queue");
        let cause = Cause::Reset(HwException::default());
        Self { cause, error: Error::new(ErrorKind::InvalidPacket, message) }
    }

    pub(crate) fn exception(gpu: &str, code: u32) -> Self {
        use ErrorKind::{IllegalInstruction, InvalidPacket, MemoryFault, Trap};
        use exception::*;
        let (kind, what) = match code {
            WAVE_ABORT => (Trap, "a kernel aborted (a trap, a failed assertion or abort())"),
            WAVE_TRAP => (Trap, "a kernel executed a trap"),
            WAVE_MATH_ERROR => (Trap, "a kernel trapped on an arithmetic exception"),
            WAVE_ILLEGAL_INSTRUCTION => {
                (IllegalInstruction, "a kernel executed an illegal instruction")
            }
            WAVE_MEMORY_VIOLATION => (MemoryFault, "a kernel caused a memory fault"),
            WAVE_APERTURE_VIOLATION => (
                MemoryFault,
                "a kernel caused a memory fault with an address outside every aperture",
            ),
            PACKET_DISPATCH_DIM_INVALID => (InvalidPacket, "a dispatch has invalid dimensions"),
            PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID => {
                (InvalidPacket, "a dispatch asks for too much LDS")
            }
            PACKET_DISPATCH_CODE_INVALID => (InvalidPacket, "a dispatch names no valid kernel"),
            PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID => {
                (InvalidPacket, "a dispatch's work-group is too large")
            }
            PACKET_DISPATCH_REGISTER_INVALID => {
                (InvalidPacket, "a dispatch needs too many registers")
            }
            PACKET_UNSUPPORTED | PACKET_VENDOR_UNSUPPORTED => {
                (InvalidPacket, "a packet has an unknown format")
            }
            _ => (InvalidPacket, "the GPU reported an unknown error"),
        };
        let message = format!("a queue on {gpu} stopped: {what} (exception {code})");
        Self { cause: Cause::Exception(code), error: Error::new(kind, message) }
    }

    /// The exception that a value of `queue_inactive_signal` stands for.
    pub(crate) fn inactive_signal(gpu: &str, value: i64) -> Self {
        let known = INACTIVE_BITS.iter().find(|(bit, _)| value & bit != 0);
        Self::exception(gpu, known.map_or(0, |&(_, code)| code))
    }

    pub fn abandoned(work: &str, error: Error) -> Self {
        let error = error.context(format_args!("{work} was accepted, and cannot be finished"));
        Self { cause: Cause::Abandoned, error }
    }

    pub(crate) fn left_suspended(gpu: &str) -> Self {
        let why = "the driver took it off the GPU to change its profiling, and cannot put it back";
        Self::no_scratch(gpu, Error::new(ErrorKind::OutOfMemory, why))
    }

    pub(crate) fn no_scratch(gpu: &str, error: Error) -> Self {
        Self {
            cause: Cause::NoScratch,
            error: error.context(format_args!("a queue on {gpu} stopped")),
        }
    }
}
