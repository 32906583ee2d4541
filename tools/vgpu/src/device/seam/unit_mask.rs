//! Which compute units a queue's work-groups may run on (Q14).

use hsa_vgpu_shader::ComputeUnit;

/// The `COMPUTE_STATIC_THREAD_MGMT` registers in a queue's descriptor, by XCC and shader engine.
/// Each has 16 bits for the units of the engine's first array, and 16 for its second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnitMask(pub [[u32; 8]; 8]);

impl UnitMask {
    pub fn allows(&self, unit: ComputeUnit) -> bool {
        let (xcc, engine, bit) = Self::position(unit);
        self.0[xcc][engine] & bit != 0
    }

    /// Only a made-up topology has more units than the registers have bits. They share bits then.
    fn position(ComputeUnit { xcc, engine, array, number }: ComputeUnit) -> (usize, usize, u32) {
        (xcc as usize % 8, engine as usize % 8, 1 << (array % 2 * 16 + number % 16))
    }
}

impl FromIterator<ComputeUnit> for UnitMask {
    fn from_iter<I: IntoIterator<Item = ComputeUnit>>(units: I) -> Self {
        let mut mask = Self::default();
        for (xcc, engine, bit) in units.into_iter().map(Self::position) {
            mask.0[xcc][engine] |= bit;
        }
        mask
    }
}
