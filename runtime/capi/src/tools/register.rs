//! Finds rocprofiler-register, through which rocprofiler-sdk gets the API table.
//!
//! AMD's runtime is linked to it. It is a C++ library, so here it is loaded only if it would have a
//! profiler to pass the table to.

use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use hsa_core::libraries::{SharedLibrary, global_definer};
use hsa_core::report::say;

use crate::environment::{is_on, is_on_or, variable};

/// It takes the table.
pub const FUNCTION: &CStr = c"rocprofiler_register_library_api_table";
const FILE: &str = "librocprofiler-register.so.0";

/// A profiler that is already loaded defines this.
const CONFIGURE: &CStr = c"rocprofiler_configure";
/// These name profilers that are yet to be loaded, and rocprofiler-sdk itself.
const LIBRARY_VARIABLES: [&str; 2] = ["ROCP_TOOL_LIBRARIES", "ROCPROFILER_REGISTER_LIBRARY"];

pub fn find() -> Option<SharedLibrary> {
    if is_on("HSA_TOOLS_DISABLE_REGISTER") {
        return None;
    }
    let loaded = SharedLibrary::defining(FUNCTION).into_iter().next();
    loaded.map(|(_, library, _)| library).or_else(|| load(&asking_profilers()?))
}

/// The files of the profilers, if any asks for the table. One that attaches later has none yet.
fn asking_profilers() -> Option<Vec<PathBuf>> {
    let lists = LIBRARY_VARIABLES.into_iter().filter_map(variable).map(OsString::from_vec);
    let mut files = Vec::new();
    lists
        .filter(|list| !list.is_empty())
        .for_each(|list| files.extend(std::env::split_paths(&list)));
    let mut asks = is_on_or("ROCPROFILER_REGISTER_FORCE_LOAD", !files.is_empty());
    if let Some(file) = global_definer(CONFIGURE) {
        files.push(OsString::from_vec(file.into_bytes()).into());
        asks = true;
    }
    asks |= is_on("ROCP_TOOL_ATTACH");
    (asks && is_on_or("ROCPROFILER_REGISTER_ENABLED", true)).then_some(files)
}

/// A profiler's own copy suits it best. rocprofv3's library is one folder below that.
fn load(profilers: &[PathBuf]) -> Option<SharedLibrary> {
    let nearby = profilers.iter().filter(|file| file.is_absolute());
    let nearby = nearby.flat_map(|file| file.ancestors().skip(1).take(2)).map(|it| it.join(FILE));
    let rocm = variable("ROCM_PATH").filter(|path| !path.is_empty());
    let rocm = rocm.map_or("/opt/rocm".into(), OsString::from_vec);
    let is_there = |file: &PathBuf| file.exists();
    let installed = Some(Path::new(&rocm).join("lib").join(FILE)).filter(is_there);
    let mut failure = String::new();
    for file in nearby.filter(is_there).chain([FILE.into()]).chain(installed) {
        match SharedLibrary::open(&CString::new(file.into_os_string().into_vec()).ok()?) {
            Ok(library) if library.symbol(FUNCTION).is_some() => return Some(library),
            Ok(_) => failure = format!("it has no {FUNCTION:?}"),
            Err(reason) => failure = reason,
        }
    }
    say(format_args!(
        "a profiler asks for the API table, and will see no HSA call without {FILE}: {failure:?}; \
         add its folder to LD_LIBRARY_PATH"
    ));
    None
}
