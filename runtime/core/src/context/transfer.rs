//! What one GPU is asked to copy or fill, whether a kernel or a copy engine does it.

use crate::address::GpuAddress;

/// A move of bytes between GPU addresses. Source and destination do not overlap.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Copy {
        to: GpuAddress,
        from: GpuAddress,
        bytes: u64,
    },
    /// Copies `bytes` in each of `rows` rows of each of `slices` slices.
    CopyRows {
        to: Pitched<GpuAddress>,
        from: Pitched<GpuAddress>,
        bytes: u64,
        rows: u32,
        slices: u32,
    },
    /// Repeats `pattern`, and cuts the last repeat short if need be.
    Fill {
        to: GpuAddress,
        pattern: [u8; 16],
        bytes: u64,
    },
}

impl Transfer {
    /// How many bytes it writes.
    pub fn bytes(self) -> u64 {
        match self {
            Self::Copy { bytes, .. } | Self::Fill { bytes, .. } => bytes,
            Self::CopyRows { bytes, rows, slices, .. } => {
                bytes * u64::from(rows) * u64::from(slices)
            }
        }
    }

    /// Its parts of at most `most` rows and slices, if it has more.
    pub fn parts(self, most: u32) -> Option<impl Iterator<Item = Self>> {
        let Self::CopyRows { to, from, bytes, rows, slices } = self else { return None };
        let starts = move |count: u32| (0..count).step_by(most as usize);
        let corners = starts(slices).flat_map(move |z| starts(rows).map(move |y| (y, z)));
        let part = move |(y, z): (u32, u32)| {
            let at = |end: Pitched<GpuAddress>| Pitched {
                address: end.address + u64::from(y) * end.row + u64::from(z) * end.slice,
                ..end
            };
            let (rows, slices) = (most.min(rows - y), most.min(slices - z));
            Self::CopyRows { to: at(to), from: at(from), bytes, rows, slices }
        };
        (rows.max(slices) > most).then(|| corners.map(part))
    }
}

/// An address, and the distances between rows and between slices.
#[derive(Clone, Copy, Debug)]
pub struct Pitched<Address = u64> {
    pub address: Address,
    pub row: u64,
    pub slice: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_box_have_each_row_once() {
        let rows_of = |transfer| {
            let Transfer::CopyRows { to, from, rows, slices, .. } = transfer else { panic!() };
            let places =
                (0..slices.into()).flat_map(move |z| (0..rows.into()).map(move |y| [y, z]));
            places.map(move |[y, z]: [u64; 2]| {
                [to, from].map(|end| end.address + y * end.row + z * end.slice)
            })
        };
        let to = Pitched { address: GpuAddress(5000), row: 10, slice: 100 };
        let from = Pitched { address: GpuAddress(3), row: 7, slice: 70 };
        let whole = Transfer::CopyRows { to, from, bytes: 4, rows: 7, slices: 4 };
        let mut rows: Vec<_> = whole.parts(3).unwrap().flat_map(rows_of).collect();
        rows.sort_unstable();
        assert_eq!(rows, rows_of(whole).collect::<Vec<_>>());
        assert_eq!([3, 7].map(|most| whole.parts(most).map(Iterator::count)), [Some(6), None]);
    }
}
