//! Why a description of a machine is refused.

use std::path::PathBuf;

use super::{MAX_GPUS, Machine, options};

/// Why a text or a folder does not describe a machine. Its message says what would.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct MachineError(#[from] Problem);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot emulate {0:?}: the targets are {names}", names = Machine::targets().collect::<Vec<_>>().join(", "))]
    UnknownTarget(String),
    #[error(
        "cannot emulate {0:?}: a colon adds a partition mode and no feature; gfx942 and gfx950 have the modes :spx, :dpx, :qpx and :cpx"
    )]
    BadPartitions(String),
    #[error("cannot emulate the machine in {folder:?}: {reason}")]
    BadCapture { folder: PathBuf, reason: String },
    #[error("cannot emulate {0} GPUs: the most is {MAX_GPUS}")]
    TooManyGpus(usize),
    #[error("unknown software GPU option {0:?}: the options are {list}", list = options::SYNOPSIS)]
    UnknownOption(String),
    #[error("bad software GPU option {option:?}: expected {expected}")]
    BadValue { option: String, expected: &'static str },
}
