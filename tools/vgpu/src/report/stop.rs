//! Reasons for a GPU to stop.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultCause {
    NotPresent,
    ReadOnly,
    NoExecute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub address: u64,
    pub cause: FaultCause,
}

/// Why an engine cannot go on.
#[derive(Debug)]
pub enum Stop {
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
        $crate::report::stop::Stop::Objection { rule: Some($rule), message: format!($($message)*) }
    };
}

/// Returns an objection unless the condition holds.
macro_rules! require {
    ($rule:expr, $condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::report::stop::objection!($rule, $($message)*));
        }
    };
}

pub(crate) use {objection, require};
