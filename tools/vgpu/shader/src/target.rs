//! The chips that the interpreter knows.

/// A chip whose machine code the interpreter executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Vega 20: GCN 5, wave64 only.
    Gfx906,
    /// Navi 21: RDNA 2.
    Gfx1030,
    /// Navi 31: RDNA 3.
    Gfx1100,
}

impl Target {
    /// Every target.
    pub const ALL: &[Self] = &[Self::Gfx906, Self::Gfx1030, Self::Gfx1100];

    /// The target with this LLVM processor name, such as `gfx1100`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name() == name)
    }

    /// The LLVM processor name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx906 => "gfx906",
            Self::Gfx1030 => "gfx1030",
            Self::Gfx1100 => "gfx1100",
        }
    }
}
