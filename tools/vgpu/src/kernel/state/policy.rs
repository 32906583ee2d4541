//! Which addresses a gfx8 GPU keeps out of its cache (V4).

use std::ops::Range;

use crate::range_map::overlap;

/// What `SET_MEMORY_POLICY` has said.
#[derive(Clone)]
pub(crate) struct Policy {
    pub aperture: Range<u64>,
    pub is_coherent_inside: bool,
    pub is_coherent_outside: bool,
}

impl Policy {
    pub fn is_coherent(&self, range: &Range<u64>) -> bool {
        let leaves = range.start < self.aperture.start || range.end > self.aperture.end;
        (self.is_coherent_inside || !overlap(&self.aperture, range))
            && (self.is_coherent_outside || !leaves)
    }
}
