//! Target ids such as `gfx90a:sramecc+:xnack-`, and which code runs on which GPU (L1, L2).

mod processor;

use std::fmt;
use std::str::FromStr;

pub use processor::Processor;

use crate::error::Quoted;
use crate::{Error, Result};

/// What precedes a target id in the name of an HSA ISA.
const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";

/// The setting of xnack or sramecc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// The processor does not have the feature.
    Unsupported,
    /// The code works with either setting.
    Any,
    /// Turned off, written `-`.
    Off,
    /// Turned on, written `+`.
    On,
}

impl Feature {
    pub(crate) fn is_set(self) -> bool {
        matches!(self, Self::Off | Self::On)
    }

    fn on_processor(self, supported: bool) -> Self {
        match self {
            _ if !supported => Self::Unsupported,
            Self::Unsupported => Self::Any,
            setting => setting,
        }
    }
}

impl From<bool> for Feature {
    fn from(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }
}

/// Why code for one target does not run on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// The processor is neither the GPU's nor its generic family.
    #[error("the processors differ")]
    Processor,
    /// The generic code predates this member of the family.
    #[error("the generic code has version {found} and this GPU needs {needed} or later")]
    #[non_exhaustive]
    GenericVersion {
        /// The code object's generic version.
        found: u8,
        /// The lowest that the GPU runs.
        needed: u8,
    },
    /// The code needs the other xnack setting.
    #[error("the xnack settings differ")]
    Xnack,
    /// The code needs the other sramecc setting.
    #[error("the sramecc settings differ")]
    Sramecc,
}

/// A processor with its xnack and sramecc settings: what code was built for, or what a GPU is.
///
/// It parses from `gfx906:xnack-` or `amdgcn-amd-amdhsa--gfx906:xnack-`, and displays as the first.
///
/// ```
/// use hsa_loader::{Mismatch, TargetId};
///
/// let gpu: TargetId = "gfx906:sramecc+:xnack-".parse()?;
/// assert_eq!("gfx9-generic".parse::<TargetId>()?.runs_on(gpu), Ok(()));
/// assert_eq!("gfx906:xnack+".parse::<TargetId>()?.runs_on(gpu), Err(Mismatch::Xnack));
/// # Ok::<(), hsa_loader::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TargetId {
    processor: Processor,
    xnack: Feature,
    sramecc: Feature,
}

impl TargetId {
    /// The processor, with [`Feature::Any`] for each feature that it has.
    pub fn new(processor: Processor) -> Self {
        Self { processor, xnack: Feature::Unsupported, sramecc: Feature::Unsupported }
            .with_xnack(Feature::Any)
            .with_sramecc(Feature::Any)
    }

    /// Sets xnack, if the processor has it.
    #[must_use]
    pub fn with_xnack(self, setting: impl Into<Feature>) -> Self {
        Self { xnack: setting.into().on_processor(self.processor.supports_xnack()), ..self }
    }

    /// Sets sramecc, if the processor has it.
    #[must_use]
    pub fn with_sramecc(self, setting: impl Into<Feature>) -> Self {
        Self { sramecc: setting.into().on_processor(self.processor.supports_sramecc()), ..self }
    }

    /// The processor.
    pub fn processor(self) -> Processor {
        self.processor
    }

    /// The xnack setting.
    pub fn xnack(self) -> Feature {
        self.xnack
    }

    /// The sramecc setting.
    pub fn sramecc(self) -> Feature {
        self.sramecc
    }

    /// The generic target of this one's family, with the settings that it can express.
    pub fn generic(self) -> Option<Self> {
        Some(Self::new(self.processor.generic()?).with_xnack(self.xnack).with_sramecc(self.sramecc))
    }

    /// The name of the HSA ISA, such as `amdgcn-amd-amdhsa--gfx906:xnack-`.
    pub fn isa_name(self) -> String {
        format!("{ISA_PREFIX}{self}")
    }

    /// Whether code for this target runs on `gpu`. A target id does not hold the version of generic
    /// code; [`CodeObject::check_compatible`](crate::CodeObject::check_compatible) checks that too.
    pub fn runs_on(self, gpu: Self) -> Result<(), Mismatch> {
        if self.processor != gpu.processor && Some(self.processor) != gpu.processor.generic() {
            Err(Mismatch::Processor)
        } else if self.xnack.is_set() && self.xnack != gpu.xnack {
            Err(Mismatch::Xnack)
        } else if self.sramecc.is_set() && self.sramecc != gpu.sramecc {
            Err(Mismatch::Sramecc)
        } else {
            Ok(())
        }
    }

    /// Decodes the ELF header's flags for a code object of this version.
    pub(crate) fn from_elf_flags(flags: u32, version: u8) -> Result<Self> {
        let processor = Processor::from_machine(flags as u8)?;
        let target = Self::new(processor);
        if version == 3 {
            return Ok(target.with_xnack(flags & 0x100 != 0).with_sramecc(flags & 0x200 != 0));
        }
        let setting = |shift: u32| {
            [Feature::Unsupported, Feature::Any, Feature::Off, Feature::On]
                [(flags >> shift & 3) as usize]
        };
        target.with_named("xnack", setting(8))?.with_named("sramecc", setting(10))
    }

    /// Sets a feature that must exist on the processor and not be set yet.
    fn with_named(self, name: &str, setting: Feature) -> Result<Self> {
        let (before, changed) = match name {
            "xnack" => (self.xnack, self.with_xnack(setting)),
            "sramecc" => (self.sramecc, self.with_sramecc(setting)),
            _ => (Feature::Unsupported, self),
        };
        if before.is_set() {
            Err(Error::InvalidTarget(format!("{name} is given twice")))
        } else if before == Feature::Unsupported && setting.is_set() {
            Err(Error::InvalidTarget(format!("{} has no feature {}", self.processor, Quoted(name))))
        } else {
            Ok(changed)
        }
    }
}

impl FromStr for TargetId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.strip_prefix(ISA_PREFIX).unwrap_or(text).split(':');
        let processor = parts.next().unwrap_or_default().parse()?;
        parts.try_fold(Self::new(processor), |target, part| {
            let name = part.strip_suffix(['+', '-']).ok_or_else(|| {
                Error::InvalidTarget(format!("the feature {} must end in + or -", Quoted(part)))
            })?;
            target.with_named(name, part.ends_with('+').into())
        })
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.processor.name().to_owned();
        for (name, setting) in [(":sramecc", self.sramecc), (":xnack", self.xnack)] {
            if setting.is_set() {
                text.extend([name, if setting == Feature::On { "+" } else { "-" }]);
            }
        }
        f.pad(&text)
    }
}
