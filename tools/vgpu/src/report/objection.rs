//! An objection, as the user gets it.

use std::fmt;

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
