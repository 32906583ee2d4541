//! The kinds of image, and how large each may be.

/// `hsa_ext_image_geometry_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    Line,
    Plane,
    Volume,
    LineArray,
    PlaneArray,
    Buffer,
    Depth,
    DepthArray,
}

impl Geometry {
    /// In the header's order.
    pub const ALL: [Self; 8] = [
        Self::Line,
        Self::Plane,
        Self::Volume,
        Self::LineArray,
        Self::PlaneArray,
        Self::Buffer,
        Self::Depth,
        Self::DepthArray,
    ];

    /// The greatest width, height, depth and number of layers.
    pub fn limits(self) -> [u32; 4] {
        const SIDE: u32 = 16384;
        const SLICES: u32 = 8192;
        match self {
            Self::Line => [SIDE, 1, 1, 1],
            Self::Plane | Self::Depth => [SIDE, SIDE, 1, 1],
            Self::Volume => [SIDE, SIDE, SLICES, 1],
            Self::LineArray => [SIDE, 1, 1, SLICES],
            Self::PlaneArray | Self::DepthArray => [SIDE, SIDE, 1, SLICES],
            Self::Buffer => [u32::MAX, 1, 1, 1],
        }
    }

    pub(super) fn is_array(self) -> bool {
        self.limits()[3] > 1
    }

    pub(super) fn has_slices(self) -> bool {
        self.is_array() || self == Self::Volume
    }
}
