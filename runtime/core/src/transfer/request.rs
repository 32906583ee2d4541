//! What a copy moves: a box of bytes, from one end to another. A plain copy is a box of one row.

use super::place::Place;
use crate::address::{GpuAddress, HostAddress};
use crate::context::{Pitched, Transfer};
use crate::driver::{Adapter, Connection};
use crate::machine::GpuIndex;

/// The bytes of a row, the rows of a slice, and the slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BoxSize {
    pub bytes: u64,
    pub rows: u32,
    pub slices: u32,
}

/// One end's first byte, and the distances between its rows and between its slices.
#[derive(Clone)]
pub struct End {
    pub place: Place,
    pub row: u64,
    pub slice: u64,
}

#[derive(Clone)]
pub struct Request {
    pub to: End,
    pub from: End,
    pub extent: BoxSize,
}

/// A part of a box: the byte, row and slice where it starts, and its own extent.
pub(super) type Piece = ([u64; 3], BoxSize);

impl BoxSize {
    #[inline]
    pub fn line(bytes: u64) -> Self {
        Self { bytes, rows: 1, slices: 1 }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.bytes == 0 || self.rows == 0 || self.slices == 0
    }

    pub fn total_bytes(self) -> u64 {
        self.bytes.saturating_mul(u64::from(self.rows) * u64::from(self.slices))
    }

    /// Cuts a box that is not empty into pieces of at most `most` bytes, in order.
    pub(super) fn pieces(self, most: u64) -> impl Iterator<Item = Piece> {
        let whole = [self.bytes, self.rows.into(), self.slices.into()];
        let bytes = whole[0].min(most);
        let rows = (most / whole[0]).clamp(1, whole[1]);
        let slices = (most / whole[0] / whole[1]).clamp(1, whole[2]);
        let cuts = move |axis: usize, step: u64| {
            (0..whole[axis]).step_by(step as usize).map(move |at| (at, step.min(whole[axis] - at)))
        };
        cuts(2, slices).flat_map(move |(z, slices)| {
            cuts(1, rows).flat_map(move |(y, rows)| {
                let (rows, slices) = (rows as u32, slices as u32);
                cuts(0, bytes).map(move |(x, bytes)| ([x, y, z], Self { bytes, rows, slices }))
            })
        })
    }
}

impl End {
    /// Memory that [`super::Transfers::locate`] has yet to look up.
    #[inline]
    pub fn unknown(Pitched { address, row, slice }: Pitched) -> Self {
        Self { place: Place::unknown(address), row, slice }
    }

    /// A box with no gaps between its rows.
    #[inline]
    pub(crate) fn packed(place: Place, extent: BoxSize) -> Self {
        Self { place, row: extent.bytes, slice: extent.bytes.saturating_mul(extent.rows.into()) }
    }

    /// The distance from its first byte to just past the last of a box that is not empty.
    #[inline]
    pub(super) fn span(&self, extent: BoxSize) -> u64 {
        let rows = self.row.saturating_mul(u64::from(extent.rows - 1));
        let slices = self.slice.saturating_mul(u64::from(extent.slices - 1));
        rows.saturating_add(slices).saturating_add(extent.bytes)
    }

    pub(super) fn at(&self, [byte, row, slice]: [u64; 3]) -> Self {
        Self { place: self.place.offset(byte + row * self.row + slice * self.slice), ..*self }
    }
}

impl Request {
    #[inline]
    pub fn line(to: Place, from: Place, bytes: u64) -> Self {
        let extent = BoxSize::line(bytes);
        Self { to: End::packed(to, extent), from: End::packed(from, extent), extent }
    }

    /// The GPUs whose VRAM it reads and writes, in that order.
    #[inline]
    pub(super) fn owners(&self) -> impl Iterator<Item = GpuIndex> + use<> {
        self.from.place.owner().into_iter().chain(self.to.place.owner())
    }

    /// The first GPU that reaches both ends, of `preferred` and their owners, and what it must do.
    #[inline(always)]
    pub(super) fn direct<'a>(
        &self,
        connection: &'a Connection,
        preferred: Option<GpuIndex>,
    ) -> Option<(&'a Adapter, Transfer)> {
        let (to, from) = (&self.to.place, &self.from.place);
        [preferred, from.owner(), to.owner()].into_iter().flatten().find_map(|index| {
            let gpu = &connection.gpus[index];
            Some((gpu, self.between(to.address_on(gpu)?, from.address_on(gpu)?)))
        })
    }

    #[inline(always)]
    fn between(&self, to: GpuAddress, from: GpuAddress) -> Transfer {
        let BoxSize { bytes, rows, slices } = self.extent;
        if (rows, slices) == (1, 1) {
            return Transfer::Copy { to, from, bytes };
        }
        let pitched = |address, end: &End| Pitched { address, row: end.row, slice: end.slice };
        let (to, from) = (pitched(to, &self.to), pitched(from, &self.from));
        Transfer::CopyRows { to, from, bytes, rows, slices }
    }

    /// Makes the copy if the CPU reaches both ends, and returns whether it does.
    ///
    /// # Safety
    ///
    /// Both boxes are valid, and nothing else uses the destination.
    pub(super) unsafe fn try_on_cpu(&self) -> bool {
        let Some((to, from)) = self.to.place.host_address().zip(self.from.place.host_address())
        else {
            return false;
        };
        for slice in 0..u64::from(self.extent.slices) {
            for row in 0..u64::from(self.extent.rows) {
                let start = |first: HostAddress, end: &End| {
                    (first + slice * end.slice + row * end.row).as_ptr()
                };
                let (to, from) = (start(to, &self.to), start(from, &self.from));
                // SAFETY: the caller vouches for both boxes, and this is a row of each.
                unsafe { to.copy_from(from, self.extent.bytes as usize) };
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_a_box_once_and_each_fits() {
        for (bytes, rows, slices) in [(1, 1, 1), (25, 2, 2), (3, 7, 2), (2, 2, 9), (10, 1, 3)] {
            let mut seen = vec![0; bytes * rows * slices];
            let whole = BoxSize { bytes: bytes as u64, rows: rows as u32, slices: slices as u32 };
            for ([x, y, z], piece) in whole.pieces(10) {
                assert!((1..=10).contains(&piece.total_bytes()), "{piece:?} of {whole:?}");
                for z in z as usize..z as usize + piece.slices as usize {
                    for y in y as usize..y as usize + piece.rows as usize {
                        let row = &mut seen[(z * rows + y) * bytes..][..bytes];
                        row[x as usize..][..piece.bytes as usize]
                            .iter_mut()
                            .for_each(|it| *it += 1);
                    }
                }
            }
            assert!(seen.iter().all(|&count| count == 1), "{whole:?}");
        }
    }
}
