//! The shape of a dispatch.

/// A size in one, two or three dimensions: a `u32` or a `usize`, or an array of up to three. It also
/// takes `i32`, which is what a bare literal is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    pub(crate) sizes: [u32; 3],
    pub(crate) dimensions: u16,
    /// Whether a size was negative or too large, and so is `u32::MAX` here.
    overflows: bool,
}

impl Extent {
    #[inline]
    fn new<const N: usize>(given: [Option<u32>; N]) -> Self {
        const { assert!(1 <= N && N <= 3, "an extent has one to three dimensions") };
        let mut sizes = [1; 3];
        sizes[..N].copy_from_slice(&given.map(|size| size.unwrap_or(u32::MAX)));
        Self { sizes, dimensions: N as u16, overflows: given.contains(&None) }
    }
}

macro_rules! extents {
    ($($type:ty),*) => {$(
        impl From<$type> for Extent {
            #[inline]
            fn from(x: $type) -> Self {
                [x].into()
            }
        }

        impl<const N: usize> From<[$type; N]> for Extent {
            #[inline]
            fn from(given: [$type; N]) -> Self {
                Self::new(given.map(|size| u32::try_from(size).ok()))
            }
        }
    )*};
}

extents!(u32, usize, i32);

/// How to run a kernel: its grid, its work-groups and their memory.
///
/// It is checked against the kernel and the GPU at each dispatch. An empty grid runs nothing.
///
/// ```
/// # use hsa::{In, Launch, Out};
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// // Sixteen groups, of which the last has 40 work-items.
/// let line = Launch::new(1000, 64);
/// let tiles = Launch::groups([120, 68], [16, 16]).lds(4096);
///
/// // This kernel was compiled for groups of 64.
/// assert!(saxpy.occupancy(line).is_ok());
/// assert!(saxpy.occupancy(tiles).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Launch {
    pub(crate) grid: Extent,
    pub(crate) group: Extent,
    pub(crate) lds: u32,
    pub(crate) stack: Option<u32>,
    // These follow from the sizes. They are worked out here, where those are often constants.
    pub(crate) dimensions: u16,
    /// Whether a size is negative, or more than `grid` or `group` can hold.
    pub(crate) overflows: bool,
    pub(crate) is_empty: bool,
    /// The work-items in a group, or `u32::MAX` if there are none or any size overflows.
    pub(crate) group_items: u32,
    /// The longer of the grid's y and z.
    pub(crate) across: u32,
}

impl Launch {
    /// The call stack of a kernel that needs one, unless [`Self::stack`] sets another.
    pub const DEFAULT_STACK: u32 = 16 << 10;

    /// `grid` counts work-items, not groups. If `group` does not divide it, the last groups are partial.
    ///
    /// A kernel that was compiled for uniform groups and reads the launch's shape would miscount
    /// those, so its dispatch is refused. Most HIP kernels are such: use [`Self::groups`] for them.
    #[inline]
    pub fn new(grid: impl Into<Extent>, group: impl Into<Extent>) -> Self {
        let (grid, group): (Extent, Extent) = (grid.into(), group.into());
        let ([length, width, height], [x, y, z]) = (grid.sizes, group.sizes);
        let items = x.saturating_mul(y).saturating_mul(z);
        let overflows = grid.overflows || group.overflows;
        Self {
            grid,
            group,
            lds: 0,
            stack: None,
            overflows,
            is_empty: length == 0 || width == 0 || height == 0,
            dimensions: grid.dimensions.max(group.dimensions),
            group_items: if items == 0 || overflows { u32::MAX } else { items },
            across: width.max(height),
        }
    }

    /// `count` whole groups of `size` work-items, as HIP's `<<<count, size>>>`.
    ///
    /// To cover `n` elements, round the count up, and have the kernel skip what lies past `n`.
    ///
    /// ```
    /// # use hsa::Launch;
    /// assert_eq!(Launch::groups(1000_u32.div_ceil(64), 64), Launch::new(1024, 64));
    /// ```
    #[inline]
    pub fn groups(count: impl Into<Extent>, size: impl Into<Extent>) -> Self {
        let (count, size): (Extent, Extent) = (count.into(), size.into());
        let items = [0, 1, 2].map(|axis| count.sizes[axis].checked_mul(size.sizes[axis]));
        let (grid, dimensions) = (Extent::new(items), count.dimensions.max(size.dimensions));
        Self::new(Extent { dimensions, overflows: grid.overflows || count.overflows, ..grid }, size)
    }

    /// The number of its groups. None of their sizes is 0.
    pub(crate) fn group_count(&self) -> u64 {
        let along = |axis: usize| u64::from(self.grid.sizes[axis].div_ceil(self.group.sizes[axis]));
        (0..3).map(along).fold(1, u64::saturating_mul)
    }

    #[inline]
    pub(crate) fn has_partial_group(&self) -> bool {
        (0..3).any(|axis| match (self.grid.sizes[axis], self.group.sizes[axis]) {
            // Nearly every size is such, and three divisions would slow each dispatch.
            (grid, group) if group.is_power_of_two() => grid & (group - 1) != 0,
            (grid, group) => !grid.is_multiple_of(group),
        })
    }

    /// Gives each group more LDS, directly after the kernel's own. This is HIP's `extern __shared__`.
    #[inline]
    pub fn lds(self, bytes: u32) -> Self {
        Self { lds: bytes, ..self }
    }

    /// Sets each work-item's call stack, for recursion and indirect calls. A kernel that uses no
    /// scratch gets none.
    #[inline]
    pub fn stack(self, bytes: u32) -> Self {
        Self { stack: Some(bytes), ..self }
    }
}
