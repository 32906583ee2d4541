//! Libraries that the loader has mapped, and changes to their tables before it reads those.

use std::ffi::{CStr, c_char, c_void};
use std::iter;

use object::read::elf::{ProgramHeader, Sym};
use object::{NativeEndian, elf};

use crate::file::{ElfFile, Segment};

/// The public part of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    base: u64,
    name: *const c_char,
    dynamic_section: u64,
    next: *const LinkMap,
    previous: *const LinkMap,
}

impl LinkMap {
    /// The path that it was loaded by. The program's is empty.
    pub fn name(&self) -> &CStr {
        // SAFETY: the loader keeps the string as long as the entry.
        unsafe { CStr::from_ptr(self.name) }
    }

    /// The library of its namespace that was loaded by this path.
    pub fn neighbour(&self, path: &CStr) -> Option<&Self> {
        // SAFETY: the loader keeps the list still while it calls this library.
        let follow = |link: *const Self| unsafe { link.as_ref() };
        let earlier = iter::successors(Some(self), |it| follow(it.previous));
        let later = iter::successors(follow(self.next), |it| follow(it.next));
        earlier.chain(later).find(|it| it.name() == path)
    }

    /// The library with its own file.
    pub fn examine(&self) -> Option<Loaded> {
        if !self.name().is_empty() {
            return self.examine_as(self.name());
        }
        // The first is the loader's own file if that was run as a command.
        self.examine_as(c"/proc/self/exe").or_else(|| {
            // SAFETY: the kernel gives every program this C string.
            self.examine_as(unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _) })
        })
    }

    /// The library with this file, if that has the layout of what is mapped.
    pub fn examine_as(&self, path: &CStr) -> Option<Loaded> {
        let file = ElfFile::open(path)?;
        let dynamic_section = file.segments(elf::PT_DYNAMIC).next()?.p_vaddr(NativeEndian);
        let is_mapped = self.base.wrapping_add(dynamic_section) == self.dynamic_section;
        is_mapped.then_some(Loaded { base: self.base, file })
    }
}

/// A mapped library, and its file.
pub struct Loaded {
    base: u64,
    pub file: ElfFile,
}

impl Loaded {
    /// If it needs symbol versions from the library at `path`, has it need them from the library
    /// called `name`, which is the end of that path. Returns whether it does.
    pub fn need_versions_by_name(&self, path: &CStr, name: &CStr) -> bool {
        self.file.versions_needed_from(path).is_some_and(|need| {
            let folder = (path.count_bytes() - name.count_bytes()) as u32;
            self.overwrite(&need.vn_file, need.vn_file.get(NativeEndian) + folder)
        })
    }

    /// Makes each of its symbols stand for the same one of `original`, which maps the same file.
    /// Returns whether they all do.
    pub fn forward_symbols_to(&self, original: &LinkMap) -> bool {
        let distance = original.base.wrapping_sub(self.base);
        let has_address = |it: &&elf::Sym64<_>| {
            !it.is_undefined(NativeEndian)
                && matches!(it.st_type(), elf::STT_FUNC | elf::STT_OBJECT)
        };
        let symbols = self.file.dynamic_symbols().iter().filter(has_address);
        symbols.filter(|it| !it.is_absolute(NativeEndian)).all(|symbol| {
            self.overwrite(&symbol.st_value, symbol.st_value(NativeEndian).wrapping_add(distance))
        })
    }

    /// Gives a new value to the mapped copy of a field of the file. Returns whether it has that now.
    fn overwrite<Field, Value: Copy + PartialEq>(&self, field: &Field, value: Value) -> bool {
        const { assert!(size_of::<Field>() == size_of::<Value>()) };
        let offset = self.file.offset_of(field);
        let holds = |it: &&Segment| {
            let (start, length) = it.file_range(NativeEndian);
            offset.checked_sub(start).is_some_and(|within| within < length)
        };
        let Some(segment) = self.file.segments(elf::PT_LOAD).find(holds) else { return false };
        let within = offset - segment.p_offset(NativeEndian);
        let target = self.base.wrapping_add(segment.p_vaddr(NativeEndian) + within) as *mut Value;
        // SAFETY: the segment is mapped there. A field is changed once, before the library's code
        // runs or its pages are protected further, so nobody else is using them.
        unsafe {
            let page_size = libc::getauxval(libc::AT_PAGESZ) as usize;
            let page = target.map_addr(|it| it - it % page_size).cast::<c_void>();
            let length = target.add(1).addr() - page.addr();
            if target.read_unaligned() != value
                && libc::mprotect(page, length, libc::PROT_READ | libc::PROT_WRITE) == 0
            {
                target.write_unaligned(value);
                libc::mprotect(page, length, protection(segment));
            }
            target.read_unaligned() == value
        }
    }
}

fn protection(segment: &Segment) -> i32 {
    let rights =
        [(elf::PF_R, libc::PROT_READ), (elf::PF_W, libc::PROT_WRITE), (elf::PF_X, libc::PROT_EXEC)];
    let given =
        rights.into_iter().filter(|&(flag, _)| segment.p_flags(NativeEndian).contains(flag));
    given.map(|(_, right)| right).sum()
}
