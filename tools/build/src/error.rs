//! The one error.

use std::fmt;
use std::path::Path;

/// Why a build failed. Its text has the compiler's messages, or says what to install.
pub struct Error(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn at(path: &Path, verb: &str, cause: impl fmt::Display) -> Self {
        Self(format!("cannot {verb} {path:?}: {cause}"))
    }
}

/// Escapes what a terminal would obey, but for the ends of lines.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character.is_control() && character != '\n' {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

/// The same as `Display`, since a build script's `main` and `unwrap` show this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
