//! What a runtime keeps of a code object once it is loaded.

use crate::elf::{Layout, SymbolTable};
use crate::{Kernel, KernelDescriptor, Segment, Symbol};

/// A code object's layout, symbols and kernel descriptors, without its code, data or metadata.
///
/// Its methods answer as [`CodeObject`](crate::CodeObject)'s of the same names do.
#[derive(Debug)]
#[doc(hidden)]
pub struct ImageSymbols {
    /// Holds the parts of `table`, which are all that its methods read of a file.
    bytes: Vec<u8>,
    table: SymbolTable,
    names_in_file: u64,
    layout: Layout,
    /// The indices of the kernels and variables, ascending.
    data: Vec<u32>,
    /// For each symbol, its place in `descriptors`, or [`NO_DESCRIPTOR`].
    descriptor_places: Vec<u32>,
    descriptors: Vec<KernelDescriptor>,
}

const NO_DESCRIPTOR: u32 = u32::MAX;

impl ImageSymbols {
    pub(crate) fn copy(file: &[u8], table: &SymbolTable, layout: &Layout) -> Self {
        let mut descriptor_places = vec![NO_DESCRIPTOR; table.count()];
        // A kernel also has a symbol for its entry point.
        let mut data = Vec::with_capacity(table.count() / 2);
        let mut descriptors = Vec::with_capacity(table.count() / 2);
        for (index, place) in descriptor_places.iter_mut().enumerate() {
            let Some(offset) = table.data_offset(file, layout, index) else { continue };
            data.push(index as u32);
            if table.is_kernel(file, index) {
                // Parsing has read every descriptor without an error.
                let Some(descriptor) = KernelDescriptor::at(file, layout, offset) else { continue };
                *place = descriptors.len() as u32;
                descriptors.push(descriptor);
            }
        }
        let (names_in_file, layout) = (table.strings().start as u64, layout.clone());
        let (bytes, table) = table.copy(file);
        Self { bytes, table, names_in_file, layout, data, descriptor_places, descriptors }
    }

    /// The names of all symbols, and where the file has them.
    pub fn names(&self) -> (u64, &[u8]) {
        (self.names_in_file, &self.bytes[self.table.strings()])
    }

    pub fn segments(&self) -> &[Segment] {
        &self.layout.segments
    }

    pub fn image_size(&self) -> u64 {
        self.layout.size
    }

    pub fn initialized_size(&self) -> u64 {
        self.layout.initialized_size()
    }

    pub fn image_alignment(&self) -> u64 {
        self.layout.alignment
    }

    pub fn link_address(&self) -> u64 {
        self.layout.base
    }

    /// The index of each kernel and each variable that lies in the image.
    pub fn data_indices(&self) -> &[u32] {
        &self.data
    }

    pub fn symbol_at(&self, index: u32) -> Option<Symbol<'_>> {
        self.table.get(&self.bytes, &self.layout, index as usize)
    }

    /// The index of the defined symbol of this name, which has no NUL.
    #[inline]
    pub fn symbol_index(&self, name: &[u8]) -> Option<u32> {
        self.table.find(&self.bytes, &self.layout, name).map(|index| index as u32)
    }

    /// The offset of the symbol with this index, if it is a kernel or a variable. It reads no name.
    #[inline]
    pub fn data_offset(&self, index: u32) -> Option<u64> {
        self.table.data_offset(&self.bytes, &self.layout, index as usize)
    }

    /// The descriptor of the symbol with this index, if it is a kernel.
    #[inline]
    pub fn descriptor(&self, index: u32) -> Option<&KernelDescriptor> {
        self.descriptors.get(*self.descriptor_places.get(index as usize)? as usize)
    }

    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'_>> {
        self.data.iter().filter_map(|&index| {
            let (&descriptor, symbol) = (self.descriptor(index)?, self.symbol_at(index)?);
            Some(Kernel::new(symbol.name, symbol.offset?, descriptor))
        })
    }
}
