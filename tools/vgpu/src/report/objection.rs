//! Reasons for a GPU to stop.

use std::fmt;

use crate::memory::Fault;

/// Something that real hardware would get wrong in silence, or that is not emulated.
///
/// It displays as one line that starts with the rule's id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Objection {
    /// The id of the broken rule of the hardware contract, such as `Q5`, if there is one.
    pub rule: Option<&'static str>,
    /// The GPU that stopped, counting from 0.
    pub gpu: usize,
    /// What happened.
    pub message: String,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rule) = self.rule {
            write!(f, "{rule}: ")?;
        }
        write!(f, "{} (GPU {})", self.message, self.gpu)
    }
}

impl std::error::Error for Objection {}

/// Why an engine cannot go on.
#[derive(Debug)]
pub(crate) enum Stop {
    Fault(Fault),
    Objection {
        rule: Option<&'static str>,
        message: String,
    },
    /// Something else has stopped the GPU meanwhile.
    AlreadyStopped,
}

impl Stop {
    /// An objection that no rule of the contract covers.
    pub fn unruled(message: String) -> Self {
        Self::Objection { rule: None, message }
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// The [`Stop`] for a broken rule.
macro_rules! objection {
    ($rule:expr, $($message:tt)*) => {
        $crate::report::Stop::Objection { rule: Some($rule), message: format!($($message)*) }
    };
}

/// Returns an objection unless the condition holds.
macro_rules! require {
    ($rule:expr, $condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::report::objection!($rule, $($message)*));
        }
    };
}

pub(crate) use {objection, require};
