//! A bug in a kernel, as the user gets it.

use std::fmt;
use std::ops::Range;

use hsa_vgpu_shader::Bug;

/// A bug that the option [`check`](crate::Machine::check) has found in a kernel.
///
/// It displays as a few lines, in which text from the code object is escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// What is wrong.
    pub message: String,
    /// The allocation concerned, if it is in global memory.
    pub allocation: Option<Range<u64>>,
    /// One instruction or two. The first is where to look for the mistake.
    pub sides: Vec<Side>,
}

/// It displays as a name such as `out-of-bounds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// An access outside an allocation, the LDS or the private segment.
    OutOfBounds,
    /// An access to a freed allocation.
    UseAfterFree,
    /// A value that nothing wrote reaches a result, an address or a branch.
    Uninitialized,
    /// Two accesses that nothing orders, of which one is a write.
    Race,
    /// A barrier that only some waves reach.
    Barrier,
    /// A register is used with no wait for the load that fills it.
    MissingWait,
    /// An instruction follows another without the `s_nop` or `s_wait_alu` that the chip needs.
    Hazard,
    /// An access far from any allocation. The runtime reports it too.
    Fault,
    /// A trap, such as a failed assertion. The runtime reports it too.
    Trap,
}

/// What one work-item did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Side {
    /// Such as "reads". Its wording may change.
    pub action: &'static str,
    /// The kernel's demangled name.
    pub kernel: String,
    /// The work-group's id.
    pub group: [u32; 3],
    /// The work-item's id within it.
    pub item: [u32; 3],
    /// The instruction's address.
    pub address: u64,
    /// Its text.
    pub instruction: String,
    /// Where it comes from, if the kernel was compiled with `-g`.
    pub source: Option<SourceLine>,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file, as the compiler named it.
    pub file: String,
    /// Counting from 1.
    pub line: u32,
}

impl FindingKind {
    pub(crate) fn of(bug: Bug) -> Self {
        match bug {
            Bug::OutOfBounds => Self::OutOfBounds,
            Bug::UseAfterFree => Self::UseAfterFree,
            Bug::Uninitialized => Self::Uninitialized,
            Bug::Race => Self::Race,
            Bug::SkippedBarrier | Bug::DifferentBarriers => Self::Barrier,
            Bug::MissingWait => Self::MissingWait,
            Bug::Hazard => Self::Hazard,
            Bug::Fault => Self::Fault,
            Bug::Trap => Self::Trap,
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "out-of-bounds",
            Self::UseAfterFree => "use-after-free",
            Self::Uninitialized => "uninitialized",
            Self::Race => "race",
            Self::Barrier => "barrier",
            Self::MissingWait => "missing-wait",
            Self::Hazard => "hazard",
            Self::Fault => "fault",
            Self::Trap => "trap",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)?;
        for Side { action, kernel, group, item, address, instruction, source } in &self.sides {
            f.write_str("\n  ")?;
            if let Some(SourceLine { file, line }) = source {
                write!(f, "{}:{line}: ", file.escape_debug())?;
            }
            write!(f, "work-item {item:?} of group {group:?} {action}")?;
            write!(f, "\n    in {}, at {address:#x}: {instruction}", kernel.escape_debug())?;
        }
        if let Some(Range { start, end }) = self.allocation {
            write!(f, "\n  the allocation has {} bytes at {start:#x}", end - start)?;
        }
        Ok(())
    }
}
