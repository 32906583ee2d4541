//! The shape of a copy whose rows have gaps between them.

use hsa_core::GpuAddress;
use hsa_core::context::{self, Transfer};

use crate::storage::Span;
use crate::{Error, Result};

/// The shape of a copy of a rectangle or a box, for [`Queue::copy_pitched`](crate::Queue::copy_pitched).
/// Every number counts elements. Each end starts at the first element of its buffer or view.
///
/// ```
/// use hsa::Pitched;
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let matrix = device.upload(&[1, 2, 3, 4, 5, 6, 7, 8, 9])?;
/// let mut corner = device.alloc(4)?;
/// // Two rows of two, from the middle of a matrix whose rows have three.
/// let shape = Pitched::new(2, 2).source_pitch(3);
/// device.queue()?.copy_pitched(&mut corner, &matrix.slice(4..), shape)?;
/// assert_eq!(corner.to_vec()?, [5, 6, 8, 9]);
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Pitched {
    width: usize,
    rows: usize,
    slices: usize,
    target: Pitches,
    source: Pitches,
}

/// `None` leaves no gap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Pitches {
    row: Option<usize>,
    slice: Option<usize>,
}

impl Pitched {
    /// `rows` rows of `width` elements. Neither end has gaps, until it is given a pitch.
    pub fn new(width: usize, rows: usize) -> Self {
        Self { width, rows, slices: 1, target: Pitches::default(), source: Pitches::default() }
    }

    /// Makes it a box of `count` such rectangles.
    pub fn slices(self, count: usize) -> Self {
        Self { slices: count, ..self }
    }

    /// The distance from the start of one row to the next, where they are written.
    pub fn target_pitch(self, elements: usize) -> Self {
        Self { target: Pitches { row: Some(elements), ..self.target }, ..self }
    }

    /// The same, where they are read.
    pub fn source_pitch(self, elements: usize) -> Self {
        Self { source: Pitches { row: Some(elements), ..self.source }, ..self }
    }

    /// The distance from the start of one slice to the next, where they are written. By default the
    /// first row of a slice follows the last of the previous one at the pitch of the rows.
    pub fn target_slice_pitch(self, elements: usize) -> Self {
        Self { target: Pitches { slice: Some(elements), ..self.target }, ..self }
    }

    /// The same, where they are read.
    pub fn source_slice_pitch(self, elements: usize) -> Self {
        Self { source: Pitches { slice: Some(elements), ..self.source }, ..self }
    }

    /// The copy of elements of `size` bytes, if it stays within both spans and no rows overlap.
    pub(crate) fn transfer(&self, size: usize, to: Span<'_>, from: Span<'_>) -> Result<Transfer> {
        let refuse = |why: String| Error::invalid(why).context("cannot make a pitched copy");
        let (Ok(rows), Ok(slices)) = (u32::try_from(self.rows), u32::try_from(self.slices)) else {
            return Err(refuse(format!("it has more than {} rows or slices", u32::MAX)));
        };
        let [target, source] = [to, from].map(|end| GpuAddress(end.part.address));
        if [size, self.width, self.rows, self.slices].contains(&0) {
            return Ok(Transfer::Copy { to: target, from: source, bytes: 0 });
        }
        let end = |name: &str, pitches: Pitches, address, span: Span<'_>| {
            // The extent of so many parts of this length, and their pitch, which one part does not use.
            let spread = |count: usize, length: usize, pitch: usize| match count {
                1 => Ok((length, length)),
                _ if pitch < length => Err(refuse(format!(
                    "the {name} has a pitch of {pitch} for parts that span {length} elements"
                ))),
                _ => Ok(((count - 1).saturating_mul(pitch).saturating_add(length), pitch)),
            };
            let given_row = pitches.row.unwrap_or(self.width);
            let (rectangle, row) = spread(self.rows, self.width, given_row)?;
            let given_slice = pitches.slice.unwrap_or(given_row.saturating_mul(self.rows));
            let (needed, slice) = spread(self.slices, rectangle, given_slice)?;
            let len = span.bytes() / size;
            if needed > len {
                return Err(refuse(format!(
                    "it spans {needed} elements, and the {name} has {len}"
                )));
            }
            let [row, slice] = [row, slice].map(|pitch| (pitch * size) as u64);
            Ok(context::Pitched { address, row, slice })
        };
        let to = end("target", self.target, target, to)?;
        let from = end("source", self.source, source, from)?;
        Ok(Transfer::CopyRows { to, from, bytes: (self.width * size) as u64, rows, slices })
    }
}
