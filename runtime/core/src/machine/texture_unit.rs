//! What differs between generations of the texture unit (L7, L8).

/// Chips that share the layout of image and sampler descriptors, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    Gfx8,
    Gfx9,
    Gfx10_1,
    Gfx10_3,
    Gfx11,
    Gfx12,
}

/// The rows and slices that a linear image may have. Each count is of bytes, unless it says not.
#[derive(Clone, Copy, Debug)]
pub struct PitchRules {
    /// A row is a multiple of this, and of `row_elements` elements.
    pub row: u64,
    pub row_elements: u64,
    /// A slice takes as much room as if its rows were multiples of this.
    pub row_in_slice: u64,
    /// A slice is a multiple of 256 bytes, and of this many elements.
    pub slice_elements: u64,
    /// The longest pitch, in elements, that the descriptor of a 1D or 2D image can state. Where it
    /// states none, the GPU takes the shortest row that these rules allow.
    pub longest_flat: Option<u64>,
    /// The same for 3D images and arrays.
    pub longest_layered: Option<u64>,
}

impl Generation {
    pub(crate) fn pitch_rules(self) -> PitchRules {
        let unstated = PitchRules {
            row: 256,
            row_elements: 1,
            row_in_slice: 1,
            slice_elements: 1,
            longest_flat: None,
            longest_layered: None,
        };
        let stated = |bits: u32| PitchRules {
            longest_flat: Some(1 << bits),
            longest_layered: Some(1 << bits),
            ..unstated
        };
        match self {
            Self::Gfx8 => PitchRules { row: 64, row_elements: 8, slice_elements: 64, ..stated(14) },
            Self::Gfx9 => stated(16),
            Self::Gfx10_1 => unstated,
            Self::Gfx10_3 | Self::Gfx11 => PitchRules { longest_layered: None, ..stated(14) },
            Self::Gfx12 => {
                PitchRules { row: 128, row_in_slice: 256, longest_layered: None, ..stated(16) }
            }
        }
    }
}
