//! A whole build, from the settings to the bundle and its bindings.

use std::collections::{BTreeSet, HashSet};
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use hsa_loader::TargetId;

use crate::compiler::{Bitcode, Compiler, write};
use crate::error::{Error, Result};
use crate::search::{self, Needs};
use crate::settings::Settings;
use crate::{Language, bindings, bundle, cargo, jobs, kernels};

pub(crate) fn run(settings: &Settings, name: &str) -> Result<()> {
    if name.is_empty() || name.contains('/') {
        return Err(Error(format!("{name:?} cannot name a bundle: give a word, as \"kernels\"")));
    }
    let (targets, languages) = (targets(settings)?, languages(settings)?);
    let out_dir = out_dir(settings)?;
    let scratch = out_dir.join(format!("{name}.objects"));
    fs::create_dir_all(&scratch).map_err(|error| Error::at(&scratch, "create", error))?;
    let device_libraries = languages.iter().any(|&it| settings.needs_device_libraries(it));
    let clang = search::find(&Needs { targets: &targets, device_libraries, scratch: &scratch })?;
    let clang_path = clang.path.clone();
    let compiler = Compiler::new(clang, settings, &scratch)?;

    let files = &settings.files;
    let compilations: Vec<_> =
        targets.iter().flat_map(|&target| (0..files.len()).map(move |it| (target, it))).collect();
    let bitcode =
        jobs::map(&compilations, |&(target, it)| compiler.compile(target, it, &files[it]))?;
    warn_once_each(bitcode.iter().map(|it| &it.warnings));

    let keep_debug = settings.debug.unwrap_or_else(cargo::profile_has_debug_information);
    let links: Vec<_> = targets.iter().copied().zip(bitcode.chunks(files.len())).collect();
    let linked = jobs::map(&links, |&(target, files)| compiler.link(target, files, keep_debug))?;
    warn_once_each(linked.iter().map(|it| &it.warnings));

    let described = targets.iter().copied().zip(linked.iter().map(|it| &it.described[..]));
    let (kernels, warnings) = kernels::of_all(described)?;
    warn_once_each(warnings.iter());
    let bundle_name = format!("{name}.bundle");
    let source = bindings::generate(&bundle_name, &targets, &kernels, &settings.rust_types)?;
    let objects: Vec<_> =
        targets.into_iter().zip(linked.into_iter().map(|it| it.shipped)).collect();
    write(&out_dir.join(bundle_name), bundle::pack(&objects))?;
    write(&out_dir.join(format!("{name}.rs")), source)?;

    // After a failure, cargo runs the script again in any case.
    watch_inputs(&bitcode, &clang_path, &scratch);
    fs::remove_dir_all(&scratch).map_err(|error| Error::at(&scratch, "remove", error))
}

fn targets(settings: &Settings) -> Result<Vec<TargetId>> {
    let replaced = cargo::variable("HSA_BUILD_TARGETS").map(|it| it.to_string_lossy().into_owned());
    let (names, origin): (Vec<&str>, _) = match &replaced {
        Some(list) => {
            let words = list.split([',', ';', ' ', '\n']).filter(|word| !word.is_empty());
            (words.collect(), "HSA_BUILD_TARGETS")
        }
        None => (settings.targets.iter().map(String::as_str).collect(), "the build script"),
    };
    let hint = "Name chips such as gfx1100, or families such as gfx11-generic. \
                `hsa info --targets` prints this machine's.";
    let mut targets = Vec::new();
    for name in names {
        let target = (name.to_ascii_lowercase().parse())
            .map_err(|error| Error(format!("{origin} has a wrong target: {error}. {hint}")))?;
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    match targets.is_empty() {
        true => Err(Error(format!("{origin} names no target. {hint}"))),
        false => Ok(targets),
    }
}

fn languages(settings: &Settings) -> Result<Vec<Language>> {
    if settings.files.is_empty() {
        return Err(Error("the build script names no source file".into()));
    }
    let check = |file: &PathBuf| {
        fs::metadata(file).map_err(|error| Error::at(file, "read", error))?;
        Language::of(file)
    };
    settings.files.iter().map(check).collect()
}

fn out_dir(settings: &Settings) -> Result<PathBuf> {
    let folder = (settings.out_dir.clone().or_else(|| env::var_os("OUT_DIR").map(PathBuf::from)))
        .ok_or_else(|| {
        Error("OUT_DIR is not set: outside a build script, call out_dir".into())
    })?;
    path::absolute(&folder).map_err(|error| Error::at(&folder, "write to", error))
}

/// Every target tends to have the same warnings.
fn warn_once_each<'a>(warnings: impl Iterator<Item = &'a String>) {
    let mut seen = HashSet::new();
    warnings.filter(|&text| seen.insert(text)).for_each(|text| cargo::warn(text));
}

/// A file that the script has written is newer than its start, so watching it would always rerun.
fn watch_inputs(bitcode: &[Bitcode], clang: &Path, scratch: &Path) {
    let inputs = bitcode.iter().flat_map(|it| &it.inputs).map(PathBuf::as_path);
    let inputs: BTreeSet<&Path> =
        inputs.chain([clang].into_iter().filter(|it| it.exists())).collect();
    let out_dir = env::var_os("OUT_DIR").map(PathBuf::from);
    let is_generated = |file: &Path| {
        file.starts_with(scratch) || out_dir.as_ref().is_some_and(|it| file.starts_with(it))
    };
    inputs.into_iter().filter(|file| !is_generated(file)).for_each(cargo::watch);
}
