//! What a build script has asked for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// The language of a source file, which its extension gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// `.c`: freestanding C with clang's builtins, and no device libraries.
    C,
    /// `.cl`: OpenCL C 2.0.
    OpenCl,
    /// `.hip`, `.cu`, `.cpp` or `.cc`: HIP, whose host code is left out.
    Hip,
}

impl Language {
    pub(crate) fn of(file: &Path) -> Result<Self> {
        match file.extension().and_then(|extension| extension.to_str()) {
            Some("c") => Ok(Self::C),
            Some("cl") => Ok(Self::OpenCl),
            Some("hip" | "cu" | "cpp" | "cc") => Ok(Self::Hip),
            _ => Err(Error::at(
                file,
                "compile",
                "its name must end in .hip, .cu, .cpp or .cc for HIP, .cl for OpenCL C, or .c",
            )),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub files: Vec<PathBuf>,
    pub targets: Vec<String>,
    /// Each is for one language, or for all.
    pub flags: Vec<(Option<Language>, OsString)>,
    pub rust_types: BTreeMap<String, String>,
    pub debug: Option<bool>,
    pub out_dir: Option<PathBuf>,
}

impl Settings {
    /// With `None`, only those that are for every language.
    pub fn flags(&self, language: Option<Language>) -> impl Iterator<Item = &OsString> {
        let applies = move |only: &Option<Language>| only.is_none() || *only == language;
        self.flags.iter().filter(move |(only, _)| applies(only)).map(|(_, flag)| flag)
    }

    pub fn needs_device_libraries(&self, language: Language) -> bool {
        language != Language::C && !self.flags(Some(language)).any(|flag| flag == "-nogpulib")
    }
}
