//! Finds out whether a program would ignore the libraries that it is given.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use anyhow::{Result, bail};
use hsa_core::report::say;
use nix::sys::statvfs::{FsFlags, statvfs};
use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{NativeEndian, Object, ReadCache};

/// How many scripts Linux follows to an interpreter, and how much of each it reads.
const MOST_SCRIPTS: usize = 5;
const FIRST_LINE_BYTES: u64 = 256;

/// Refuses a program that would load some other runtime. A static one loads none, and may only start
/// others, so it gets a warning.
pub fn check(program: &Path) -> Result<()> {
    let chain = iter::successors(locate(program), |script| interpreter(script));
    let Some(path) = chain.take(MOST_SCRIPTS + 1).last() else { return Ok(()) };
    if let Some(privilege) = gained_privilege(&path) {
        bail!(
            "{path:?} {privilege}, so the dynamic loader would give it neither this runtime nor a \
             software GPU; run a copy without that, or gain the privilege first, as in `sudo hsa run`"
        );
    }
    if is_static(&path).unwrap_or(false) {
        say(format_args!(
            "warning: {path:?} is statically linked, so neither the runtime nor a software GPU is \
             loaded into it"
        ));
    }
    Ok(())
}

/// Only such a file is opened, since opening a pipe would block.
fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
}

fn locate(program: &Path) -> Option<PathBuf> {
    match program.as_os_str().as_bytes().contains(&b'/') {
        true => is_executable(program).then(|| program.to_owned()),
        false => (env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)))
            .find(|path| is_executable(path)),
    }
}

/// The kernel goes by the privileges of a script's interpreter, and not by the script's own.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(FIRST_LINE_BYTES).read_to_end(&mut start).ok()?;
    let mut words = start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace);
    Some(PathBuf::from(OsStr::from_bytes(words.next()?))).filter(|path| is_executable(path))
}

/// Why the kernel would tell the loader to distrust the environment, if it would.
fn gained_privilege(path: &Path) -> Option<&'static str> {
    if statvfs(path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID)) {
        return None;
    }
    // SAFETY: none of the calls has preconditions.
    let (user, group, may_change_ids) = unsafe {
        (libc::getuid(), libc::getgid(), libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)
    };
    let file = path.metadata().ok()?;
    let has = |bits| may_change_ids && file.mode() & bits == bits;
    if has(libc::S_ISUID) && file.uid() != user {
        Some("is set-user-ID")
    } else if has(libc::S_ISGID | libc::S_IXGRP) && file.gid() != group {
        Some("is set-group-ID")
    } else {
        (user != 0 && grants_capabilities(path)).then_some("has file capabilities")
    }
}

fn grants_capabilities(path: &Path) -> bool {
    /// `VFS_CAP_FLAGS_EFFECTIVE`.
    const EFFECTIVE: u32 = 1;
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // A `vfs_ns_cap_data`, which stays zero if the file has none.
    let mut words = [0_u32; 6];
    let (name, size) = (c"security.capability", size_of_val(&words));
    // SAFETY: both names are C strings, and the kernel writes at most `size` bytes.
    unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), words.as_mut_ptr().cast(), size) };
    let [flags, permitted_low, _, permitted_high, ..] = words.map(u32::from_le);
    flags & EFFECTIVE | permitted_low | permitted_high != 0
}

fn is_static(path: &Path) -> Option<bool> {
    let contents = ReadCache::new(File::open(path).ok()?);
    let header = FileHeader64::<NativeEndian>::parse(&contents).ok()?;
    let segments = header.program_headers(NativeEndian, &contents).ok()?;
    if segments.iter().any(|it| it.p_type(NativeEndian) == elf::PT_INTERP) {
        return Some(false);
    }
    // The dynamic loader itself names no loader either, but has symbols to offer.
    let file = ElfFile64::<NativeEndian, _>::parse(&contents).ok()?;
    Some(file.dynamic_symbols().next().is_none())
}
