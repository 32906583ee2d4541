//! Writes a launch's results, so that a failure or an interruption leaves the old files.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::destination::Destination;
use crate::signals;

/// Found before the kernel runs, so that a wrong path shows early.
pub struct Outputs<'a>(Vec<(&'a Path, Destination)>);

fn unwritable(path: &Path) -> String {
    format!("cannot write {path:?}")
}

impl<'a> Outputs<'a> {
    pub fn find(paths: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut outputs = Self(Vec::new());
        for path in paths {
            let destination = Destination::find(path).with_context(|| unwritable(path))?;
            let is_taken = outputs.0.iter().any(|(_, other)| other.collides_with(&destination));
            ensure!(!is_taken, "{path:?} is the output of two arguments");
            outputs.0.push((path, destination));
        }
        Ok(outputs)
    }

    /// Tells those who wait at a pipe that nothing will come.
    pub fn abandon(&self) {
        for (_, destination) in &self.0 {
            if let Destination::Stream(stream) = destination {
                stream.abandon();
            }
        }
    }

    /// Takes the contents in the order of the paths. No file changes until all are written.
    pub fn write(mut self, contents: &[Vec<u8>]) -> Result<()> {
        // Streams come first. They may block, and so must stay open to interruption.
        let mut files = Vec::new();
        for bytes in contents {
            match self.0.remove(0) {
                (path, Destination::Plain(file)) => files.push((path, file, bytes)),
                (path, Destination::Stream(stream)) => {
                    let written = stream.open().and_then(|mut file| file.write_all(bytes));
                    written.with_context(|| unwritable(path))?;
                }
            }
        }
        signals::deferred(|| {
            let mut staged = Vec::new();
            for (path, file, bytes) in &files {
                staged.push((path, file.stage(bytes).with_context(|| unwritable(path))?));
                ensure!(!signals::is_pending(), "interrupted");
            }
            staged.into_iter().try_for_each(|(path, file)| {
                file.commit().map(drop).with_context(|| unwritable(path))
            })
        })
    }
}

impl Drop for Outputs<'_> {
    fn drop(&mut self) {
        self.abandon();
    }
}
