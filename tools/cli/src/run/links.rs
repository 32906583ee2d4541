//! Symbolic links that present files to the dynamic loader under the names that it needs.
//!
//! They must outlive the command, which the program replaces, so they are kept in the user's
//! cache folder and reused.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use anyhow::{Context, Result, ensure};

/// This command's part of the user's cache.
pub fn cache_folder() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder; set XDG_CACHE_HOME to a writable folder")?;
    Ok(cache.join("hsa"))
}

/// The folder that belongs to `owner`, holding `links` as pairs of name and target.
pub fn folder<'a>(
    owner: &Path,
    links: impl IntoIterator<Item = (&'a str, PathBuf)>,
) -> Result<PathBuf> {
    let cache = cache_folder()?;
    let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(owner);
    let folder = cache.join(format!("run/{key:016x}"));
    fs::create_dir_all(&folder)
        .and_then(|()| links.into_iter().try_for_each(|(name, to)| link(&folder.join(name), &to)))
        .with_context(|| {
            format!("cannot make links in {folder:?}; set XDG_CACHE_HOME to a writable folder")
        })?;
    Ok(folder)
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|existing| existing == target) {
        return Ok(());
    }
    // Renaming lets any number of commands do this at once.
    let unfinished = path.with_file_name(format!(".{}", process::id()));
    let _absent_or_left_by_a_crash = fs::remove_file(&unfinished);
    symlink(target, &unfinished)?;
    fs::rename(unfinished, path)
}

/// A spelling of `path` for the loader's lists, which cannot quote their separators.
pub fn listable(path: &Path) -> Result<PathBuf> {
    let is_plain = |path: &Path| !path.as_os_str().as_bytes().iter().any(|b| b" :;$".contains(b));
    if is_plain(path) {
        return Ok(path.to_owned());
    }
    // Linking to a library's folder, rather than to the library, keeps its `$ORIGIN` right.
    let home = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let alias = folder(home, [("folder", home.to_owned())])?.join("folder");
    let alias = alias.join(path.strip_prefix(home)?);
    ensure!(
        is_plain(&alias),
        "the dynamic loader cannot be given {alias:?}, which has a space, ':', ';' or '$' in it; \
         rename the library or set XDG_CACHE_HOME"
    );
    Ok(alias)
}
