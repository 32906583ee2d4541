//! Shared libraries, through the dynamic loader. None is ever closed: a tool's code may be on the
//! stack of the very `hsa_shut_down` that stops it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

use hsa_core::sync::rank;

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

    /// The loaded libraries that define a symbol themselves, each with its name and the address.
    pub fn defining(symbol: &CStr) -> Vec<(CString, Self, NonNull<c_void>)> {
        let mut search = Search { hash: gnu_hash(symbol), names: Vec::new() };
        // SAFETY: the callback takes its data for a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(consider), (&raw mut search).cast()) };
        let confirm = |name: CString| {
            let library = Self::open_with(&name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
            let address = library.symbol(symbol)?;
            (owner(address)? == name).then_some((name, library, address))
        };
        search.names.into_iter().filter_map(confirm).collect()
    }
}

fn owner(address: NonNull<c_void>) -> Option<CString> {
    // SAFETY: zeros are a valid `Dl_info`, and after success it names a loaded library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address.as_ptr(), &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

/// Asking the loader about every library would slow each start, and would take a lock that another
/// thread's `dlopen` may hold. So it is asked only about those whose hash table has the name.
struct Search {
    hash: u32,
    names: Vec<CString>,
}

fn gnu_hash(name: &CStr) -> u32 {
    name.to_bytes().iter().fold(5381, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
}

unsafe extern "C" fn consider(
    info: *mut libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes a library that stays mapped during this call.
    unsafe {
        let (info, search) = (&*info, &mut *search.cast::<Search>());
        let name = CStr::from_ptr(info.dlpi_name);
        if !name.is_empty() && hash_table(info).is_none_or(|it| has_hash(it, search.hash)) {
            search.names.push(name.into());
        }
    }
    0
}

/// A library's `DT_GNU_HASH` table, if it has one.
unsafe fn hash_table(info: &libc::dl_phdr_info) -> Option<*const u32> {
    const DT_GNU_HASH: u64 = 0x6fff_fef5;
    // SAFETY: the loader's own program headers.
    let segments = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    let dynamic = segments.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
    let entries = info.dlpi_addr.wrapping_add(dynamic.p_vaddr) as *const [u64; 2];
    // SAFETY: the entries end with a zero tag.
    let entries = (0..).map(|index| unsafe { entries.add(index).read() });
    let [_, address] = entries.take_while(|it| it[0] != 0).find(|it| it[0] == DT_GNU_HASH)?;
    // The loader has relocated the entry, unless it is read-only.
    Some((if address < info.dlpi_addr { address + info.dlpi_addr } else { address }) as *const u32)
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
    }
}
