//! The builder that a build script fills in.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::settings::Settings;
use crate::{Error, Language, pipeline};

/// The sources, targets and flags of one bundle of kernels.
///
/// Relative paths start at the package's root, where cargo runs its build script.
///
/// ```no_run
/// use hsa_build::{Build, Language};
///
/// Build::new()
///     .file("kernels/attention.hip")
///     .include("kernels/include")
///     .define("TILE", "32")
///     .flag_for(Language::Hip, "-std=c++20")
///     .rust_type("half", "half::f16")
///     .targets(["gfx942", "gfx11-generic"])
///     .compile("attention");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build(Settings);

impl Build {
    /// A build with no files and no targets yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source file, whose extension gives its [`Language`].
    ///
    /// All files are linked into one code object, so they can call each other's functions, and no
    /// two may define the same name.
    pub fn file(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.0.files.push(file.as_ref().to_owned());
        self
    }

    /// Adds several source files.
    pub fn files(&mut self, files: impl IntoIterator<Item: AsRef<Path>>) -> &mut Self {
        files.into_iter().fold(self, Self::file)
    }

    /// Adds a chip such as `gfx1100` or `gfx90a:xnack-`, or a family such as `gfx11-generic`.
    ///
    /// The variable `HSA_BUILD_TARGETS` replaces the whole list.
    pub fn target(&mut self, target: impl AsRef<str>) -> &mut Self {
        self.0.targets.push(target.as_ref().to_owned());
        self
    }

    /// Adds several chips or families.
    pub fn targets(&mut self, targets: impl IntoIterator<Item: AsRef<str>>) -> &mut Self {
        targets.into_iter().fold(self, Self::target)
    }

    /// Adds a folder in which to look for headers.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.flag("-I").flag(folder.as_ref())
    }

    /// Defines a macro. With `None` its value is 1.
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.flag(format!("-D{name}={}", value.into().unwrap_or("1")))
    }

    /// Passes one argument to clang, for every file and for generating the code.
    ///
    /// It follows the defaults, which are `-O3 -Wall` in every profile, and so overrides them.
    pub fn flag(&mut self, flag: impl AsRef<OsStr>) -> &mut Self {
        self.0.flags.push((None, OsString::from(&flag)));
        self
    }

    /// Passes one argument to clang, for reading the files of one language.
    pub fn flag_for(&mut self, language: Language, flag: impl AsRef<OsStr>) -> &mut Self {
        self.0.flags.push((Some(language), OsString::from(&flag)));
        self
    }

    /// Has the bindings use your own type for a struct or an enum, or for `half` or `bfloat16`.
    ///
    /// `name` is as in the source, with its namespaces. `path` is Rust, such as `crate::Particle`.
    /// The type must have zerocopy's traits, and the bindings assert that it has the right size.
    pub fn rust_type(&mut self, name: &str, path: &str) -> &mut Self {
        self.0.rust_types.insert(name.to_owned(), path.to_owned());
        self
    }

    /// Whether the bundle keeps its debug information. By default, cargo's profile decides.
    pub fn debug(&mut self, debug: bool) -> &mut Self {
        self.0.debug = Some(debug);
        self
    }

    /// Writes to this folder, and not to cargo's `OUT_DIR`.
    pub fn out_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.0.out_dir = Some(folder.as_ref().to_owned());
        self
    }

    /// Writes the code to `NAME.bundle` and the bindings to `NAME.rs`, in `OUT_DIR`.
    ///
    /// It has cargo show the compiler's warnings, and run the script again when a source or a
    /// header changes. If it fails, it prints why and ends the process.
    pub fn compile(&self, name: &str) {
        if let Err(error) = self.try_compile(name) {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    }

    /// As [`compile`](Self::compile), but returns the error.
    pub fn try_compile(&self, name: &str) -> Result<(), Error> {
        pipeline::run(&self.0, name)
    }
}
