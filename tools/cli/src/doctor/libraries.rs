//! Checks the libraries that programs would load: the HSA runtime, OpenCL's drivers and ROCm.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fs;
use std::path::PathBuf;

use hsa_core::report::VERSION_SECTION;

use super::linker::{Linker, SharedLibrary};
use super::{Machine, Report};

const HSA_RUNTIME: &str = "libhsa-runtime64.so.1";
const HIP: [&str; 4] =
    ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
const CXX_LIBRARY: &str = "libstdc++.so.6";

/// The starts of the names under which OpenCL drivers open their compilers at run time.
const COMPILERS: [&str; 4] = ["libamd_comgr.so", "libigc.so", "libigdfcl.so", "libopencl-clang.so"];

pub(super) fn check(machine: &Machine, report: &mut Report) {
    let linker = Linker::new(machine);
    let rocm = machine.variables.get("ROCM_PATH").map_or("/opt/rocm", String::as_str);
    let shipped = machine.host.list(format!("{rocm}/lib")).into_iter();
    let shipped = shipped.filter(|path| path.to_string_lossy().contains(".so"));
    let mut libraries: Vec<SharedLibrary> =
        shipped.filter_map(|path| linker.open(&path, rocm)).collect();

    let runtime = linker.find(HSA_RUNTIME, None);
    report.ok("runtime", format!("programs would load {}", describe_runtime(runtime.as_ref())));
    let hip: Vec<SharedLibrary> = HIP.iter().filter_map(|name| linker.find(name, None)).collect();
    let is_hip = |library: &&SharedLibrary| library.name().starts_with("libamdhip64.so");
    if let Some(hip) = hip.first().or(libraries.iter().find(is_hip)) {
        let own = linker.find(HSA_RUNTIME, Some(hip));
        if own.as_ref().map(real_path) != runtime.as_ref().map(real_path) {
            let (path, own) = (hip.path.display(), describe_runtime(own.as_ref()));
            report.ok("runtime", format!("HIP ({path}) would load {own}"));
        }
        libraries.extend(own);
    }
    libraries.extend(hip.into_iter().chain(runtime));
    libraries.extend(opencl(machine, &linker, report));
    cxx_versions(&linker, &libraries, report);
}

fn real_path(library: &SharedLibrary) -> PathBuf {
    library.path.canonicalize().unwrap_or_else(|_| library.path.clone())
}

fn describe_runtime(runtime: Option<&SharedLibrary>) -> String {
    let Some(runtime) = runtime else {
        return "no HSA runtime; `hsa run -- PROGRAM` gives them this one".into();
    };
    let (path, found_by) = (real_path(runtime), &runtime.found_by);
    let place = format!("{}, through {found_by}", path.display());
    match runtime.section(VERSION_SECTION).map(String::from_utf8_lossy) {
        Some(version) => format!("this runtime, version {version}: {place}"),
        None => format!("another HSA runtime: {place}; `hsa run -- PROGRAM` swaps it for this one"),
    }
}

/// The ICD loader brings every registered driver into each OpenCL program. Returns their libraries.
fn opencl(machine: &Machine, linker: &Linker, report: &mut Report) -> Vec<SharedLibrary> {
    let vendors = machine.variables.get("OCL_ICD_VENDORS").filter(|it| !it.is_empty());
    let mut files = machine.host.list(vendors.map_or("/etc/OpenCL/vendors", String::as_str));
    files.retain(|file| file.extension().is_some_and(|it| it == "icd") && file.is_file());
    let mut users: BTreeMap<u32, Vec<String>> = BTreeMap::new();
    let (mut libraries, mut choice) = (Vec::new(), None);
    for file in &files {
        let name = fs::read_to_string(file).unwrap_or_default();
        let name = name.trim_start_matches('\u{feff}').trim();
        let brought = with_dependencies(linker, name);
        let versions: BTreeSet<u32> = brought.iter().filter_map(llvm_version).collect();
        versions.into_iter().for_each(|it| users.entry(it).or_default().push(name.into()));
        if choice.is_none() || name.contains("amdocl") {
            choice = Some(file);
        }
        libraries.extend(brought);
    }
    if let (2.., Some(file)) = (users.len(), choice) {
        let each = users.iter().map(|(it, users)| format!("LLVM {it} for {}", users.join(" and ")));
        let each = each.collect::<Vec<_>>().join(", ");
        let path = file.to_string_lossy().replace('\'', r"'\''");
        report.warn(
            "llvm-clash",
            format!("OpenCL programs would load several LLVMs, which can crash them: {each}"),
            format!("use one driver, with `export OCL_ICD_VENDORS='{path}'`, or remove the others"),
        );
    }
    libraries
}

fn with_dependencies(linker: &Linker, name: &str) -> Vec<SharedLibrary> {
    let mut found: Vec<SharedLibrary> = linker.find(name, None).into_iter().collect();
    let mut asked = BTreeSet::new();
    let mut next = 0;
    while let Some(user) = found.get(next) {
        let opened = if next == 0 { compilers_named_in(user) } else { Vec::new() };
        let names = user.needed.iter().cloned().chain(opened).filter(|it| asked.insert(it.clone()));
        let more: Vec<SharedLibrary> =
            names.filter_map(|name| linker.find(&name, Some(user))).collect();
        found.extend(more);
        next += 1;
    }
    found
}

fn compilers_named_in(driver: &SharedLibrary) -> Vec<String> {
    let strings = driver.section(".rodata").unwrap_or_default();
    let starts = COMPILERS.iter().flat_map(|name| memchr::memmem::find_iter(strings, name));
    let name_at = |start| CStr::from_bytes_until_nul(&strings[start..]).ok()?.to_str().ok();
    starts.filter_map(name_at).map(str::to_owned).collect()
}

/// From a name such as `libLLVM-15.so.1` or `libLLVM.so.19.1`.
fn llvm_version(library: &SharedLibrary) -> Option<u32> {
    let rest = library.soname.as_ref()?.strip_prefix("libLLVM")?;
    let version = rest.strip_prefix('-').or(rest.strip_prefix(".so."))?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn cxx_versions(linker: &Linker, libraries: &[SharedLibrary], report: &mut Report) {
    // A ROCm release has dozens of libraries that lack the same versions.
    let mut lacking: BTreeMap<PathBuf, (BTreeSet<String>, BTreeSet<PathBuf>)> = BTreeMap::new();
    for library in libraries {
        let Some(mut needed) = library.versions_needed(CXX_LIBRARY) else { continue };
        let Some(installed) = linker.find(CXX_LIBRARY, Some(library)) else { continue };
        let Some(defined) = installed.versions_defined() else { continue };
        needed.retain(|version| !defined.contains(version));
        if !needed.is_empty() {
            let (versions, users) = lacking.entry(installed.path).or_default();
            versions.extend(needed);
            users.insert(real_path(library));
        }
    }
    for (installed, (versions, users)) in lacking {
        let mut names: Vec<String> =
            users.iter().take(3).map(|it| it.display().to_string()).collect();
        names.extend((users.len() > 3).then(|| format!("{} more", users.len() - 3)));
        let versions = Vec::from_iter(versions).join(", ");
        report.warn(
            "old-libstdc++",
            format!("{} lacks {versions}, needed by {}", installed.display(), names.join(", ")),
            "install the ROCm packages made for this distribution, or put a newer libstdc++ first \
             with `export LD_LIBRARY_PATH=ITS_FOLDER:$LD_LIBRARY_PATH`",
        );
    }
}
