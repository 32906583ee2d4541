//! What this process lets others attach to, and the handle that leads them there.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::endpoint;
use super::endpoint::{ANSWER_LIMIT, Answer, Key, own_user};
use super::object::BufferObject;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::Coherence;

/// What a handle leads to. A change to the protocol needs new values.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Subject {
    Memory = u32::from_le_bytes(*b"hsm1"),
    Signal = u32::from_le_bytes(*b"hss1"),
}

/// As large and as aligned as `hsa_amd_ipc_memory_t`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct IpcHandle {
    pub(super) subject: u32,
    /// Only for messages.
    pub(super) process: u32,
    pub(super) endpoint: [u8; 8],
    pub(super) key: Key,
}

/// A part of a buffer that others may attach to, until this is dropped.
pub struct Offer {
    pub handle: IpcHandle,
    pub(super) object: Arc<BufferObject>,
    pub(super) answer: Answer,
}

impl IpcHandle {
    /// Gets the buffer's descriptor from its process.
    pub(crate) fn fetch(&self, subject: Subject) -> Result<OwnedFd> {
        self.ask(subject).map(|(_, dmabuf)| dmabuf)
    }

    pub(super) fn ask(&self, subject: Subject) -> Result<(Answer, OwnedFd)> {
        let what = if subject == Subject::Memory { "memory" } else { "signal" };
        if self.subject != subject as u32 {
            return Err(Error::invalid(format!(
                "this runtime made no such handle of a shared {what}; both processes must use it"
            )));
        }
        let id = u64::from_le_bytes(self.endpoint);
        endpoint::ask(id, &self.key, own_user(), ANSWER_LIMIT).map_err(|cause| {
            let process = self.process;
            let reason = match cause.raw_os_error() {
                Some(libc::ESTALE) => format!("has freed the {what}"),
                Some(libc::EACCES) => "belongs to another user".to_owned(),
                Some(libc::EAGAIN) => format!("has not answered in {} s", ANSWER_LIMIT.as_secs()),
                Some(libc::ECONNRESET | libc::EPIPE) => "hung up".to_owned(),
                Some(libc::ECONNREFUSED) => {
                    "has ended or shut down, or is in another network namespace".to_owned()
                }
                _ => {
                    return Error::system(
                        format_args!("cannot attach to process {process}"),
                        cause,
                    );
                }
            };
            Error::new(
                ErrorKind::InvalidInput,
                format!("cannot attach: process {process} {reason}"),
            )
        })
    }
}

/// An answer gives a coherence as its place here.
pub(super) const COHERENCES: [Coherence; 4] =
    [Coherence::Coarse, Coherence::Fine, Coherence::ExtendedFine, Coherence::Uncached];
