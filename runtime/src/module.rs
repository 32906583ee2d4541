//! Loaded code.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use hsa_core::code::{Imports, LoadedCode};
use hsa_core::driver::ParentOnly;
use hsa_core::report::{SourceNames, demangle, shortened};
use hsa_core::sync::Lazy;
use hsa_loader::{CodeObject, ImageSymbols, KernelMetadata, Symbol, SymbolKind};
use zerocopy::IntoBytes;

use crate::buffer::check_lengths;
use crate::constructors::Lifetime;
use crate::host_calls::Formats;
use crate::storage::{Span, Storage};
use crate::{Device, Element, Kernel, Params, Untyped};
use crate::{Error, ErrorKind, Result};

/// The most names that an error suggests.
const SUGGESTIONS: usize = 8;

/// A code object on one GPU. Clones are cheap. It stays loaded while a kernel of it exists or runs,
/// and while a module that [imports from it](Device::load_linked) does.
///
/// The constructors of its global variables run before the first of its kernels, or at
/// [`Self::construct`]. After that, dropping the last of its clones and kernels runs their destructors,
/// behind all its work. That waits for them only if no such work is left.
///
/// ```
/// use hsa::{ErrorKind, In, Out};
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// assert!(module.kernel_names().eq(["saxpy"]));
/// let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
///
/// let wrong = module.kernel::<(f64, In<f32>, Out<f32>)>("saxpy");
/// assert_eq!(wrong.unwrap_err().kind(), ErrorKind::Signature);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Module {
    pub(crate) loaded: Arc<LoadedModule>,
    /// The constructors' and destructors' own kernels have a module without this.
    lifetime: Option<Arc<ParentOnly<Lifetime>>>,
}

pub(crate) struct LoadedModule {
    pub object: CodeObject<'static>,
    /// While these last, the report of a fault names its kernels.
    _symbols: Arc<ImageSymbols>,
    pub image: Storage,
    /// The modules that it imports from, directly or not, each once.
    pub libraries: Vec<Module>,
    printf_formats: Lazy<Arc<Formats>>,
    source_names: OnceLock<SourceNames>,
}

impl Module {
    pub(crate) fn load(device: &Device, file: &[u8], offered: &[&Self]) -> Result<Self> {
        let gpu = device.gpu();
        let object = gpu.select_code(file)?;
        let (imports, libraries) = link(device, &object, offered)?;
        device.free_unused()?;
        let LoadedCode { symbols, image } = gpu.load(&object, &imports)?;
        let object = object.into_owned();
        device.runtime().caches().note_host_write();
        let loaded = Arc::new(LoadedModule {
            image: Storage::new(device, image, object.image_size() as usize),
            object,
            _symbols: symbols,
            libraries,
            printf_formats: Lazy::default(),
            source_names: OnceLock::new(),
        });
        let module = Self { loaded, lifetime: None };
        let lifetime = Lifetime::of(&module)?;
        let lifetime = lifetime.map(|it| Arc::new(ParentOnly::new(gpu.render.fork_mark(), it)));
        Ok(Self { lifetime, ..module })
    }

    pub(crate) fn has_constructors_or_destructors(&self) -> bool {
        self.lifetime.is_some()
    }

    /// Runs the constructors of its global variables, after those of its libraries, and waits for
    /// them. They run once, and every call returns their outcome. The first submission of one of its
    /// kernels does this too, so it is needed only to reach a variable before that.
    ///
    /// # Safety
    ///
    /// The constructors stay inside their own memory, and so will the destructors, with whatever the
    /// variables hold when the module is dropped.
    pub unsafe fn construct(&self) -> Result<()> {
        self.device().gpu().render.check_owner()?;
        let modules = self.loaded.libraries.iter().chain([self]);
        // SAFETY: the caller vouches for the constructors and the destructors.
        modules.filter_map(|it| it.lifetime.as_ref()).try_for_each(|it| unsafe { it.begin() })
    }

    pub(crate) fn printf_formats(&self) -> Result<Arc<Formats>> {
        let read = || Ok(Arc::new(Formats::new(&self.loaded.object.metadata()?.printf)));
        self.loaded.printf_formats.get_or_build(read).cloned()
    }

    /// Drops the module, waits for its destructors, and reports their failure.
    ///
    /// If it has destructors, its clones, its kernels and the modules that import from it must be
    /// dropped first. Otherwise this fails, and they run when the last of those goes.
    pub fn unload(self) -> Result<()> {
        let Some(lifetime) = self.lifetime.filter(|it| it.has_destructors()) else { return Ok(()) };
        let in_use =
            || Error::invalid("the module still has clones or kernels, or is imported from");
        Arc::into_inner(lifetime).ok_or_else(in_use)?.end()
    }

    /// The GPU that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.loaded.image.device
    }

    /// The names of its kernels. C++ names are mangled.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.loaded.object.kernels().map(|kernel| kernel.name)
    }

    /// Finds a kernel, and checks `P` against the count, kinds and sizes of its parameters.
    ///
    /// `P` is a tuple such as `(f32, In<f32>, Out<f32>)`, or [`Untyped`](super::Untyped).
    ///
    /// `name` is its symbol, or its name in C++ or Rust. That may be whole, as
    /// `void scale<float>(float*)`, or as short as `scale<float>` or `scale` if only one kernel fits.
    pub fn kernel<P: Params>(&self, name: &str) -> Result<Kernel<P>> {
        let object = &self.loaded.object;
        let found = match object.kernel(name) {
            Some(found) => found,
            None => {
                let names =
                    self.loaded.source_names.get_or_init(|| SourceNames::of(self.kernel_names()));
                let found = names.symbol(name)?.and_then(|symbol| object.kernel(symbol));
                found.ok_or_else(|| self.no_kernel(name))?
            }
        };
        Kernel::new(self, found, object.kernel_metadata(found.name)?)
    }

    fn no_kernel(&self, name: &str) -> Error {
        let names: Vec<_> = self.kernel_names().map(demangle).collect();
        not_found("kernel", name, names.iter().map(|it| &**it))
    }

    /// The kernel that `metadata` names, for one that has none of its own. Its arguments must lie
    /// within its `kernarg_segment_size`, or a dispatch panics.
    #[doc(hidden)]
    pub fn kernel_with_metadata(&self, metadata: KernelMetadata) -> Result<Kernel<Untyped>> {
        let found = (self.loaded.object.kernel(&metadata.name))
            .ok_or_else(|| self.no_kernel(&metadata.name))?;
        Kernel::new(self, found, metadata)
    }

    /// Reads a global variable as an array of `T`, after all work of this module. It blocks, and
    /// fails with [`ErrorKind::Unsubmitted`] if some of that work stays in an open batch. It
    /// also fails if the module has constructors that have [yet to run](Self::construct).
    pub fn read_global<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let variable = self.idle_global(name)?;
        let (size, element) = (variable.bytes(), size_of::<T>());
        if size.checked_rem(element) != Some(0) {
            return Err(Error::invalid(format!(
                "{:?} has {size} bytes, which is no multiple of {element}",
                shortened(name)
            )));
        }
        variable.to_vec(size / element)
    }

    /// Overwrites a whole global variable, after all work of this module, as [`Self::read_global`].
    pub fn write_global<T: Element>(&self, name: &str, data: &[T]) -> Result<()> {
        let variable = self.idle_global(name)?;
        check_lengths(variable.bytes(), size_of_val(data))?;
        // SAFETY: the variable lies in the image, whose work has ended.
        unsafe { variable.write_idle(data.as_bytes()) }
    }

    /// The address of a global variable on the GPU, for a [`Pointer`](crate::Pointer). The runtime
    /// does not see uses through it.
    pub fn global_address(&self, name: &str) -> Result<u64> {
        self.global(name).map(Span::expose)
    }

    fn idle_global(&self, name: &str) -> Result<Span<'_>> {
        let variable = self.global(name)?;
        self.lifetime.iter().try_for_each(|lifetime| lifetime.check_constructed())?;
        // Every dispatch counts as a read of the image, and any of them may change a variable.
        self.loaded.image.wait_for_all_shared()?;
        Ok(variable)
    }

    fn global(&self, name: &str) -> Result<Span<'_>> {
        let object = &self.loaded.object;
        let in_image = |symbol: &Symbol<'_>| {
            let end = symbol.offset.and_then(|offset| offset.checked_add(symbol.size));
            symbol.kind == SymbolKind::Variable && end.is_some_and(|end| end <= object.image_size())
        };
        let symbol = (object.symbol(name).filter(in_image)).ok_or_else(|| {
            not_found("variable", name, object.symbols().filter(in_image).map(|symbol| symbol.name))
        })?;
        Ok(self
            .loaded
            .image
            .whole()
            .slice(symbol.offset.unwrap_or(0) as usize, symbol.size as usize))
    }
}

/// Finds the object's imports in `offered`, and returns the modules that it then depends on.
fn link(
    device: &Device,
    object: &CodeObject<'_>,
    offered: &[&Module],
) -> Result<(Imports, Vec<Module>)> {
    offered.iter().try_for_each(|library| library.device().check_is(device, "a library"))?;
    let mut is_used = vec![false; offered.len()];
    let imports = Imports::link(object, |name| {
        offered.iter().zip(&mut is_used).find_map(|(library, is_used)| {
            let offset = library.loaded.object.symbol(name)?.offset?;
            *is_used = true;
            Some(library.loaded.image.address + offset)
        })
    })?;
    let mut seen = HashSet::new();
    let libraries = (offered.iter().zip(is_used).filter(|&(_, is_used)| is_used))
        .flat_map(|(&library, _)| library.loaded.libraries.iter().chain([library]))
        .filter(|library| seen.insert(Arc::as_ptr(&library.loaded)));
    Ok((imports, libraries.cloned().collect()))
}

/// Suggests the nearest names. One that contains the wanted name may be its longer form.
fn not_found<'a>(what: &str, wanted: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let start = |name: &str| name.chars().take(64).collect::<String>();
    let distance = |name: &str| match name.contains(wanted) {
        true => 0,
        false => strsim::levenshtein(&start(name), &start(wanted)),
    };
    let mut names: Vec<&str> = names.collect();
    names.sort_by_cached_key(|name| (distance(name), *name));
    let shown: Vec<String> =
        names.iter().take(SUGGESTIONS).map(|name| format!("{:?}", shortened(name))).collect();
    let known = match names.len() {
        0 => "it has none".to_owned(),
        1..=SUGGESTIONS => format!("it has {}", shown.join(", ")),
        count => format!("the nearest of its {count} are {}", shown.join(", ")),
    };
    let wanted = shortened(wanted);
    Error::new(ErrorKind::NotFound, format!("the code object has no {what} {wanted:?}; {known}"))
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("device", self.device()).finish_non_exhaustive()
    }
}
