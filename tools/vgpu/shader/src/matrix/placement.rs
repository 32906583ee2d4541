//! How an index is spread over the lanes of a wave, and over the slots of each lane.
//!
//! In every layout of these chips, each bit of an index becomes one bit of the lane's number or of the slot's. A
//! pattern has a character for each bit of the index, lowest first. A digit is that bit of the lane's number, and
//! `s` is the next bit of the slot's. So `ss45` puts indices 0 to 3 in slots 0 to 3 of lane 0, and indices 4 to 7
//! in the same slots of lane 16.

/// The lanes of the widest wave. A place is a slot's number times this, plus a lane's.
pub(crate) const WAVE: usize = 64;

pub(crate) struct Placement {
    /// The place of each index.
    pub places: Box<[u16]>,
    /// How many slots of a lane it uses.
    pub slots: usize,
}

impl Placement {
    pub(super) fn new(pattern: &str) -> Self {
        let (mut places, mut slots) = (vec![0], 1);
        for letter in pattern.chars() {
            let stride = letter.to_digit(10).map_or(slots * WAVE, |bit| 1 << bit) as u16;
            slots *= if letter == 's' { 2 } else { 1 };
            places.extend(places.clone().into_iter().map(|place| place + stride));
        }
        Self { places: places.into(), slots }
    }
}
