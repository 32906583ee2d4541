//! Keeps programs starting whose libraries need much static thread-local storage.
//!
//! With an auditor, the loader fixes the size of that storage before it has seen the program's
//! libraries. jemalloc and the sanitizers then do not fit. Only a tunable adds room, so such a program
//! is executed again with that. None of its code has run yet.

use std::ffi::{CStr, CString, c_char};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, ptr};

use crate::loaded::LinkMap;

const VARIABLE: &str = "GLIBC_TUNABLES";
const TUNABLE: &str = "glibc.rtld.optional_static_tls=";
const DEFAULT_ROOM: u64 = 512;

/// What the libraries may take from the loader's reserve. It is enough for libc and libgomp.
const FITS_ANYWAY: u64 = 512;

/// Returns if there is room for one more of the libraries that the program starts with.
pub fn make_room_for(library: &LinkMap) {
    static NEEDED: AtomicU64 = AtomicU64::new(0);
    // The program's own storage has been counted.
    let Some(loaded) = library.examine_as(library.name()) else { return };
    // Relaxed: there is only one thread yet.
    let needed = NEEDED.load(Relaxed).saturating_add(loaded.file.static_tls_bytes());
    NEEDED.store(needed, Relaxed);
    if needed <= FITS_ANYWAY {
        return;
    }
    let tunables = env::var(VARIABLE).unwrap_or_default();
    let room = tunables.rsplit(':').find_map(|it| it.strip_prefix(TUNABLE)?.parse().ok());
    let room: u64 = room.unwrap_or(DEFAULT_ROOM);
    if room < needed {
        let more = format!("{tunables}:{TUNABLE}{}", room.saturating_add(needed));
        // SAFETY: there is only one thread yet.
        unsafe { env::set_var(VARIABLE, more.trim_start_matches(':')) };
        let Err(error) = execute_again();
        _ = writeln!(io::stderr(), "hsa: cannot restart with {VARIABLE}={more:?}: {error}");
    }
}

/// `std`'s way would reset the program's signals.
fn execute_again() -> io::Result<std::convert::Infallible> {
    let program = CString::new(env::current_exe()?.into_os_string().into_vec())?;
    // These include the loader's own arguments, if it was run as a command.
    let line = fs::read("/proc/self/cmdline")?;
    let words = line.split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul);
    let words: Vec<*const c_char> = words.map(CStr::as_ptr).chain([ptr::null()]).collect();
    // SAFETY: all are C strings, and the list ends with a null.
    unsafe { libc::execv(program.as_ptr(), words.as_ptr()) };
    Err(io::Error::last_os_error())
}
