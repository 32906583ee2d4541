//! Shared libraries, through the dynamic loader. None is ever closed: a tool's code may be on the
//! stack of the very `hsa_shut_down` that stops it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

use crate::sync::rank;

#[derive(PartialEq)]
pub struct SharedLibrary(NonNull<c_void>);

fn last_error() -> String {
    // SAFETY: the text is this thread's, and lasts until its next call of the loader.
    let text =
        NonNull::new(unsafe { libc::dlerror() }).map(|it| unsafe { CStr::from_ptr(it.as_ptr()) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

impl SharedLibrary {
    pub fn open(name: &CStr) -> Result<Self, String> {
        Self::open_with(name, libc::RTLD_LAZY)
    }

    fn open_with(name: &CStr, flags: c_int) -> Result<Self, String> {
        // Its constructors may call anything.
        rank::assert_none_held();
        // SAFETY: the user has asked for this library's code to run, or it runs already.
        NonNull::new(unsafe { libc::dlopen(name.as_ptr(), flags) }).map(Self).ok_or_else(last_error)
    }

    /// The address of a symbol of this library, or of one that it needs.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the library is open.
        let address = NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) });
        if address.is_none() {
            // The program must not find our error later.
            last_error();
        }
        address
    }

    /// As [`Self::symbol`], for a function.
    ///
    /// # Safety
    ///
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the caller has named the function's type.
        self.symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// The loaded libraries that define a symbol themselves, each with its name and the address.
    pub fn defining(symbol: &CStr) -> Vec<(CString, Self, NonNull<c_void>)> {
        let confirm = |name: CString| {
            let library = Self::open_with(&name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
            let address = library.symbol(symbol)?;
            (owner(address)? == name).then_some((name, library, address))
        };
        likely_definers(symbol)
            .into_iter()
            .filter(|it| !it.is_empty())
            .filter_map(confirm)
            .collect()
    }
}

/// The file of the program or library that offers a symbol to all others, if one does.
pub fn global_definer(symbol: &CStr) -> Option<CString> {
    likely_definers(symbol).first()?;
    // A null name stands for the program, and for every library whose symbols are global.
    // SAFETY: it loads nothing.
    let everything = NonNull::new(unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) })?;
    owner(SharedLibrary(everything).symbol(symbol)?)
}

/// The names of the libraries that may define a symbol. The program's is empty.
///
/// Asking the loader about every library would slow each start, and would take a lock that another
/// thread's `dlopen` may hold. So it is asked only about these.
fn likely_definers(symbol: &CStr) -> Vec<CString> {
    let mut names = Vec::new();
    any_loaded(|library| {
        names.extend(library.may_define(symbol).then(|| library.path().to_owned()));
        false
    });
    names
}

fn owner(address: NonNull<c_void>) -> Option<CString> {
    // SAFETY: zeros are a valid `Dl_info`, and after success it names a loaded library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address.as_ptr(), &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

/// Whether `test` holds for the program or a library. It must not call the dynamic loader.
pub fn any_loaded<F: FnMut(&Loaded) -> bool>(mut test: F) -> bool {
    unsafe extern "C" fn visit<F: FnMut(&Loaded) -> bool>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        test: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object that stays mapped during this call, and passes on
        // the closure that it was given.
        unsafe { (*test.cast::<F>())(&Loaded(&*info)).into() }
    }
    // SAFETY: the callback takes its data for the closure, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit::<F>), (&raw mut test).cast()) != 0 }
}

/// The program or a library, while the loader keeps it mapped.
pub struct Loaded<'a>(&'a libc::dl_phdr_info);

impl Loaded<'_> {
    fn path(&self) -> &CStr {
        // SAFETY: the loader gives every object a name, which may be empty.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    pub fn file_name(&self) -> &[u8] {
        self.path().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// False only if it does not define the symbol.
    pub fn may_define(&self, symbol: &CStr) -> bool {
        // SAFETY: the table is that of a mapped object.
        self.hash_table().is_none_or(|table| unsafe { has_hash(table, gnu_hash(symbol)) })
    }

    /// Whether its constants include these bytes. Linkers put constants in the segment that has the
    /// unwinding tables, so the others, which may be huge, are not read.
    pub fn has_constant(&self, bytes: &[u8]) -> bool {
        let Some(tables) = self.segments(libc::PT_GNU_EH_FRAME).next() else { return false };
        let holds_tables =
            |it: &&libc::Elf64_Phdr| tables.p_vaddr.wrapping_sub(it.p_vaddr) < it.p_filesz;
        self.segments(libc::PT_LOAD).find(holds_tables).is_some_and(|segment| {
            let (start, size) = (self.address_of(segment) as *const c_void, segment.p_filesz);
            // SAFETY: the segment is mapped, and readable since the unwinder reads it.
            !unsafe { libc::memmem(start, size as usize, bytes.as_ptr().cast(), bytes.len()) }
                .is_null()
        })
    }

    /// Whether it is linked against the runtime, and takes this symbol from there.
    pub fn imports_from_runtime(&self, symbol: &CStr) -> bool {
        const DT_NEEDED: u64 = 1;
        const DT_STRTAB: u64 = 5;
        const DT_STRSZ: u64 = 10;
        let (Some(start), Some(size)) =
            (self.dynamic_address(DT_STRTAB), self.dynamic(DT_STRSZ).next())
        else {
            return false;
        };
        // SAFETY: the loader reads the object's names from this table.
        let names = unsafe { std::slice::from_raw_parts(start as *const u8, size as usize) };
        let is_runtime =
            |name| names.get(name as usize..).is_some_and(|it| it.starts_with(b"libhsa-runtime64"));
        self.dynamic(DT_NEEDED).any(is_runtime)
            && names.split(|&byte| byte == 0).any(|it| it == symbol.to_bytes())
    }

    /// The values of the entries of its dynamic section that have a tag.
    fn dynamic(&self, tag: u64) -> impl Iterator<Item = u64> {
        let sections =
            self.segments(libc::PT_DYNAMIC).map(|it| self.address_of(it) as *const [u64; 2]);
        // SAFETY: the entries end with a zero tag.
        let entries =
            sections.flat_map(|first| (0..).map(move |index| unsafe { first.add(index).read() }));
        entries.take_while(|it| it[0] != 0).filter(move |it| it[0] == tag).map(|it| it[1])
    }

    /// The loader has relocated such an entry, unless it is read-only.
    fn dynamic_address(&self, tag: u64) -> Option<u64> {
        let (address, base) = (self.dynamic(tag).next()?, self.0.dlpi_addr);
        Some(if address < base { address + base } else { address })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &libc::Elf64_Phdr> {
        // SAFETY: the loader's own program headers.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |it| it.p_type == kind)
    }

    fn address_of(&self, segment: &libc::Elf64_Phdr) -> u64 {
        self.0.dlpi_addr.wrapping_add(segment.p_vaddr)
    }

    /// Its `DT_GNU_HASH` table, if it has one.
    fn hash_table(&self) -> Option<*const u32> {
        const DT_GNU_HASH: u64 = 0x6fff_fef5;
        Some(self.dynamic_address(DT_GNU_HASH)? as *const u32)
    }
}

fn gnu_hash(name: &CStr) -> u32 {
    name.to_bytes().iter().fold(5381, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
}

unsafe fn has_hash(table: *const u32, hash: u32) -> bool {
    // SAFETY: the loader looks up symbols in this table in the same way.
    unsafe {
        let [buckets, first_symbol, filter_words, _] = table.cast::<[u32; 4]>().read();
        let Some(bucket) = hash.checked_rem(buckets) else { return false };
        let starts = table.add(4 + 2 * filter_words as usize);
        let start = starts.add(bucket as usize).read();
        let Some(place) = start.checked_sub(first_symbol).filter(|_| start != 0) else {
            return false;
        };
        let mut link = starts.add(buckets as usize + place as usize);
        // A link is a symbol's hash, with the low bit set at the end of the chain.
        while (link.read() ^ hash) > 1 && link.read() & 1 == 0 {
            link = link.add(1);
        }
        (link.read() ^ hash) <= 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_library_that_defines_a_symbol_is_found() {
        // libgcc_s needs the C library, so `dlsym` finds the symbol through it too.
        let found = SharedLibrary::defining(c"getpwnam_r");
        let names: Vec<_> = found.iter().map(|it| it.0.to_str().unwrap()).collect();
        assert!(matches!(names[..], [name] if name.ends_with("/libc.so.6")), "{names:?}");
        assert!(SharedLibrary::defining(c"nobody_has_this").is_empty());
        assert_eq!(global_definer(c"getpwnam_r").as_ref(), Some(&found[0].0));
        assert_eq!(global_definer(c"nobody_has_this"), None);
    }

    #[test]
    fn a_constant_is_found_in_its_own_library() {
        let libc_has =
            |text| any_loaded(|it| it.file_name() == b"libc.so.6" && it.has_constant(text));
        assert!(libc_has(b"No such file or directory"));
        assert!(!libc_has(b"only this test has these words"));
    }
}
