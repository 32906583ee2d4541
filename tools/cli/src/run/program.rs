//! Finds out whether a program would ignore the libraries that it is given.

use std::env;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{NativeEndian, Object, ReadCache};

/// What kind of program it is, if the dynamic loader would preload nothing into it.
pub fn escapes_preload(program: &Path) -> Option<&'static str> {
    let is_executable =
        |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let path = match program.as_os_str().as_bytes().contains(&b'/') {
        true => program.to_owned(),
        false => (env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)))
            .find(|path| is_executable(path))?,
    };
    let metadata = path.metadata().ok()?;
    // SAFETY: neither call has preconditions.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    if metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != user
        || metadata.mode() & libc::S_ISGID != 0 && metadata.gid() != group
    {
        return Some("set-user-ID or set-group-ID");
    }
    // Opening a pipe would block.
    let contents = ReadCache::new(is_executable(&path).then(|| File::open(&path))?.ok()?);
    let header = FileHeader64::<NativeEndian>::parse(&contents).ok()?;
    let segments = header.program_headers(NativeEndian, &contents).ok()?;
    if segments.iter().any(|it| it.p_type(NativeEndian) == elf::PT_INTERP) {
        return None;
    }
    // The dynamic loader itself names no loader either, but has symbols to offer.
    let file = ElfFile64::<NativeEndian, _>::parse(&contents).ok()?;
    file.dynamic_symbols().next().is_none().then_some("statically linked")
}
