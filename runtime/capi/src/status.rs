//! `hsa_status_t`, and why a call was refused.

use std::ffi::CStr;
use std::fmt;

use hsa_core::ErrorKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

macro_rules! statuses {
    ($($prefix:literal { $($value:literal $name:ident $meaning:literal)* })*) => {
        impl Status {
            $($(pub const $name: Self = Self($value);)*)*

            /// The header's name and what it means, as `hsa_status_string` gives them.
            pub fn text(self) -> Option<&'static CStr> {
                let text = match self {
                    Self::ERROR => "HSA_STATUS_ERROR: The call failed.\0",
                    $($(Self::$name => concat!($prefix, stringify!($name), ": ", $meaning, "\0"),)*)*
                    _ => return None,
                };
                CStr::from_bytes_with_nul(text.as_bytes()).ok()
            }
        }
    };
}

statuses! {
    "HSA_STATUS_" {
        0 SUCCESS "The call succeeded."
        1 INFO_BREAK "A callback ended the iteration early."
        44 CU_MASK_REDUCED "The mask was applied without the compute units that HSA_CU_MASK excludes."
    }
    "HSA_STATUS_ERROR_" {
        0x1001 INVALID_ARGUMENT "An argument breaks a precondition of the call."
        0x1002 INVALID_QUEUE_CREATION "The agent has no queues of that kind."
        0x1003 INVALID_ALLOCATION "The allocation is not possible, or does not exist."
        0x1004 INVALID_AGENT "The handle is not that of a suitable agent."
        0x1005 INVALID_REGION "The handle is not that of a suitable region."
        0x1006 INVALID_SIGNAL "The handle is not that of a signal."
        0x1007 INVALID_QUEUE "The pointer is not that of a suitable queue."
        0x1008 OUT_OF_RESOURCES "Memory or another resource ran out, or there is no usable GPU."
        0x1009 INVALID_PACKET_FORMAT "A packet is malformed."
        0x100A RESOURCE_FREE "A resource could not be released."
        0x100B NOT_INITIALIZED "hsa_init has not been called in this process."
        0x100C REFCOUNT_OVERFLOW "hsa_init has been called too many times."
        0x100D INCOMPATIBLE_ARGUMENTS "The arguments do not suit each other."
        0x100E INVALID_INDEX "The index is out of range."
        0x100F INVALID_ISA "The handle is not that of an instruction set, or the code does not fit it."
        0x1010 INVALID_CODE_OBJECT "The code object is damaged, or is none."
        0x1011 INVALID_EXECUTABLE "The handle is not that of an executable."
        0x1012 FROZEN_EXECUTABLE "The executable is frozen, and cannot be changed."
        0x1013 INVALID_SYMBOL_NAME "No symbol has that name."
        0x1014 VARIABLE_ALREADY_DEFINED "The variable has a definition already."
        0x1015 VARIABLE_UNDEFINED "A variable has no definition."
        0x1016 EXCEPTION "A kernel trapped or aborted."
        0x1017 INVALID_ISA_NAME "No instruction set has that name."
        0x1018 INVALID_CODE_SYMBOL "The handle is not that of a code object's symbol."
        0x1019 INVALID_EXECUTABLE_SYMBOL "The handle is not that of an executable's symbol."
        0x1020 INVALID_FILE "The file descriptor cannot be read."
        0x1021 INVALID_CODE_OBJECT_READER "The handle is not that of a code object reader."
        0x1022 INVALID_CACHE "The handle is not that of a cache."
        0x1023 INVALID_WAVEFRONT "The handle is not that of a wavefront."
        0x1024 INVALID_SIGNAL_GROUP "The handle is not that of a signal group."
        0x1025 INVALID_RUNTIME_STATE "The runtime is in no state for the call."
        0x1026 FATAL "The GPU failed, and the process may have to end."
        40 INVALID_MEMORY_POOL "The handle is not that of a suitable memory pool."
        41 MEMORY_APERTURE_VIOLATION "A kernel used an address outside every aperture."
        42 ILLEGAL_INSTRUCTION "A kernel executed an illegal instruction."
        43 MEMORY_FAULT "The GPU touched memory that it may not."
        45 OUT_OF_REGISTERS "A kernel needs more registers than the GPU has."
        46 RESOURCE_BUSY "The resource is in use."
        47 NOT_SUPPORTED "The GPU or its driver cannot do that."
        48 XNACK_DISABLED "The call needs GPUs that retry faulting accesses; see HSA_XNACK."
        49 INVALID_DISPATCH_PARAMETERS "A dispatch is beyond the GPU's limits."
        50 RESOURCE_NOT_READY "The resource exists, and cannot be used yet."
    }
    "HSA_EXT_STATUS_ERROR_" {
        0x2000 INVALID_PROGRAM "The handle is not that of an HSAIL program."
        0x2001 INVALID_MODULE "The HSAIL module is damaged."
        0x2002 INCOMPATIBLE_MODULE "The HSAIL module does not suit the program."
        0x2003 MODULE_ALREADY_INCLUDED "The program has that HSAIL module already."
        0x2004 SYMBOL_MISMATCH "HSAIL modules disagree about a symbol."
        0x2005 FINALIZATION_FAILED "The HSAIL program could not be finalized."
        0x2006 DIRECTIVE_MISMATCH "The control directives disagree."
        0x3000 IMAGE_FORMAT_UNSUPPORTED "The agent has no images of that format."
        0x3001 IMAGE_SIZE_UNSUPPORTED "The agent has no images of that size."
        0x3002 IMAGE_PITCH_UNSUPPORTED "The agent has no images with that pitch."
        0x3003 SAMPLER_DESCRIPTOR_UNSUPPORTED "The agent has no such sampler."
    }
}

impl Status {
    fn of_loader(error: &hsa_loader::Error) -> Self {
        use hsa_loader::Error::{Incompatible, InvalidTarget, NoBundleEntry, UndefinedSymbol};
        match error {
            Incompatible { .. } | NoBundleEntry { .. } => Self::INCOMPATIBLE_ARGUMENTS,
            InvalidTarget(_) => Self::INVALID_ISA_NAME,
            UndefinedSymbol(_) => Self::VARIABLE_UNDEFINED,
            _ => Self::INVALID_CODE_OBJECT,
        }
    }

    pub const ERROR: Self = Self(0x1000);

    /// A refusal whose reason is printed, since the status alone would leave the user guessing.
    #[cold]
    pub fn because(self, reason: impl fmt::Display) -> Refusal {
        Refusal { status: self, reason: Some(reason.to_string().into()), routine: false }
    }

    /// Refuses with this status unless the condition holds.
    #[inline]
    pub fn unless(self, condition: bool) -> Outcome {
        if condition { Ok(()) } else { Err(self.into()) }
    }

    /// Passes on what a client's callback returned.
    pub fn outcome(self) -> Outcome {
        self.unless(self == Self::SUCCESS)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text() {
            Some(text) => f.write_str(&text.to_string_lossy()),
            None => write!(f, "status {:#x}", self.0),
        }
    }
}

pub type Outcome<T = ()> = Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub status: Status,
    pub reason: Option<Box<str>>,
    /// Whether programs provoke it on purpose, as allocators do when they fill the memory.
    pub routine: bool,
}

impl Refusal {
    /// Has its reason logged, and not printed.
    pub fn routine(self) -> Self {
        Self { routine: true, ..self }
    }
}

impl From<Status> for Refusal {
    #[inline]
    fn from(status: Status) -> Self {
        Self { status, reason: None, routine: true }
    }
}

impl From<hsa_core::Error> for Refusal {
    fn from(error: hsa_core::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NoDriver | ErrorKind::NoGpu | ErrorKind::OutOfMemory | ErrorKind::System => {
                Status::OUT_OF_RESOURCES
            }
            ErrorKind::CodeObject => {
                error.loader_error().map_or(Status::INVALID_CODE_OBJECT, Status::of_loader)
            }
            ErrorKind::InvalidInput => Status::INVALID_ARGUMENT,
            ErrorKind::Forked => Status::NOT_INITIALIZED,
            _ => Status::ERROR,
        };
        Self { routine: error.kind() == ErrorKind::OutOfMemory, ..status.because(error) }
    }
}

impl From<hsa_loader::Error> for Refusal {
    fn from(error: hsa_loader::Error) -> Self {
        hsa_core::Error::from(error).into()
    }
}
