//! Plain reads of LDS, the commonest access of all. Only one thread has a group's LDS, so they need no atomics.

use zerocopy::{FromBytes, IntoBytes};

use crate::order::Footprint;
use crate::row::{LANES, Row};
use crate::wave::Wave;

/// For half a wave.
pub(crate) struct LdsRead {
    /// The rows of the addresses and of the result.
    pub address: u16,
    pub result: u16,
    pub offset: u32,
    pub bytes: u8,
    /// The scalar register that has the active lanes.
    pub lanes: u8,
}

impl LdsRead {
    #[inline(always)]
    pub(super) fn run(&self, wave: &mut Wave, lds: &[u64]) {
        let (lanes, lds) = (wave.sgpr(self.lanes), lds.as_bytes());
        let (row, active) = (&wave.vgprs[usize::from(self.address)], Row::from_mask(lanes));
        let addresses = Row::from_fn(|lane| row[lane].wrapping_add(self.offset) & active[lane]);
        if wave.holds.are_possible() && lanes != 0 {
            wave.holds.note_load(Footprint::of(lanes, |lane| addresses[lane]), true);
        }
        let rows = &mut wave.vgprs[self.result.into()..][..self.bytes.div_ceil(4).into()];
        if addresses.greatest() as usize + usize::from(self.bytes) > lds.len() {
            return self.run_bytewise(&addresses, lanes, lds, rows);
        }
        let mut some = Row::default();
        for (word, row) in rows.iter_mut().enumerate() {
            let to = if lanes == u32::MAX { &mut *row } else { &mut some };
            // SAFETY: every lane's bytes lie within the LDS.
            unsafe {
                match self.bytes {
                    1 => read::<u8>(lds, &addresses, to),
                    2 => read::<u16>(lds, &addresses, to),
                    _ => read::<u32>(&lds[4 * word..], &addresses, to),
                }
            }
            if lanes != u32::MAX {
                row.merge(&some, lanes, u32::MAX);
            }
        }
    }

    /// Bytes beyond the LDS are zero.
    #[cold]
    fn run_bytewise(&self, addresses: &Row, lanes: u32, lds: &[u8], rows: &mut [Row]) {
        for (word, row) in rows.iter_mut().enumerate() {
            let byte = |lane: usize, index: usize| {
                let byte = lds.get(addresses[lane] as usize + 4 * word + index);
                byte.copied().filter(|_| index < self.bytes.into()).unwrap_or(0)
            };
            let words =
                Row::from_fn(|lane| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(lane, at))));
            row.merge(&words, lanes, u32::MAX);
        }
    }
}

/// # Safety
///
/// A `T` at each of the addresses lies within `lds`.
#[inline(never)]
unsafe fn read<T: FromBytes + Into<u32>>(lds: &[u8], addresses: &Row, row: &mut Row) {
    for lane in 0..LANES {
        let place = lds.as_ptr().wrapping_add(addresses[lane] as usize);
        // SAFETY: the caller has checked the addresses, and any bytes are a `T`.
        row[lane] = unsafe { place.cast::<T>().read_unaligned() }.into();
    }
}
