//! The counts of a GPU's parts.

/// The counts that size a GPU's scratch and save areas. All span every XCC (Y3).
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub compute_units: u32,
    pub shader_engines: u32,
    pub xccs: u32,
    pub scratch_waves_per_cu: u32,
    pub lds_bytes: u32,
}

impl Counts {
    /// The most scratch that a queue can address (S3).
    pub fn most_scratch(self) -> u64 {
        u64::from(self.xccs) << 32
    }
}
