//! Imports, exports, copies and clears. Each waits for its end.

use super::geometry::Geometry;
use super::layout::{ALIGNMENT, ImageRegion, Layout};
use super::mipmaps::Mipmaps;
use crate::context::Pitched;
use crate::error::{Error, Result};
use crate::machine::GpuIndex;
use crate::transfer::{BoxSize, End, Request, Transfers};

/// A client's memory, seen as an image.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub layout: Layout,
    pub address: u64,
    pub gpu: GpuIndex,
}

fn check_data(transfers: &Transfers, address: u64, bytes: u64) -> Result<()> {
    if address == 0 || !address.is_multiple_of(ALIGNMENT) || address >> 48 != 0 {
        let why =
            format!("the data at {address:#x} is not GPU memory aligned to {ALIGNMENT} bytes");
        return Err(Error::invalid(why));
    }
    transfers.place(address, bytes, false).map_err(|error| error.context("the image's data"))?;
    Ok(())
}

impl Image {
    /// Fails if the memory is misaligned, or is a known allocation that the image overruns.
    pub fn new(transfers: &Transfers, layout: Layout, address: u64, gpu: GpuIndex) -> Result<Self> {
        check_data(transfers, address, layout.span())?;
        Ok(Self { layout, address, gpu })
    }

    /// One level of the image with mipmaps at `address`. All of that is checked as by [`Self::new`].
    pub fn of_level(
        transfers: &Transfers,
        mipmaps: &Mipmaps,
        level: u32,
        address: u64,
        gpu: GpuIndex,
    ) -> Result<Self> {
        check_data(transfers, address, mipmaps.bytes())?;
        let (offset, layout) = mipmaps.level(level);
        Ok(Self { layout, address: address + offset, gpu })
    }

    /// A range of 0 counts as 1 along an axis that the geometry lacks.
    fn range(&self, range: [u32; 3]) -> [u32; 3] {
        let axes =
            self.layout.description.geometry.limits().iter().filter(|&&most| most > 1).count();
        std::array::from_fn(|axis| range[axis].max((axis >= axes).into()))
    }

    /// A region's first element and extent, unless it is empty.
    fn locate(&self, region: ImageRegion) -> Result<Option<(End, BoxSize)>> {
        let (sizes, steps) = self.layout.axes();
        let (offset, range) =
            (region.offset.map(u64::from), self.range(region.range).map(u64::from));
        if (0..3).any(|axis| offset[axis] + range[axis] > sizes[axis]) {
            let why = format!("{range:?} elements at {offset:?} run past an image of {sizes:?}");
            return Err(Error::invalid(why));
        }
        if range.contains(&0) {
            return Ok(None);
        }
        let address = self.address + (0..3).map(|axis| offset[axis] * steps[axis]).sum::<u64>();
        let extent =
            BoxSize { bytes: range[0] * steps[0], rows: range[1] as u32, slices: range[2] as u32 };
        Ok(Some((End::unknown(Pitched { address, row: steps[1], slice: steps[2] }), extent)))
    }

    /// A client's rows. As the header says, a pitch that is too short counts as the least possible.
    fn rows_at(&self, memory: Pitched, extent: BoxSize) -> End {
        let mut row = memory.row.max(extent.bytes);
        if self.layout.description.geometry == Geometry::LineArray {
            row = row.max(memory.slice);
        }
        let slice = memory.slice.max(row.saturating_mul(extent.rows.into()));
        End::unknown(Pitched { row, slice, ..memory })
    }

    /// # Safety
    ///
    /// The image's data and the rows are valid, and nothing else uses the region.
    pub unsafe fn import(
        &self,
        transfers: &Transfers,
        region: ImageRegion,
        from: Pitched,
    ) -> Result<()> {
        let Some((to, extent)) = self.locate(region)? else { return Ok(()) };
        let request = located(transfers, to, self.rows_at(from, extent), extent)?;
        // SAFETY: the caller vouches for the data and the rows.
        unsafe { transfers.copy(&request) }
    }

    /// # Safety
    ///
    /// The image's data and the rows are valid, and nothing else uses the rows.
    pub unsafe fn export(
        &self,
        transfers: &Transfers,
        region: ImageRegion,
        to: Pitched,
    ) -> Result<()> {
        let Some((from, extent)) = self.locate(region)? else { return Ok(()) };
        let request = located(transfers, self.rows_at(to, extent), from, extent)?;
        // SAFETY: the caller vouches for the data and the rows.
        unsafe { transfers.copy(&request) }
    }

    /// Copies a region to `offset` in `other`. It converts between RGBA and sRGBA.
    ///
    /// # Safety
    ///
    /// Both images' data is valid, and nothing else uses the destination.
    pub unsafe fn copy(
        &self,
        transfers: &Transfers,
        region: ImageRegion,
        other: &Self,
        offset: [u32; 3],
    ) -> Result<()> {
        let (format, other_format) =
            (self.layout.description.format, other.layout.description.format);
        let conversion = format.conversion_to(other_format);
        if format != other_format && conversion.is_none() {
            return Err(Error::invalid("the two images' formats differ"));
        }
        let range = other.range(self.range(region.range));
        let from = self.locate(ImageRegion { range, ..region })?;
        let to = other.locate(ImageRegion { range, offset })?;
        let Some(((to, extent), (from, _))) = to.zip(from) else { return Ok(()) };
        let request = located(transfers, to, from, extent)?;
        let Some(levels) = conversion else {
            // SAFETY: the caller vouches for both images' data.
            return unsafe { transfers.copy(&request) };
        };
        let convert = |piece: &mut [u8]| {
            let colours = piece.chunks_exact_mut(4).flat_map(|element| &mut element[..3]);
            colours.for_each(|level| *level = levels[usize::from(*level)]);
        };
        // SAFETY: the caller vouches for both images' data.
        unsafe { transfers.copy_changing(&request, &convert) }
    }

    /// `colour` has [`Format::channels`](super::Format::channels) words: floats, or integers if the
    /// format's are.
    ///
    /// # Safety
    ///
    /// The image's data is valid, and nothing else uses the region.
    pub unsafe fn clear(
        &self,
        transfers: &Transfers,
        region: ImageRegion,
        colour: &[u32],
    ) -> Result<()> {
        let Some((to, extent)) = self.locate(region)? else { return Ok(()) };
        let Request { to, .. } = located(transfers, to.clone(), to, extent)?;
        let format = self.layout.description.format;
        let element = &format.element(colour)[..format.bytes() as usize];
        // SAFETY: the caller vouches for the data.
        unsafe { transfers.fill_box(&to, extent, element) }
    }
}

fn located(transfers: &Transfers, to: End, from: End, extent: BoxSize) -> Result<Request> {
    let mut request = Request { to, from, extent };
    transfers.locate(&mut request).map(|()| request)
}
