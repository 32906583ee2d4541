//! What differs between chips, and the pure encoders and size rules that depend on it.

pub mod abort;
pub mod aql;
mod chips;
mod families;
pub mod image;
pub mod occupancy;
pub mod pci_ids;
pub mod pm4;
pub mod save_area;
pub mod scratch;
pub mod sdma;

pub use chips::Chip;
pub use families::{DOORBELLS, Family, QueueRules};

/// The counts that size a GPU's scratch and save areas. All span every XCC (Y3).
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub compute_units: u32,
    pub shader_engines: u32,
    pub xccs: u32,
    pub scratch_waves_per_cu: u32,
    pub lds_bytes: u32,
}

#[cfg(test)]
pub(crate) fn example(name: &str) -> (&'static Chip, Shape) {
    let (compute_units, shader_engines, xccs) = match name {
        "gfx803" => (8, 2, 1),
        "gfx906" => (60, 4, 1),
        "gfx942" => (304, 32, 8),
        "gfx1030" => (80, 4, 1),
        "gfx1201" => (64, 4, 1),
        _ => (96, 6, 1),
    };
    let shape =
        Shape { compute_units, shader_engines, xccs, scratch_waves_per_cu: 32, lds_bytes: 65536 };
    (Chip::named(name).unwrap(), shape)
}
