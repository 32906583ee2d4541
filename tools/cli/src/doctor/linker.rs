//! Finds shared libraries as the dynamic linker would, by reading files. Nothing is loaded, since
//! that would run the code that may be what crashes.

use std::ffi::CStr;
use std::fs;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionTable};

use super::Machine;
use crate::files;

const DEFAULT_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

pub struct Linker<'a> {
    machine: &'a Machine,
    /// Names and paths from `ldconfig`.
    cache: Vec<(String, PathBuf)>,
}

/// A 64-bit shared library.
pub struct SharedLibrary {
    pub path: PathBuf,
    /// What led the linker to it.
    pub found_by: String,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// Whether its own search path is an `RPATH`, which beats `LD_LIBRARY_PATH`.
    search_first: bool,
    search: Vec<PathBuf>,
    file: Mmap,
}

impl<'a> Linker<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let cache = fs::read(machine.host.locate("/etc/ld.so.cache")).unwrap_or_default();
        Self { machine, cache: cache_entries(&cache).unwrap_or_default() }
    }

    /// The entries of a list of paths in a variable.
    fn listed(&self, variable: &str, separators: &[char]) -> Vec<&'a str> {
        let list = self.machine.variables.get(variable).into_iter();
        list.flat_map(|list| list.split(separators)).filter(|entry| !entry.is_empty()).collect()
    }

    /// The library that `user`, or a program, gets when it asks for `name`.
    pub fn find(&self, name: &str, user: Option<&SharedLibrary>) -> Option<SharedLibrary> {
        let preloaded = self.listed("LD_PRELOAD", &[':', ' ']).into_iter();
        let mut preloaded = preloaded.filter_map(|entry| self.search(entry, None));
        match preloaded.find(|library| library.soname.as_deref() == Some(name)) {
            Some(library) => Some(SharedLibrary { found_by: "LD_PRELOAD".into(), ..library }),
            None => self.search(name, user),
        }
    }

    fn search(&self, name: &str, user: Option<&SharedLibrary>) -> Option<SharedLibrary> {
        let host = &self.machine.host;
        if name.contains('/') {
            return self.open(&host.locate(name), "its path");
        }
        let own = |first| {
            let user = user.filter(|user| user.search_first == first)?;
            let found_by = format!("the search path in {}", user.name());
            user.search.iter().find_map(|folder| self.open(&folder.join(name), &found_by))
        };
        let among = |folders: &[&str], found_by| {
            folders.iter().find_map(|folder| self.open(&host.locate(folder).join(name), found_by))
        };
        let mut cached = self.cache.iter().filter(|(key, _)| key == name);
        own(true)
            .or_else(|| among(&self.listed("LD_LIBRARY_PATH", &[':', ';']), "LD_LIBRARY_PATH"))
            .or_else(|| own(false))
            .or_else(|| cached.find_map(|(_, path)| self.open(&host.locate(path), "ld.so.cache")))
            .or_else(|| among(&DEFAULT_FOLDERS, "the default path"))
    }

    /// `None` for whatever the linker would pass over.
    pub fn open(&self, path: &Path, found_by: &str) -> Option<SharedLibrary> {
        let mut library = SharedLibrary {
            file: files::map(path).ok()?,
            path: path.to_owned(),
            found_by: found_by.into(),
            soname: None,
            needed: Vec::new(),
            search_first: true,
            search: Vec::new(),
        };
        let (endian, sections) = sections(&library.file)?;
        let table = sections.dynamic_table(endian, &*library.file).ok()?;
        let (mut rpath, mut runpath) = (None, None);
        for entry in table.iter() {
            let text = || table.string(entry).ok().map(lossy);
            match entry.tag {
                elf::DT_SONAME => library.soname = text(),
                elf::DT_NEEDED => library.needed.extend(text()),
                elf::DT_RPATH => rpath = text(),
                elf::DT_RUNPATH => runpath = text(),
                _ => {}
            }
        }
        library.search_first = runpath.is_none();
        for folder in runpath.or(rpath).iter().flat_map(|list| list.split(':')) {
            let relative = folder.strip_prefix("$ORIGIN").or(folder.strip_prefix("${ORIGIN}"));
            library.search.push(match relative {
                Some(rest) => path.parent()?.join(rest.trim_start_matches('/')),
                None => self.machine.host.locate(folder),
            });
        }
        Some(library)
    }
}

impl SharedLibrary {
    pub fn name(&self) -> String {
        lossy(self.path.file_name().unwrap_or_default().as_encoded_bytes())
    }

    pub fn section(&self, name: &str) -> Option<&[u8]> {
        let (endian, sections) = sections(&self.file)?;
        let (_, section) = sections.section_by_name(endian, name.as_bytes())?;
        object::read::elf::SectionHeader::data(section, endian, &*self.file).ok()
    }

    /// The symbol versions that it needs of the library `name`, such as `GLIBCXX_3.4.32`.
    pub fn versions_needed(&self, name: &str) -> Option<Vec<String>> {
        let (endian, sections) = sections(&self.file)?;
        let (mut needs, link) = sections.gnu_verneed(endian, &*self.file).ok()??;
        let strings = sections.strings(endian, &*self.file, link).ok()?;
        while let Some((need, versions)) = needs.next().ok()? {
            if need.file(endian, strings).ok()? == name.as_bytes() {
                return versions.map(|it| it.ok()?.name(endian, strings).ok().map(lossy)).collect();
            }
        }
        None
    }

    pub fn versions_defined(&self) -> Option<Vec<String>> {
        let (endian, sections) = sections(&self.file)?;
        let (definitions, link) = sections.gnu_verdef(endian, &*self.file).ok()??;
        let strings = sections.strings(endian, &*self.file, link).ok()?;
        definitions
            .map(|it| it.ok()?.1.next().ok()??.name(endian, strings).ok().map(lossy))
            .collect()
    }
}

fn sections(file: &[u8]) -> Option<(Endianness, SectionTable<'_, FileHeader64<Endianness>>)> {
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    Some((endian, header.sections(endian, file).ok()?))
}

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

/// Reads glibc's format: a 48-byte header with the count at byte 20, then entries of 24 bytes with
/// the offsets of a name and a path at bytes 4 and 8. Before glibc 2.32 an older table precedes it.
fn cache_entries(file: &[u8]) -> Option<Vec<(String, PathBuf)>> {
    let cache = &file[memchr::memmem::find(file, b"glibc-ld.so.cache1.1")?..];
    let word = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let text = |at| {
        CStr::from_bytes_until_nul(cache.get(word(at)?..)?).ok().map(|it| lossy(it.to_bytes()))
    };
    let starts = (0..word(20)?).map(|index| 48 + 24 * index);
    starts.map(|start| Some((text(start + 4)?, text(start + 8)?.into()))).collect()
}
