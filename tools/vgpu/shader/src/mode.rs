//! A wave's mode register.

use crate::bits::{bit, field};
use crate::float::{Direction, Float, Format, Half, Rounding};
use crate::target::Design;

#[derive(Clone, Copy, Default)]
pub(crate) struct Mode(pub u32);

impl Mode {
    pub(crate) const GPR_INDEXING: u32 = 1 << 27;
    pub(crate) const SKIP_VECTOR: u32 = 1 << 28;
    /// Rounds to nearest and keeps denormals, as the host does.
    pub(crate) const PLAIN: u32 = Self::DENORMALS;
    /// From gfx1170 on a chip lacks these bits, and always clamps NaN and ignores signalling.
    const LEGACY: u32 = Self::CLAMPS_NAN | 1 << 9;
    const CLAMPS_NAN: u32 = 1 << 8;
    const HALF_SATURATES: u32 = 1 << 23;
    const ROUNDING: u32 = 0xf;
    const DENORMALS: u32 = 0xf0;

    /// The mode in which a kernel starts, from its descriptor's `COMPUTE_PGM_RSRC1`.
    pub(crate) fn initial(design: &Design, rsrc1: u32) -> Self {
        let legacy = field(rsrc1, 21, 1) << 8 | field(rsrc1, 23, 1) << 9;
        Self::new(design, field(rsrc1, 12, 8) | legacy | field(rsrc1, 26, 1) << 23)
    }

    /// The mode that this value of the register selects.
    pub(crate) fn new(design: &Design, register: u32) -> Self {
        let gcn_modes = Self::GPR_INDEXING | Self::SKIP_VECTOR;
        let bits = if design.family.is_gcn() { register } else { register & !gcn_modes };
        Self(if design.has_nan_modes { bits } else { bits & !Self::LEGACY | Self::CLAMPS_NAN })
    }

    pub(crate) fn register(self, design: &Design) -> u32 {
        if design.has_nan_modes { self.0 } else { self.0 & !Self::LEGACY }
    }

    /// Single precision has its own two bits in each field; half and double precision share the next two.
    fn position(format: Format) -> u32 {
        if format == f32::FORMAT { 0 } else { 2 }
    }

    /// The rounding and denormal bits that govern `format`.
    pub(crate) fn bits_for(format: Format) -> u32 {
        0x33 << Self::position(format)
    }

    #[inline]
    pub(crate) fn rounding<F: Float>(self) -> Rounding {
        const DIRECTIONS: [Direction; 4] =
            [Direction::NearestEven, Direction::Up, Direction::Down, Direction::Zero];
        Rounding {
            direction: DIRECTIONS[field(self.0, Self::position(F::FORMAT), 2) as usize],
            saturate: F::FORMAT == Half::FORMAT && self.saturates(),
        }
    }

    /// Whether a result too large for 16 or 8 bits becomes the largest finite one.
    #[inline]
    pub(crate) fn saturates(self) -> bool {
        self.0 & Self::HALF_SATURATES != 0
    }

    pub(crate) fn rounds_like_the_host(self) -> bool {
        self.0 & Self::ROUNDING == 0
    }

    pub(crate) fn keeps_all_denormals(self) -> bool {
        self.0 & Self::DENORMALS == Self::DENORMALS
    }

    pub(crate) fn keeps_denormal_inputs(self, format: Format) -> bool {
        bit(self.0, 4 + Self::position(format))
    }

    pub(crate) fn keeps_denormal_results(self, format: Format) -> bool {
        bit(self.0, 5 + Self::position(format))
    }

    /// Whether the clamp modifier turns NaN into zero.
    pub(crate) fn clamps_nan(self) -> bool {
        self.0 & Self::CLAMPS_NAN != 0
    }

    /// Whether minimum and maximum propagate signalling NaNs.
    #[inline]
    pub(crate) fn ieee(self) -> bool {
        bit(self.0, 9)
    }

    /// Replaces the `width` bits that start at bit `low`.
    pub(crate) fn set_field(&mut self, low: u32, width: u32, value: u32) {
        self.0 ^= field(self.0 >> low ^ value, 0, width) << low;
    }
}
