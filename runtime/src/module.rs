//! Loaded code.

use std::fmt;
use std::sync::Arc;

use hsa_core::code::{Imports, LoadedCode};
use hsa_core::sync::Lazy;
use hsa_loader::{CodeObject, Symbol, SymbolKind};
use zerocopy::IntoBytes;

use crate::buffer::{check_lengths, zeroed_vec};
use crate::constructors::{Destructors, construct};
use crate::host_calls::Formats;
use crate::storage::Storage;
use crate::{Device, Element, Kernel, Params};
use crate::{Error, ErrorKind, Result};

/// The most names that an error suggests.
const SUGGESTIONS: usize = 8;

/// A code object on one GPU. Clones are cheap. It stays loaded while a kernel of it exists or runs.
///
/// Loading runs the constructors of its global variables. Dropping the last of its clones and kernels
/// runs their destructors, after all its work. That waits for them only if no such work is left.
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
    pub(crate) loaded: Arc<Loaded>,
    /// The destructors' own kernels have a module without this.
    destructors: Option<Arc<Destructors>>,
}

pub(crate) struct Loaded {
    pub object: Arc<CodeObject<'static>>,
    pub image: Storage,
    printf_formats: Lazy<Arc<Formats>>,
}

impl Module {
    pub(crate) fn load(device: &Device, file: &[u8]) -> Result<Self> {
        let gpu = device.gpu();
        let load = || {
            let object = gpu.select_code(file)?;
            let imports = Imports::link(&object, |_| None)?;
            device.collect()?;
            let LoadedCode { object, image: place, .. } = gpu.load(object, imports)?;
            let (image, printf_formats) = (Storage::new(device, place), Lazy::default());
            let loaded = Arc::new(Loaded { object, image, printf_formats });
            let module = Self { loaded, destructors: None };
            Ok(Self { destructors: construct(&module)?.map(Arc::new), ..module })
        };
        load()
            .map_err(|error: Error| error.context(format_args!("cannot load the code on {device}")))
    }

    pub(crate) fn printf_formats(&self) -> Result<Arc<Formats>> {
        let read = || {
            Ok(Arc::new(Formats::new(
                &self.loaded.object.metadata().map_err(hsa_core::Error::from)?.printf,
            )))
        };
        self.loaded.printf_formats.get_or_build(read).cloned()
    }

    /// Drops the module, waits for its destructors, and reports their failure.
    ///
    /// If it has destructors, its clones and kernels must be dropped first. Otherwise this fails,
    /// and they run when the last of those goes.
    pub fn unload(self) -> Result<()> {
        let Some(destructors) = self.destructors else { return Ok(()) };
        let in_use = || Error::invalid("the module still has clones or kernels");
        Arc::into_inner(destructors).ok_or_else(in_use)?.run()
    }

    /// The GPU that it is loaded on.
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
    pub fn kernel<P: Params>(&self, name: &str) -> Result<Kernel<P>> {
        let found = self
            .loaded
            .object
            .kernel(name)
            .ok_or_else(|| not_found("kernel", name, self.kernel_names()))?;
        Kernel::new(self, found)
    }

    /// Reads a global variable as an array of `T`, after all work of this module. It blocks, and
    /// fails with [`ErrorKind::Unsubmitted`] if some of that work stays in an open batch.
    pub fn read_global<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let (address, symbol) = self.global(name)?;
        let (size, element) = (symbol.size as usize, size_of::<T>());
        if size.checked_rem(element) != Some(0) {
            return Err(Error::invalid(format!(
                "{name:?} has {size} bytes, which is no multiple of {element}"
            )));
        }
        let mut data = zeroed_vec::<T>(size / element)?;
        // SAFETY: the variable lies in the image.
        unsafe { self.device().gpu().read(address, data.as_mut_bytes()) }?;
        Ok(data)
    }

    /// Overwrites a whole global variable, after all work of this module, as [`Self::read_global`].
    pub fn write_global<T: Element>(&self, name: &str, data: &[T]) -> Result<()> {
        let (address, symbol) = self.global(name)?;
        check_lengths(symbol.size as usize, size_of_val(data))?;
        // SAFETY: the variable lies in the image.
        Ok(unsafe { self.device().gpu().write(address, data.as_bytes()) }?)
    }

    fn global(&self, name: &str) -> Result<(u64, Symbol<'_>)> {
        let object = &self.loaded.object;
        let in_image = |symbol: &Symbol<'_>| {
            let end = symbol.offset.and_then(|offset| offset.checked_add(symbol.size));
            symbol.kind == SymbolKind::Variable && end.is_some_and(|end| end <= object.image_size())
        };
        let symbol = (object.symbol(name).filter(in_image)).ok_or_else(|| {
            not_found("variable", name, object.symbols().filter(in_image).map(|symbol| symbol.name))
        })?;
        // Every dispatch counts as a read of the image, and any of them may change a variable.
        self.loaded.image.wait_for_all_shared()?;
        Ok((self.loaded.image.address + symbol.offset.unwrap_or(0), symbol))
    }
}

/// Suggests the nearest names. One that contains the wanted name may be its mangled form.
fn not_found<'a>(what: &str, wanted: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let start = |name: &str| name.chars().take(64).collect::<String>();
    let distance = |name: &str| match name.contains(wanted) {
        true => 0,
        false => strsim::levenshtein(&start(name), &start(wanted)),
    };
    let mut names: Vec<&str> = names.collect();
    names.sort_by_cached_key(|name| (distance(name), *name));
    let shown: Vec<String> =
        names.iter().take(SUGGESTIONS).map(|name| format!("{name:?}")).collect();
    let known = match names.len() {
        0 => "it has none".to_owned(),
        1..=SUGGESTIONS => format!("it has {}", shown.join(", ")),
        count => format!("the nearest of its {count} are {}", shown.join(", ")),
    };
    Error::new(ErrorKind::NotFound, format!("the code object has no {what} {wanted:?}; {known}"))
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("device", self.device()).finish_non_exhaustive()
    }
}
