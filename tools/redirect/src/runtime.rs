//! The runtime that was chosen, and how the others are recognised.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

use crate::file::ElfFile;

/// The version of every symbol of AMD's runtime, which survives any renaming of the file.
const SYMBOL_VERSION: &[u8] = b"ROCR_1";

/// The path of the runtime that programs get.
pub fn chosen() -> Option<&'static CStr> {
    static PATH: LazyLock<Option<CString>> =
        LazyLock::new(|| CString::new(std::env::var_os("HSA_RUN_RUNTIME")?.into_vec()).ok());
    PATH.as_deref()
}

/// What follows the last slash.
pub fn file_name(path: &CStr) -> &CStr {
    &path[path.to_bytes().iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)..]
}

/// Whether a request for this name or path is one for an HSA runtime. The file need not exist.
pub fn is_meant_by(request: &CStr) -> bool {
    let name = file_name(request);
    is_usual_name(name.to_bytes()) || name != request && is_in_file(request)
}

pub fn is_in_file(path: &CStr) -> bool {
    ElfFile::open(path).is_some_and(|file| file.defines_version(SYMBOL_VERSION))
}

/// `libhsa-runtime64.so.1`, with more or less of its version, and perhaps the hash that auditwheel adds.
fn is_usual_name(name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(b"libhsa-runtime64") else { return false };
    let hash = rest.iter().take_while(|&&byte| byte == b'-' || byte.is_ascii_hexdigit()).count();
    matches!(&rest[hash..], b".so" | b".so.1" | [b'.', b's', b'o', b'.', b'1', b'.', ..])
}
