//! The functions that the loader calls, as rtld-audit(7) describes them.
//!
//! The loader makes one call at a time, under its lock, so relaxed atomics hold the state. This copy
//! of the library has a namespace and a libc of its own.

use std::ffi::{CStr, c_char, c_uint};
use std::io::{self, Write};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::loaded::LinkMap;
use crate::{runtime, static_tls, valgrind};

/// `LA_SER_ORIG`: the name is the one that was asked for, and not a place where it may be.
const AS_REQUESTED: c_uint = 1;
/// `LA_ACT_CONSISTENT`: a namespace's libraries are all loaded.
const CONSISTENT: c_uint = 0;

/// The program's entry, once the libraries that it starts with are loaded.
static STARTED_PROGRAM: AtomicPtr<LinkMap> = AtomicPtr::new(ptr::null_mut());

/// The interface's versions differ only in functions that are absent here. Zero declines.
#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    // SAFETY: the loader calls this before any of the program's code has run.
    unsafe { valgrind::spare() };
    runtime::chosen().map_or(0, |_| version)
}

/// Called with a name that no loaded library has, and then with each place where it is looked for.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    requester: &&LinkMap,
    stage: c_uint,
) -> *const c_char {
    static SEEKS_RUNTIME: AtomicBool = AtomicBool::new(false);
    let Some(chosen) = runtime::chosen() else { return name };
    // SAFETY: the loader passes a C string, and keeps it until the search is over.
    let name = unsafe { CStr::from_ptr(name) };
    let answer = if stage == AS_REQUESTED {
        let is_runtime = name != chosen && runtime::is_meant_by(name);
        SEEKS_RUNTIME.store(is_runtime, Relaxed);
        if is_runtime { request_instead(name, requester, chosen) } else { name }
    } else if SEEKS_RUNTIME.load(Relaxed) || runtime::is_in_file(name) {
        chosen
    } else {
        name
    };
    answer.as_ptr()
}

/// The loader later finds a library's symbol versions by the name that was asked for, and aborts if no
/// library has it. It gives that name to a library that it maps anew. One that is loaded already gets
/// it only from a search, so such a request must go on to be searched for, which a path never is.
fn request_instead<'a>(request: &'a CStr, requester: &LinkMap, chosen: &'a CStr) -> &'a CStr {
    let name = runtime::file_name(request);
    let needs_versions =
        || requester.examine().is_some_and(|it| it.need_versions_by_name(request, name));
    let must_search =
        requester.neighbour(chosen).is_some() && (name == request || needs_versions());
    if must_search { name } else { chosen }
}

/// Called when a library has been mapped, before anything refers to it. Zero asks for no more calls.
#[unsafe(no_mangle)]
extern "C" fn la_objopen(library: &LinkMap, namespace: libc::Lmid_t, _cookie: usize) -> c_uint {
    // SAFETY: it is null, or the program's entry, which is never freed.
    match (unsafe { STARTED_PROGRAM.load(Relaxed).as_ref() }, namespace) {
        (None, libc::LM_ID_BASE) => static_tls::make_room_for(library),
        (None, _) | (_, libc::LM_ID_BASE) => {}
        (Some(program), _) => join_first_runtime(library, program),
    }
    0
}

/// `dlmopen` maps the runtime again for each namespace, but the driver serves one in a process.
fn join_first_runtime(library: &LinkMap, program: &LinkMap) {
    let Some(chosen) = runtime::chosen() else { return };
    let name = library.name();
    if (name == chosen || runtime::is_meant_by(name))
        && let Some(first) = program.neighbour(chosen)
        && !library.examine_as(chosen).is_some_and(|it| it.forward_symbols_to(first))
    {
        _ = writeln!(io::stderr(), "hsa: dlmopen has loaded {name:?} as a second runtime");
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(first: &&LinkMap, activity: c_uint) {
    if activity == CONSISTENT && first.name().is_empty() {
        STARTED_PROGRAM.store(ptr::from_ref(*first).cast_mut(), Relaxed);
    }
}
