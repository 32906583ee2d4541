//! A checked code object.

use std::borrow::Cow;
use std::fmt;

use crate::descriptor::DESCRIPTOR_SUFFIX;
use crate::elf::{Dynamic, Header, Layout, Relocations, SymbolTable};
use crate::metadata::Notes;
use crate::{
    Bundle, Error, ImageSymbols, Kernel, KernelMetadata, Metadata, Mismatch, Result, Segment,
    Symbol, SymbolKind, TargetId, limits,
};

/// A linked AMDGPU ELF file whose headers, symbols, descriptors and relocations have been checked.
///
/// It borrows or owns the file's bytes. Parsing allocates nothing for each symbol, and metadata is
/// decoded only on request.
///
/// ```
/// let object = hsa_loader::CodeObject::parse(std::fs::read("tests/objects/sample-v5.hsaco")?)?;
/// assert_eq!((object.version(), object.target().processor().name()), (5, "gfx1100"));
/// for kernel in object.kernels() {
///     let metadata = object.kernel_metadata(kernel.name)?;
///     println!("{:?} uses {} vector registers", kernel.name, metadata.vgpr_count);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct CodeObject<'a> {
    file: Cow<'a, [u8]>,
    version: u8,
    target: TargetId,
    generic_version: u8,
    layout: Layout,
    symbols: SymbolTable,
    relocations: Relocations,
    notes: Notes,
}

impl<'a> CodeObject<'a> {
    /// Checks a code object, given as a `&[u8]` or a `Vec<u8>`.
    pub fn parse(file: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        Self::check(file.into())
    }

    fn check(file: Cow<'a, [u8]>) -> Result<Self> {
        limits::check("the code object's size", file.len() as u64, limits::OBJECT_SIZE)?;
        let header = Header::parse(&file)?;
        let version = header.version;
        let target = TargetId::from_elf_flags(header.flags, version)?;
        let generic_version = if version >= 6 { (header.flags >> 24) as u8 } else { 0 };
        let layout = Layout::parse(&header)?;
        let padding = layout.initialized_size().saturating_sub(file.len() as u64);
        limits::check("the padding between the segments", padding, limits::IMAGE_PADDING)?;
        let dynamic = Dynamic::parse(&file, &header, &layout)?;
        let check_kernel =
            |name: &str, offset| Kernel::read(&file, &layout, name, offset).map(drop);
        let symbols = SymbolTable::parse(&file, &dynamic, &layout, check_kernel)?;
        let relocations = Relocations::parse(&file, &dynamic, &layout, &symbols)?;
        let notes = Notes::locate(&file, &header)?;
        Ok(Self { file, version, target, generic_version, layout, symbols, relocations, notes })
    }

    /// Takes a code object that runs on `gpu`, or a bundle and the best such object in it.
    pub fn for_gpu(file: &'a [u8], gpu: TargetId) -> Result<Self> {
        let object = if Bundle::is_bundle(file) {
            Self::check(Bundle::parse(file)?.into_best_entry(gpu)?)?
        } else {
            Self::parse(file)?
        };
        object.check_compatible(gpu)?;
        Ok(object)
    }

    /// Copies the bytes if they are borrowed. Nothing is checked again.
    #[must_use]
    pub fn into_owned(self) -> CodeObject<'static> {
        CodeObject {
            file: Cow::Owned(self.file.into_owned()),
            version: self.version,
            target: self.target,
            generic_version: self.generic_version,
            layout: self.layout,
            symbols: self.symbols,
            relocations: self.relocations,
            notes: self.notes,
        }
    }

    /// The ELF file.
    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    /// The ELF file, copied only if it is borrowed.
    #[doc(hidden)]
    pub fn into_bytes(self) -> Vec<u8> {
        self.file.into_owned()
    }

    /// The code object version: 3 to 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// What the code was built for.
    pub fn target(&self) -> TargetId {
        self.target
    }

    /// The version of the generic processor that the code was built for; 0 for a real processor.
    pub fn generic_version(&self) -> u8 {
        self.generic_version
    }

    /// Checks that the code runs on `gpu` (L2).
    pub fn check_compatible(&self, gpu: TargetId) -> Result<()> {
        let incompatible = |mismatch| Error::Incompatible { object: self.target, gpu, mismatch };
        self.target.runs_on(gpu).map_err(incompatible)?;
        let found = self.generic_version;
        match gpu.processor().min_generic_version() {
            Some(needed) if self.target.processor().is_generic() && found < needed => {
                Err(incompatible(Mismatch::GenericVersion { found, needed }))
            }
            _ => Ok(()),
        }
    }

    /// The loadable segments, in ascending order.
    pub fn segments(&self) -> &[Segment] {
        &self.layout.segments
    }

    /// The bytes of GPU memory that the loaded object takes.
    pub fn image_size(&self) -> u64 {
        self.layout.size
    }

    /// The length of the image without the zero-initialised variables at its end.
    pub fn initialized_size(&self) -> u64 {
        self.layout.initialized_size()
    }

    /// What the load address must be a multiple of.
    pub fn image_alignment(&self) -> u64 {
        self.layout.alignment
    }

    /// The ELF address of the image's first byte, usually 0. The load address minus this is the
    /// load delta that debuggers want.
    pub fn link_address(&self) -> u64 {
        self.layout.base
    }

    /// Writes the image as it must be at `load_address`, and zeroes the rest of `image`.
    ///
    /// `image` needs [`initialized_size`](Self::initialized_size) bytes. If it has fewer than
    /// [`image_size`](Self::image_size), the caller zeroes the remainder on the GPU. It is never
    /// read, so it may be write-combined memory.
    ///
    /// `resolve` is asked once for the address of each of the [`imports`](Self::imports).
    pub fn write_image(
        &self,
        image: &mut [u8],
        load_address: u64,
        mut resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<()> {
        let Self { file, layout, symbols, .. } = self;
        let (given, needed) = (image.len() as u64, self.initialized_size());
        if given < needed {
            return Err(Error::Placement(format!("it needs {needed} bytes and was given {given}")));
        }
        let Layout { size, alignment, .. } = *layout;
        if !load_address.is_multiple_of(alignment) || load_address.checked_add(size).is_none() {
            return Err(Error::Placement(format!(
                "{size} bytes aligned to {alignment} cannot start at {load_address:#x}"
            )));
        }
        layout.copy(file, image);
        self.relocations.apply(file, layout, symbols, image, load_address, &mut resolve)
    }

    /// Every symbol that is visible outside the object, defined or not.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.symbols.count() as u32).filter_map(|index| self.symbol_at(index))
    }

    /// The symbol with this [`index`](Symbol::index).
    pub fn symbol_at(&self, index: u32) -> Option<Symbol<'_>> {
        self.symbols.get(&self.file, &self.layout, index as usize)
    }

    /// The defined symbol with exactly this name, found through the file's hash table.
    pub fn symbol(&self, name: &str) -> Option<Symbol<'_>> {
        let index = self.symbols.find(&self.file, &self.layout, name.as_bytes())?;
        self.symbol_at(index as u32).filter(|symbol| symbol.name == name)
    }

    /// Copies what serves queries once the file is gone.
    #[doc(hidden)]
    pub fn image_symbols(&self) -> ImageSymbols {
        ImageSymbols::copy(&self.file, &self.symbols, &self.layout)
    }

    /// The undefined symbols that relocations use. All but the weak ones are needed to load.
    pub fn imports(&self) -> impl Iterator<Item = Symbol<'_>> {
        let mut is_used = vec![false; self.symbols.count()];
        self.relocations.symbols(&self.file, &self.layout).for_each(|index| is_used[index] = true);
        let used = (0..).zip(is_used).filter(|&(_, is_used)| is_used);
        used.filter_map(|(index, _)| self.symbol_at(index)).filter(|symbol| !symbol.defined)
    }

    /// Every kernel, in the order of the symbol table.
    pub fn kernels(&self) -> impl Iterator<Item = Kernel<'_>> {
        self.symbols().filter_map(|symbol| self.kernel_of(symbol))
    }

    /// The kernel of this name, given with or without `.kd`.
    pub fn kernel(&self, name: &str) -> Option<Kernel<'_>> {
        self.kernel_of(self.symbol(&descriptor_symbol(name))?)
    }

    /// The kernel that one of this object's symbols defines, if it defines one.
    pub fn kernel_of<'s>(&self, symbol: Symbol<'s>) -> Option<Kernel<'s>> {
        let offset = symbol.offset.filter(|_| symbol.kind == SymbolKind::Kernel)?;
        // Parsing has read every descriptor without an error.
        Kernel::read(&self.file, &self.layout, symbol.name, offset).ok()
    }

    /// Decodes the metadata of one kernel, named with or without `.kd`.
    ///
    /// The first call passes over all the metadata to index it; later ones read only their kernel.
    pub fn kernel_metadata(&self, name: &str) -> Result<KernelMetadata> {
        (self.notes.kernel(&self.file, &descriptor_symbol(name))?)
            .ok_or_else(|| Error::NoKernelMetadata(name.into()))
    }

    /// Decodes all the metadata. It is empty if the object has none.
    pub fn metadata(&self) -> Result<Metadata> {
        self.notes.all(&self.file)
    }
}

fn descriptor_symbol(kernel: &str) -> Cow<'_, str> {
    if kernel.ends_with(DESCRIPTOR_SUFFIX) {
        kernel.into()
    } else {
        [kernel, DESCRIPTOR_SUFFIX].concat().into()
    }
}

impl fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodeObject")
            .field("version", &self.version)
            .field("target", &self.target)
            .field("image_size", &self.layout.size)
            .finish_non_exhaustive()
    }
}
