//! The HSA runtime that a program is given.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::read::elf::{Dyn, ElfFile64};
use object::{Architecture, NativeEndian, Object, ObjectSymbol, ReadCache, elf};

use super::links;

/// What clients call the runtime: its SONAME, and the name that libomptarget opens.
pub const NAMES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];

/// A process has one copy of each of these. A runtime that is shipped with its own needs them, but
/// a C++ program would load the system's first, which may be too old.
const COMPILER_LIBRARIES: [&str; 2] = ["libstdc++.so.6", "libgcc_s.so.1"];

const HOST: Architecture =
    if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

type Elf<'data> = ElfFile64<'data, NativeEndian, &'data ReadCache<File>>;

/// A library that has been seen to be an HSA runtime.
pub struct RuntimeLibrary {
    path: PathBuf,
    searches_own_folder: bool,
}

impl RuntimeLibrary {
    /// Checks the file, because the dynamic loader only warns about a preload that it cannot use,
    /// and the program would go on with some other runtime.
    pub fn open(path: &Path) -> Result<Self> {
        Self::examine(path).with_context(|| format!("cannot use {path:?} as the HSA runtime"))
    }

    fn examine(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        ensure!(path.is_file(), "it is not a file; name the {} itself", NAMES[0]);
        let contents = ReadCache::new(File::open(&path)?);
        let library = Elf::parse(&contents).context("it is not a 64-bit shared library")?;
        ensure!(library.architecture() == HOST, "it is built for {:?}", library.architecture());
        let mut exports = library.dynamic_symbols().filter(ObjectSymbol::is_definition);
        ensure!(exports.any(|symbol| symbol.name() == Ok("hsa_init")), "it has no hsa_init");
        Ok(Self { searches_own_folder: searches_own_folder(&library)?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A folder for the library path that offers the runtime under both names, and none of the
    /// other libraries that it was installed among.
    pub fn search_folder(&self) -> Result<PathBuf> {
        let home = self.path.parent().unwrap_or(&self.path);
        let has_name = |name| home.join(name).canonicalize().is_ok_and(|found| found == self.path);
        if home.ends_with("lib/hsa") && NAMES.into_iter().all(has_name) {
            return Ok(home.to_owned());
        }
        let companions = COMPILER_LIBRARIES
            .map(|name| (name, home.join(name)))
            .into_iter()
            .filter(|(_, path)| self.searches_own_folder && path.exists());
        let names = NAMES.map(|name| (name, self.path.clone()));
        links::folder(&self.path, names.into_iter().chain(companions))
    }
}

fn searches_own_folder(library: &Elf) -> object::Result<bool> {
    let (sections, data) = (library.elf_section_table(), library.data());
    let Some((entries, strings)) = sections.dynamic(NativeEndian, data)? else { return Ok(false) };
    let strings = sections.strings(NativeEndian, data, strings)?;
    Ok(entries
        .iter()
        .filter(|entry| matches!(entry.tag(NativeEndian), elf::DT_RPATH | elf::DT_RUNPATH))
        .filter_map(|entry| entry.string(NativeEndian, strings).ok())
        .any(|list| String::from_utf8_lossy(list).contains("ORIGIN")))
}
