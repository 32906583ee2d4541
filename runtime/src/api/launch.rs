//! The shape of a dispatch.

/// A size in one, two or three dimensions: a `u32`, or an array of up to three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub(super) sizes: [u32; 3],
    pub(super) dimensions: u16,
}

impl From<u32> for Extent {
    #[inline]
    fn from(x: u32) -> Self {
        [x].into()
    }
}

impl<const N: usize> From<[u32; N]> for Extent {
    #[inline]
    fn from(given: [u32; N]) -> Self {
        const { assert!(1 <= N && N <= 3, "an extent has one to three dimensions") };
        let mut sizes = [1; 3];
        sizes[..N].copy_from_slice(&given);
        Self { sizes, dimensions: N as u16 }
    }
}

/// How to run a kernel: its grid, its work-groups and their memory.
///
/// ```
/// let line = hsa::Launch::new(1000, 64);
/// let tiles = hsa::Launch::new([1920, 1080], [16, 16]).lds(4096);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub(super) grid: Extent,
    pub(super) group: Extent,
    pub(super) lds: u32,
    pub(super) stack: Option<u32>,
}

impl Launch {
    /// The call stack of a kernel that needs one, unless [`Self::stack`] sets another.
    pub const DEFAULT_STACK: u32 = 16 << 10;

    /// `grid` counts work-items, not groups. If `group` does not divide it, the last groups are partial.
    #[inline]
    pub fn new(grid: impl Into<Extent>, group: impl Into<Extent>) -> Self {
        Self { grid: grid.into(), group: group.into(), lds: 0, stack: None }
    }

    /// Gives each group more LDS, directly after the kernel's own. This is HIP's `extern __shared__`.
    #[must_use]
    #[inline]
    pub fn lds(self, bytes: u32) -> Self {
        Self { lds: bytes, ..self }
    }

    /// Sets each work-item's call stack, for recursion and indirect calls. A kernel that uses no
    /// scratch gets none.
    #[must_use]
    #[inline]
    pub fn stack(self, bytes: u32) -> Self {
        Self { stack: Some(bytes), ..self }
    }

    #[inline]
    pub(super) fn dimensions(&self) -> u16 {
        self.grid.dimensions.max(self.group.dimensions)
    }
}
