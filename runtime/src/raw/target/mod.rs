//! What differs between chips, and the pure encoders and size rules that depend on it.

pub mod aql;
mod chips;
pub mod pm4;
pub mod save_area;
pub mod scratch;
pub mod sdma;

pub use chips::{Chip, Family};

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
    let (compute_units, shader_engines) = match name {
        "gfx906" => (60, 4),
        "gfx1030" => (80, 4),
        _ => (96, 6),
    };
    let chip = chips::CHIPS.iter().find(|chip| chip.name == name).unwrap();
    let shape = Shape {
        compute_units,
        shader_engines,
        xccs: 1,
        scratch_waves_per_cu: 32,
        lds_bytes: 65536,
    };
    (chip, shape)
}
