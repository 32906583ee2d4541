//! Reads a library's file, without allocating. A file that cannot be understood has nothing in it.

use std::ffi::{CStr, c_int};

use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{self, FileHeader64, ProgramHeader64, Sym64, Verneed};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionTable};

type Header = FileHeader64<NativeEndian>;
pub type Segment = ProgramHeader64<NativeEndian>;

pub struct ElfFile(Mmap);

impl ElfFile {
    /// libc's own `open` and `close` would let a thread be cancelled with the loader's lock held.
    pub fn open(path: &CStr) -> Option<Self> {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
        // SAFETY: the path is a C string, and the descriptor is this function's alone. A library
        // must not change while it is loaded.
        unsafe {
            let fd = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
            let contents = Mmap::map((fd >= 0).then_some(fd as c_int)?);
            libc::syscall(libc::SYS_close, fd);
            contents.ok().map(Self)
        }
    }

    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn sections(&self) -> Option<SectionTable<'_, Header>> {
        Header::parse(self.bytes()).ok()?.sections(NativeEndian, self.bytes()).ok()
    }

    pub fn segments(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        let all = Header::parse(self.bytes())
            .and_then(|header| header.program_headers(NativeEndian, self.bytes()));
        all.unwrap_or_default().iter().filter(move |it| it.p_type(NativeEndian) == kind)
    }

    /// Where in the file a value lies that one of these methods has given.
    pub fn offset_of<T>(&self, value: &T) -> u64 {
        (std::ptr::from_ref(value).addr() - self.bytes().as_ptr().addr()) as u64
    }

    pub fn defines_version(&self, version: &[u8]) -> bool {
        let find = || {
            let sections = self.sections()?;
            let (definitions, link) = sections.gnu_verdef(NativeEndian, self.bytes()).ok()??;
            let strings = sections.strings(NativeEndian, self.bytes(), link).ok()?;
            let mut names = definitions.flatten().filter_map(|(_, mut names)| names.next().ok()?);
            names.find(|name| name.name(NativeEndian, strings) == Ok(version))
        };
        find().is_some()
    }

    /// The record of the symbol versions that it needs from the library of this name.
    pub fn versions_needed_from(&self, library: &CStr) -> Option<&Verneed<NativeEndian>> {
        let sections = self.sections()?;
        let (needs, link) = sections.gnu_verneed(NativeEndian, self.bytes()).ok()??;
        let strings = sections.strings(NativeEndian, self.bytes(), link).ok()?;
        let mut needs = needs.flatten().map(|(need, _)| need);
        needs.find(|need| need.file(NativeEndian, strings) == Ok(library.to_bytes()))
    }

    pub fn dynamic_symbols(&self) -> &[Sym64<NativeEndian>] {
        let table = || self.sections()?.symbols(NativeEndian, self.bytes(), elf::SHT_DYNSYM).ok();
        table().map_or(&[], |table| table.symbols())
    }

    /// The most that it takes of each thread's static block of thread-local storage.
    pub fn static_tls_bytes(&self) -> u64 {
        let size =
            |tls: &Segment| tls.p_memsz(NativeEndian).saturating_add(tls.p_align(NativeEndian));
        self.segments(elf::PT_TLS).next().filter(|_| self.uses_static_tls()).map_or(0, size)
    }

    /// Arm's linkers do not always set the flag, and its descriptors use the block where they can.
    fn uses_static_tls(&self) -> bool {
        let entries = |it: &Segment| it.dynamic(NativeEndian, self.bytes()).ok()?;
        cfg!(target_arch = "aarch64")
            || self.segments(elf::PT_DYNAMIC).filter_map(entries).flatten().any(|entry| {
                entry.tag(NativeEndian) == elf::DT_FLAGS
                    && entry.val(NativeEndian) & elf::DF_STATIC_TLS.0 != 0
            })
    }
}
