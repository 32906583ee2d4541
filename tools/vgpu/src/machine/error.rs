//! Why a description of a machine is refused.

use std::path::PathBuf;

use super::chips::CHIPS;

/// Why a text or a folder does not describe a machine. Its message says what would.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct MachineError(#[from] Problem);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot emulate {0:?}: the targets are {names}, and mi300a", names = CHIPS.iter().map(|chip| chip.name).collect::<Vec<_>>().join(", "))]
    UnknownTarget(String),
    #[error(
        "cannot emulate {0:?}: a colon adds a partition mode and no feature; gfx942 and gfx950 have the modes :spx, :dpx, :qpx and :cpx, and mi300a has :tpx for :qpx"
    )]
    BadPartitions(String),
    #[error("cannot emulate the machine in {folder:?}: {reason}")]
    BadCapture { folder: PathBuf, reason: String },
    #[error("cannot emulate {count} GPUs: the most is {most}")]
    TooManyGpus { count: usize, most: usize },
    #[error("the software GPU option \"fast\" runs no kernel, so there would be nothing to check")]
    CheckedWhileFast,
    #[error("unknown software GPU option {option:?}: the options are {known}")]
    UnknownOption { option: String, known: &'static str },
    #[error("bad software GPU option {option:?}: expected {expected}")]
    BadValue { option: String, expected: &'static str },
}
