//! Where the loadable segments lie in the file and in the image (L3).

use std::ops::Range;

use object::elf;

use super::{Header, LE};
use crate::error::ensure;
use crate::{Result, limits};

/// Kernel entry points are aligned to this, so an image must be too.
const MIN_ALIGNMENT: u64 = 256;

/// A loadable segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// Where it starts in the image.
    pub offset: u64,
    /// Its size in the image.
    pub size: u64,
    /// Where its bytes start in the file.
    pub file_offset: u64,
    /// How many bytes come from the file. The rest are zero.
    pub file_size: u64,
    /// Whether kernels write to it.
    pub writable: bool,
    /// Whether it holds instructions.
    pub executable: bool,
}

/// The segments, in ascending order and apart from each other.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub segments: Vec<Segment>,
    /// The ELF address of the image's first byte.
    pub base: u64,
    pub size: u64,
    pub alignment: u64,
}

impl Layout {
    pub fn parse(header: &Header<'_>) -> Result<Self> {
        let loads = || header.program_headers.iter().filter(|p| p.p_type.get(LE) == elf::PT_LOAD);
        let mut alignment = MIN_ALIGNMENT;
        for wanted in loads().map(|load| load.p_align.get(LE).max(1)) {
            ensure!(
                wanted.is_power_of_two(),
                "a segment's alignment, {wanted}, is not a power of two"
            );
            alignment = alignment.max(wanted);
        }
        limits::check("a segment's alignment", alignment, limits::IMAGE_ALIGNMENT)?;

        let base = loads().next().map_or(0, |first| first.p_vaddr.get(LE) & !(alignment - 1));
        let mut layout = Self { segments: Vec::new(), base, size: 0, alignment };
        for load in loads() {
            let address = load.p_vaddr.get(LE);
            ensure!(
                address >= base && address - base >= layout.size,
                "the segment at {address:#x} overlaps or precedes the one before it"
            );
            let flags = load.p_flags.get(LE).0;
            let segment = Segment {
                offset: address - base,
                size: load.p_memsz.get(LE),
                file_offset: load.p_offset.get(LE),
                file_size: load.p_filesz.get(LE),
                writable: flags & elf::PF_W.0 != 0,
                executable: flags & elf::PF_X.0 != 0,
            };
            ensure!(
                segment.file_size <= segment.size,
                "the segment at {address:#x} is larger in the file than in memory"
            );
            layout.size = segment.offset.saturating_add(segment.size);
            limits::check("the loaded image's size", layout.size, limits::IMAGE_SIZE)?;
            layout.segments.push(segment);
        }
        ensure!(layout.size > 0, "it has no loadable segment");
        Ok(layout)
    }

    /// The image offset of an ELF address. One below the image comes out too large for any segment.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }

    /// The segment that holds all `size` bytes at this image offset.
    #[inline]
    pub fn segment_at(&self, offset: u64, size: u64) -> Option<&Segment> {
        let index = self.segments.partition_point(|s| s.offset <= offset).checked_sub(1)?;
        let segment = &self.segments[index];
        (offset.checked_add(size)? <= segment.offset + segment.size).then_some(segment)
    }

    /// The file's bytes from this image offset to the end of its segment.
    #[inline]
    pub fn stored_from(&self, offset: u64) -> Option<Range<usize>> {
        let segment = self.segment_at(offset, 0)?;
        let skipped = offset - segment.offset;
        let start = segment.file_offset as usize;
        (skipped <= segment.file_size)
            .then(|| start + skipped as usize..start + segment.file_size as usize)
    }

    /// Where the file stores the `size` bytes at this image offset.
    pub fn stored(&self, offset: u64, size: u64) -> Option<Range<usize>> {
        let rest = self.stored_from(offset)?;
        (size <= rest.len() as u64).then(|| rest.start..rest.start + size as usize)
    }

    pub fn initialized_size(&self) -> u64 {
        self.stored_segments().last().map_or(0, |last| last.offset + last.file_size)
    }

    /// Fills `image`, which has at least the initialised size, writing each byte once.
    pub fn copy(&self, file: &[u8], image: &mut [u8]) {
        let mut written = 0;
        for segment in self.stored_segments() {
            let bytes = &file[segment.file_offset as usize..][..segment.file_size as usize];
            let start = segment.offset as usize;
            image[written..start].fill(0);
            written = start + bytes.len();
            image[start..written].copy_from_slice(bytes);
        }
        image[written..].fill(0);
    }

    fn stored_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.file_size > 0)
    }
}
