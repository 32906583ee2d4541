//! The log of driver calls and packets, one line each.

use std::fmt;
use std::fs::File;
use std::io::{Write, stderr};

use crate::host::{Errno, errno_name};
use crate::machine::Machine;
use crate::sync::Mutex;

pub(crate) struct Log {
    /// Unbuffered and appended to, so that a crash loses nothing and processes can share it.
    file: Option<File>,
    kept: Option<Mutex<Vec<String>>>,
}

impl Log {
    pub fn new(machine: &Machine) -> Self {
        let file = machine.log_file.as_ref().and_then(|path| {
            let opened = File::options().create(true).append(true).open(path);
            let explain =
                |error: &_| _ = writeln!(stderr(), "hsa-vgpu: cannot log to {path:?}: {error}");
            opened.inspect_err(explain).ok()
        });
        Self { file, kept: machine.keep_log.then(Mutex::default) }
    }

    pub fn is_on(&self) -> bool {
        self.file.is_some() || self.kept.is_some()
    }

    pub fn write(&self, line: fmt::Arguments<'_>) {
        if let Some(mut file) = self.file.as_ref() {
            // A full disk must not change what the GPU does.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
        if let Some(kept) = &self.kept {
            kept.lock().push(line.to_string());
        }
    }

    pub fn lines(&self) -> Vec<String> {
        self.kept.as_ref().map(|kept| kept.lock().clone()).unwrap_or_default()
    }
}

/// How the log ends a call's line.
pub(crate) fn outcome<T>(result: &Result<T, Errno>) -> String {
    result.as_ref().map_or_else(|&errno| errno_name(errno), |_| "ok".to_owned())
}

/// Writes a line to the `log` field of its first argument, and evaluates nothing if there is no log.
macro_rules! log {
    ($owner:expr, $($line:tt)*) => {
        if $owner.log.is_on() {
            $owner.log.write(format_args!($($line)*));
        }
    };
}

pub(crate) use log;
