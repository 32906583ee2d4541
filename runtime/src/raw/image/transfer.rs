//! Imports, exports, copies and clears. Each waits for its end.

use std::sync::Arc;

use super::{ALIGNMENT, Geometry, Layout, Region};
use crate::raw::Runtime;
use crate::raw::builtins::{Pitched, Transfer};
use crate::raw::copy::Route;
use crate::raw::memory::Allocation;
use crate::raw::transfers::Place;
use crate::{Error, Result};

/// Rows that no GPU reaches, or that change on their way, are staged in pieces of this size.
const STAGING_BYTES: u64 = 4 << 20;

/// A client's memory, seen as an image.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub layout: Layout,
    pub address: u64,
    /// The GPU's place in the process's list.
    pub gpu: usize,
}

/// The bytes of a row, the rows of a slice, and the slices.
type Extent = [u64; 3];

/// Finds out what a range is, and whether it may be read or written.
type Lookup = fn(&Runtime, u64, u64) -> Result<Place>;
const READ: Lookup = Runtime::place;
const WRITE: Lookup = Runtime::destination;

/// One end of a transfer: its first byte, and the distances between rows and between slices.
#[derive(Clone)]
struct End {
    place: Place,
    row: u64,
    slice: u64,
}

impl End {
    fn new(runtime: &Runtime, access: Lookup, first: Pitched, extent: Extent) -> Result<Self> {
        let Pitched { address, row, slice } = first;
        let [bytes, rows, slices] = extent;
        let span = row.saturating_mul(rows - 1).saturating_add(slice.saturating_mul(slices - 1));
        Ok(Self { place: access(runtime, address, span.saturating_add(bytes))?, row, slice })
    }

    /// The start of staging memory.
    fn staged(staging: &Allocation, row: u64, slice: u64) -> Self {
        let address = staging.address();
        Self { place: Place::Host { address, gpu_address: address }, row, slice }
    }

    fn at(&self, row: u64, slice: u64) -> Self {
        Self { place: self.place.offset(row * self.row + slice * self.slice), ..*self }
    }

    fn is_on_host(&self) -> bool {
        self.place.cpu_address().is_some()
    }
}

impl Image {
    /// Fails if the memory is misaligned, or is a known allocation that the image overruns.
    pub fn new(runtime: &Runtime, layout: Layout, address: u64, gpu: usize) -> Result<Self> {
        if address == 0 || !address.is_multiple_of(ALIGNMENT) || address >> 48 != 0 {
            let why =
                format!("the data at {address:#x} is not GPU memory aligned to {ALIGNMENT} bytes");
            return Err(Error::invalid(why));
        }
        runtime.place(address, layout.span()).map_err(|error| error.context("the image's data"))?;
        Ok(Self { layout, address, gpu })
    }

    /// A range of 0 counts as 1 along an axis that the geometry lacks.
    fn range(&self, range: [u32; 3]) -> [u32; 3] {
        let axes =
            self.layout.description.geometry.limits().iter().filter(|&&most| most > 1).count();
        std::array::from_fn(|axis| range[axis].max((axis >= axes).into()))
    }

    /// A region's place and extent, unless it is empty.
    fn locate(
        &self,
        runtime: &Runtime,
        access: Lookup,
        region: Region,
    ) -> Result<Option<(End, Extent)>> {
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
        let extent = [range[0] * steps[0], range[1], range[2]];
        Ok(Some((
            End::new(runtime, access, Pitched { address, row: steps[1], slice: steps[2] }, extent)?,
            extent,
        )))
    }

    /// A client's rows. As the header says, a pitch that is too short counts as the least possible.
    fn rows_at(
        &self,
        runtime: &Runtime,
        access: Lookup,
        memory: Pitched,
        extent: Extent,
    ) -> Result<End> {
        let mut row = memory.row.max(extent[0]);
        if self.layout.description.geometry == Geometry::LineArray {
            row = row.max(memory.slice);
        }
        let slice = memory.slice.max(row.saturating_mul(extent[1]));
        End::new(runtime, access, Pitched { row, slice, ..memory }, extent)
    }

    /// # Safety
    ///
    /// The image's data and the rows are valid, and nothing else uses the region.
    pub unsafe fn import(&self, runtime: &Runtime, region: Region, from: Pitched) -> Result<()> {
        let Some((to, extent)) = self.locate(runtime, WRITE, region)? else { return Ok(()) };
        let from = self.rows_at(runtime, READ, from, extent)?;
        // SAFETY: the caller's promise.
        unsafe { self.transfer(runtime, &to, &from, extent) }
    }

    /// # Safety
    ///
    /// The image's data and the rows are valid, and nothing else uses the rows.
    pub unsafe fn export(&self, runtime: &Runtime, region: Region, to: Pitched) -> Result<()> {
        let Some((from, extent)) = self.locate(runtime, READ, region)? else { return Ok(()) };
        let to = self.rows_at(runtime, WRITE, to, extent)?;
        // SAFETY: the caller's promise.
        unsafe { self.transfer(runtime, &to, &from, extent) }
    }

    /// Copies a region to `offset` in `other`. It converts between RGBA and sRGBA.
    ///
    /// # Safety
    ///
    /// Both images' data is valid, and nothing else uses the destination.
    pub unsafe fn copy(
        &self,
        runtime: &Runtime,
        region: Region,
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
        let from = self.locate(runtime, READ, Region { range, ..region })?;
        let to = other.locate(runtime, WRITE, Region { range, offset })?;
        let Some(((to, extent), (from, _))) = to.zip(from) else { return Ok(()) };
        let Some(levels) = conversion else {
            // SAFETY: the caller's promise.
            return unsafe { self.transfer(runtime, &to, &from, extent) };
        };
        let convert = |piece: &mut [u8]| {
            let colours = piece.chunks_exact_mut(4).flat_map(|element| &mut element[..3]);
            colours.for_each(|level| *level = levels[usize::from(*level)]);
        };
        // SAFETY: the caller's promise.
        unsafe { self.transfer_staged(runtime, &to, &from, extent, &convert) }
    }

    /// `colour` has [`Format::channels`](super::Format::channels) words: floats, or integers if the
    /// format's are.
    ///
    /// # Safety
    ///
    /// The image's data is valid, and nothing else uses the region.
    pub unsafe fn clear(&self, runtime: &Runtime, region: Region, colour: &[u32]) -> Result<()> {
        let Some((to, [bytes, rows, slices])) = self.locate(runtime, WRITE, region)? else {
            return Ok(());
        };
        let format = self.layout.description.format;
        let element = &format.element(colour)[..format.bytes() as usize];
        self.with_staging(runtime, bytes.min(STAGING_BYTES), |staging, row| {
            // SAFETY: no GPU knows of the staging memory yet.
            let row = unsafe { &mut *row };
            row.chunks_exact_mut(element.len()).for_each(|it| it.copy_from_slice(element));
            // Only a buffer's one row can be longer than a piece.
            (0..bytes).step_by(STAGING_BYTES as usize).try_for_each(|done| {
                let to = End { place: to.place.offset(done), ..to };
                let extent = [STAGING_BYTES.min(bytes - done), rows, slices];
                // SAFETY: the caller's promise, and every row comes from the one that is staged.
                unsafe { self.transfer(runtime, &to, &End::staged(staging, 0, 0), extent) }
            })
        })
    }

    unsafe fn transfer(
        &self,
        runtime: &Runtime,
        to: &End,
        from: &End,
        extent: Extent,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.try_directly(runtime, to, from, extent) }.unwrap_or_else(|| {
            // SAFETY: the caller's promise.
            unsafe { self.transfer_staged(runtime, to, from, extent, &|_| ()) }
        })
    }

    /// `None` if neither the CPU nor a GPU reaches both ends.
    unsafe fn try_directly(
        &self,
        runtime: &Runtime,
        to: &End,
        from: &End,
        extent: Extent,
    ) -> Option<Result<()>> {
        let [bytes, rows, slices] = extent;
        if to.is_on_host() && from.is_on_host() || rows * slices == 1 {
            let mut all = (0..slices).flat_map(|slice| (0..rows).map(move |row| (row, slice)));
            return Some(all.try_for_each(|(row, slice)| {
                // SAFETY: the caller's promise.
                unsafe { runtime.copy(&to.at(row, slice).place, &from.at(row, slice).place, bytes) }
            }));
        }
        let direct = runtime.direct(&to.place, &from.place, Some(self.gpu))?;
        let pitched = |address, end: &End| Pitched { address, row: end.row, slice: end.slice };
        let (to, from) = (pitched(direct.to, to), pitched(direct.from, from));
        let transfer =
            Transfer::CopyRows { to, from, bytes, rows: rows as u32, slices: slices as u32 };
        // SAFETY: the caller's promise, and the GPU reaches both ends.
        Some(unsafe { runtime.engines(direct.gpu).run(Route::Shader, transfer) })
    }

    unsafe fn transfer_staged(
        &self,
        runtime: &Runtime,
        to: &End,
        from: &End,
        [bytes, rows, slices]: Extent,
        change: &dyn Fn(&mut [u8]),
    ) -> Result<()> {
        let unreachable = || Error::invalid("no GPU may access that memory");
        let most_rows = (STAGING_BYTES / bytes).clamp(1, rows);
        let most_slices = (STAGING_BYTES / (bytes * rows)).clamp(1, slices);
        self.with_staging(runtime, bytes * most_rows * most_slices, |staging, contents| {
            let middle = End::staged(staging, bytes, bytes * most_rows);
            for slice in (0..slices).step_by(most_slices as usize) {
                for row in (0..rows).step_by(most_rows as usize) {
                    let piece = [bytes, most_rows.min(rows - row), most_slices.min(slices - slice)];
                    // SAFETY: the caller's promise. The staging memory has room for a piece, and
                    // no GPU uses it between the two transfers.
                    unsafe {
                        self.try_directly(runtime, &middle, &from.at(row, slice), piece)
                            .ok_or_else(unreachable)??;
                        change(&mut *contents);
                        self.try_directly(runtime, &to.at(row, slice), &middle, piece)
                            .ok_or_else(unreachable)??;
                    }
                }
            }
            Ok(())
        })
    }

    fn with_staging(
        &self,
        runtime: &Runtime,
        bytes: u64,
        work: impl FnOnce(&Allocation, *mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let gpu = &runtime.process().gpus[self.gpu];
        let staging = runtime.allocate_staging(gpu, bytes as usize)?;
        let contents =
            std::ptr::slice_from_raw_parts_mut(staging.address() as *mut u8, bytes as usize);
        let outcome = work(&staging, contents);
        if outcome.is_err() {
            // The GPU that failed may be the one that owns the other end.
            let staging = Arc::new(staging);
            for gpu in &runtime.process().gpus {
                runtime.engines(gpu).keep_until_shutdown(staging.clone());
            }
        }
        outcome
    }
}
