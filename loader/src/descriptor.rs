//! Kernel descriptors: the 64 bytes from which the command processor starts a kernel.

use crate::elf::Layout;
use crate::error::{Quoted, ensure};
use crate::{Error, Result};

/// What a kernel's name is followed by in the symbol of its descriptor.
pub(crate) const DESCRIPTOR_SUFFIX: &str = ".kd";

pub(crate) const DESCRIPTOR_SIZE: u64 = 64;
const ENTRY_ALIGNMENT: u64 = 256;

/// A kernel that a code object defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel<'a> {
    /// The name without `.kd`. It may hold control characters.
    pub name: &'a str,
    /// Where the descriptor lies in the image. Its loaded address is a packet's `kernel_object`.
    pub offset: u64,
    /// The descriptor's contents.
    pub descriptor: KernelDescriptor,
}

/// The fields of a kernel descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelDescriptor {
    /// Bytes of LDS for each work-group, without those that arguments ask for.
    pub group_segment_size: u32,
    /// Bytes of scratch for each work-item, without a dynamic call stack.
    pub private_segment_size: u32,
    /// Bytes of arguments, hidden ones included. Older compilers leave it 0.
    pub kernarg_size: u32,
    /// The distance from the descriptor to the first instruction.
    pub entry_offset: i64,
    /// The value for `COMPUTE_PGM_RSRC1`.
    pub compute_pgm_rsrc1: u32,
    /// The value for `COMPUTE_PGM_RSRC2`.
    pub compute_pgm_rsrc2: u32,
    /// The value for `COMPUTE_PGM_RSRC3`.
    pub compute_pgm_rsrc3: u32,
    /// Which user SGPRs the kernel wants, its wave size and its use of a dynamic stack.
    pub code_properties: u16,
    /// Which arguments are loaded into SGPRs before the kernel starts.
    pub kernarg_preload: u16,
}

impl KernelDescriptor {
    /// The one at this image offset, unless the file has only a part of it.
    #[inline]
    pub(crate) fn at(file: &[u8], layout: &Layout, offset: u64) -> Option<Self> {
        file[layout.stored_from(offset)?].first_chunk().map(Self::from_bytes)
    }

    #[inline]
    fn from_bytes(bytes: &[u8; DESCRIPTOR_SIZE as usize]) -> Self {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Self {
            group_segment_size: word(0),
            private_segment_size: word(1),
            kernarg_size: word(2),
            entry_offset: i64::from_le_bytes(bytes.as_chunks().0[2]),
            compute_pgm_rsrc3: word(11),
            compute_pgm_rsrc1: word(12),
            compute_pgm_rsrc2: word(13),
            code_properties: word(14) as u16,
            kernarg_preload: (word(14) >> 16) as u16,
        }
    }

    /// The lanes in a wave: 32 or 64.
    pub fn wavefront_size(&self) -> u32 {
        if self.code_properties & 1 << 10 != 0 { 32 } else { 64 }
    }

    /// Whether whoever dispatches the kernel must add a call stack to its scratch (S10).
    pub fn uses_dynamic_stack(&self) -> bool {
        self.code_properties & 1 << 11 != 0
    }
}

impl<'a> Kernel<'a> {
    #[inline]
    pub(crate) fn new(symbol: &'a str, offset: u64, descriptor: KernelDescriptor) -> Self {
        Self { name: symbol.strip_suffix(DESCRIPTOR_SUFFIX).unwrap_or(symbol), offset, descriptor }
    }

    /// Reads and checks the descriptor that a kernel's symbol points to.
    #[inline]
    pub(crate) fn read(file: &[u8], layout: &Layout, symbol: &'a str, offset: u64) -> Result<Self> {
        let name = symbol.strip_suffix(DESCRIPTOR_SUFFIX).unwrap_or(symbol);
        let quoted = Quoted(name);
        ensure!(
            offset.is_multiple_of(DESCRIPTOR_SIZE),
            "the descriptor of kernel {quoted} is not aligned to {DESCRIPTOR_SIZE} bytes"
        );
        let descriptor = KernelDescriptor::at(file, layout, offset).ok_or_else(|| {
            Error::Damaged(format!("the descriptor of kernel {quoted} is cut off"))
        })?;
        let entry = offset.wrapping_add_signed(descriptor.entry_offset);
        ensure!(
            layout.segment_at(entry, 4).is_some_and(|segment| segment.executable),
            "the entry point of kernel {quoted} lies outside the executable segments"
        );
        ensure!(
            entry.is_multiple_of(ENTRY_ALIGNMENT),
            "the entry point of kernel {quoted} is not aligned to {ENTRY_ALIGNMENT} bytes"
        );
        Ok(Self { name, offset, descriptor })
    }
}
