//! Works out which compute units a queue may use (Q14).

use crate::driver::Adapter;
use crate::error::{Error, Result};

/// A mask with a word for every 32 compute units of its GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CuMask {
    pub words: Vec<u32>,
    /// Whether the limit took away a unit that was asked for.
    pub reduced: bool,
}

impl CuMask {
    /// The GPU's units that are in both `wanted` and `limit`. An absent mask has them all.
    pub fn new(gpu: &Adapter, wanted: Option<&[u32]>, limit: Option<&[u32]>) -> Result<Self> {
        Self::intersect(gpu.counts.compute_units, gpu.chip.family.paired_cus, wanted, limit)
            .map_err(|why| Error::invalid(format!("the mask for {gpu} {why}")))
    }

    fn intersect(
        units: u32,
        paired: bool,
        wanted: Option<&[u32]>,
        limit: Option<&[u32]>,
    ) -> Result<Self, &'static str> {
        let word = |mask: Option<&[u32]>, index: u32| {
            mask.map_or(!0, |mask| mask.get(index as usize).copied().unwrap_or(0))
        };
        let mut mask = Self { words: Vec::new(), reduced: false };
        for index in 0..units.div_ceil(32) {
            let present = u32::MAX >> 32_u32.saturating_sub(units - index * 32);
            let asked = word(wanted, index) & present;
            mask.reduced |= asked & !word(limit, index) != 0;
            mask.words.push(asked & word(limit, index));
        }
        if mask.words.iter().all(|&word| word == 0) {
            return Err("leaves no compute unit, so the queue would never run");
        }
        if paired && mask.words.iter().any(|word| (word ^ word >> 1) & 0x5555_5555 != 0) {
            return Err("splits a pair of compute units: 2n and 2n + 1 go together");
        }
        Ok(mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_is_cut_to_the_gpu_and_the_limit() {
        let mask = |wanted, limit| {
            CuMask::intersect(60, true, wanted, limit).map(|mask| (mask.words, mask.reduced))
        };
        assert_eq!(mask(None, None), Ok((vec![!0, 0x0fff_ffff], false)));
        assert_eq!(mask(Some(&[3, 0xf000_0000, 1]), Some(&[15])), Ok((vec![3, 0], false)));
        assert_eq!(mask(Some(&[3, 3]), Some(&[15])), Ok((vec![3, 0], true)));
        assert!(mask(Some(&[6]), None).is_err());
        assert!(mask(Some(&[3]), Some(&[12])).is_err());
    }
}
