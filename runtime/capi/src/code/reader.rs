//! Where a code object's bytes come from.

use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use hsa_loader::limits;

use super::uri;
use crate::status::{Outcome, Status};

pub enum CodeReader {
    /// The client's own memory, which outlives the reader.
    Memory(&'static [u8]),
    File {
        bytes: Arc<Vec<u8>>,
        uri: Option<String>,
    },
}

impl CodeReader {
    /// Reads `size` bytes at `offset`, or the whole file. The descriptor's position is left alone.
    pub fn from_file(fd: RawFd, part: Option<(u64, u64)>) -> Outcome<Self> {
        Status::INVALID_FILE.unless(fd >= 0)?;
        // SAFETY: the client lends the descriptor for the call, and it is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) });
        let unreadable = |error| Status::INVALID_FILE.because(error);
        let metadata = file.metadata().map_err(unreadable)?;
        Status::INVALID_FILE.unless(metadata.is_file())?;
        let (offset, size) = part.unwrap_or((0, metadata.len()));
        if size == 0 || size > metadata.len().saturating_sub(offset).min(limits::OBJECT_SIZE) {
            return Err(Status::INVALID_CODE_OBJECT.because(format_args!(
                "no code object has {size} bytes at {offset} in a file of {}",
                metadata.len()
            )));
        }
        let mut bytes =
            zerocopy::FromZeros::new_vec_zeroed(size as usize).or(Err(Status::OUT_OF_RESOURCES))?;
        file.read_exact_at(&mut bytes, offset).map_err(unreadable)?;
        // A deleted file or a memfd has no name that a debugger could open.
        let path = fs::read_link(format!("/proc/self/fd/{fd}")).ok().filter(|path| path.exists());
        let uri =
            path.map(|it| uri::of_file(&it, (size != metadata.len()).then_some((offset, size))));
        Ok(Self::File { bytes: Arc::new(bytes), uri })
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::File { bytes, .. } => bytes,
        }
    }
}
