//! Finds the tools of this process, and gives each the API table.

use std::ffi::{CStr, CString, c_char};

use hsa_core::libraries::SharedLibrary;
use hsa_core::report::say;

use super::{register, table};
use crate::boundary::client;
use crate::environment::{is_on, variable};
use crate::ffi::Address;

const LIST_VARIABLE: &str = "HSA_TOOLS_LIB";

/// A library that is already loaded is a tool if it has this number. The lowest starts first.
const PRIORITY: &CStr = c"HSA_AMD_TOOL_PRIORITY";

/// ROCr 1.18.0, whose table this is, as rocprofiler-register spells versions.
const REGISTERED_VERSION: u32 = 11_800;
/// `rocprofiler_register_error_code_t`.
const REGISTERED: u32 = 0;
const NO_PROFILER: u32 = 1;

type OnLoad = extern "C-unwind" fn(Address, u64, u64, *const *const c_char) -> bool;
type OnUnload = extern "C-unwind" fn();
type Register = extern "C-unwind" fn(
    *const c_char,
    extern "C" fn() -> u32,
    u32,
    &mut Address,
    u64,
    &mut u64,
) -> u32;

/// What may turn out to be tools. Finding them takes the dynamic loader, and starting them does not.
pub struct Candidates {
    register: Option<Register>,
    libraries: Vec<Candidate>,
    /// The names that cannot be loaded, and why.
    missing: Vec<(CString, String)>,
}

struct Candidate {
    name: CString,
    library: SharedLibrary,
    on_load: Option<OnLoad>,
    on_unload: Option<OnUnload>,
}

/// The tools that have taken the table.
#[derive(Default)]
pub struct Tools(Vec<Option<OnUnload>>);

/// Spaces separate names, except between double quotes or after a backslash.
fn split_names(list: &[u8]) -> Vec<CString> {
    let (mut names, mut name, mut is_quoted) = (Vec::new(), Vec::new(), false);
    let mut bytes = list.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => name.extend(bytes.next()),
            b'"' => is_quoted = !is_quoted,
            b' ' if !is_quoted => names.push(std::mem::take(&mut name)),
            _ => name.push(byte),
        }
    }
    names.push(name);
    names.into_iter().filter(|it| !it.is_empty()).filter_map(|it| CString::new(it).ok()).collect()
}

impl Candidates {
    pub fn find() -> Option<Self> {
        // SAFETY: the type that its header gives.
        let register = register::find().and_then(|it| unsafe { it.function(register::FUNCTION) });
        let mut preloaded = SharedLibrary::defining(PRIORITY);
        // SAFETY: tools define it as a `uint32_t`.
        preloaded.sort_by_key(|(_, _, priority)| unsafe { priority.cast::<u32>().read() });
        let mut found = Self { register, libraries: Vec::new(), missing: Vec::new() };
        for name in split_names(&variable(LIST_VARIABLE).unwrap_or_default()) {
            match SharedLibrary::open(&name) {
                Ok(library) => found.add(name, library),
                Err(reason) => found.missing.push((name, reason)),
            }
        }
        preloaded.into_iter().for_each(|(name, library, _)| found.add(name, library));
        let is_empty = register.is_none() && found.libraries.is_empty() && found.missing.is_empty();
        (!is_empty).then_some(found)
    }

    fn add(&mut self, name: CString, library: SharedLibrary) {
        if self.libraries.iter().all(|other| other.library != library) {
            // SAFETY: the type that tools give it.
            let on_load = unsafe { library.function(c"OnLoad") };
            // SAFETY: the type that tools give it.
            let on_unload = unsafe { library.function(c"OnUnload") };
            self.libraries.push(Candidate { name, library, on_load, on_unload });
        }
    }

    pub fn start(self, table: Address) -> Tools {
        let mut tools = Tools::default();
        if self.register.is_some_and(|register| offer(register, table)) {
            tools.0.push(None);
            // That profiler stands in for the older tools, which would disturb it.
            if !is_on("HSA_TOOLS_ROCPROFILER_V1_TOOLS") {
                return tools;
            }
        }
        let mut failed = Vec::new();
        for (name, reason) in self.missing {
            say(format_args!("{LIST_VARIABLE}: cannot load {name:?}: {reason:?}"));
            failed.push(name);
        }
        for candidate in self.libraries {
            if !tools.add(&candidate, table, &failed) {
                failed.push(candidate.name);
            }
        }
        tools
    }
}

/// Returns whether a profiler has taken the table.
fn offer(register: Register, mut table: Address) -> bool {
    extern "C" fn version() -> u32 {
        REGISTERED_VERSION
    }
    let offer = || register(c"hsa".as_ptr(), version, version(), &mut table, 1, &mut 0);
    let status = client::call(offer).unwrap_or(NO_PROFILER);
    if !matches!(status, REGISTERED | NO_PROFILER) {
        tracing::warn!("rocprofiler-register has refused the API table, with status {status}");
    }
    status == REGISTERED
}

impl Tools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `failed` names the earlier tools that did not start. Returns whether this one has.
    fn add(&mut self, candidate: &Candidate, table: Address, failed: &[CString]) -> bool {
        let Candidate { name, on_load, on_unload, .. } = candidate;
        let Some(on_load) = on_load else {
            say(format_args!("the tool {name:?} has no function OnLoad"));
            return false;
        };
        let failed: Vec<_> = failed.iter().map(|name| name.as_ptr()).collect();
        let (version, failures) = (table::MAJOR_VERSION.into(), failed.len() as u64);
        if client::call(|| on_load(table, version, failures, failed.as_ptr())) != Some(true) {
            tracing::info!("the tool {name:?} has declined to start");
            return false;
        }
        tracing::info!("started the tool {name:?}");
        self.0.push(*on_unload);
        true
    }

    pub fn stop(self) {
        self.0.into_iter().rev().flatten().for_each(|on_unload| _ = client::call(|| on_unload()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_keep_spaces_in_a_name() {
        let names = split_names(br#" a.so  "b c.so" d\ e\"f.so g\"#);
        assert_eq!(names, [c"a.so", c"b c.so", c"d e\"f.so", c"g"].map(CString::from));
        assert!(split_names(b"  \"\" ").is_empty());
    }
}
