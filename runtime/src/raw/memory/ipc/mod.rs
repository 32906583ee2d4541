//! Handles with which another process attaches to a buffer of this one's.
//!
//! A handle names an endpoint and holds a random key, which lasts as long as its [`Offer`]. Any
//! thread may call anything here.

mod endpoint;

pub use endpoint::{Endpoint, has_ended};

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::endpoint::{Answer, Key, PATIENCE, own_user};
use super::export::no_allocation;
use super::table::Sharing;
use super::{Allocation, BufferObject, Coherence, Dmabuf, GRANULE, Import, Memory};
use crate::raw::process::Gpu;
use crate::raw::sync::{Lazy, lock};
use crate::{Error, ErrorKind, Result};

const COHERENCES: [Coherence; 4] =
    [Coherence::Coarse, Coherence::Fine, Coherence::ExtendedFine, Coherence::Uncached];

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
    subject: u32,
    /// Only for messages.
    process: u32,
    endpoint: [u8; 8],
    key: Key,
}

/// A part of a buffer that others may attach to, until this is dropped.
pub struct Offer {
    pub handle: IpcHandle,
    object: Arc<BufferObject>,
    answer: Answer,
}

#[derive(Default)]
struct Offers {
    by_key: BTreeMap<Key, Weak<Offer>>,
    /// How many were alive after the last sweep.
    swept_at: usize,
}

/// One runtime's offers. Its socket and its thread wait for the first.
#[derive(Default)]
pub struct Ipc {
    offers: Arc<Mutex<Offers>>,
    endpoint: Lazy<Arc<Endpoint>>,
}

fn random<T: FromBytes + IntoBytes>() -> Result<T> {
    let mut value = T::new_zeroed();
    // SAFETY: any bytes are a `T`. So few are never cut short.
    match unsafe { libc::getrandom((&raw mut value).cast(), size_of::<T>(), 0) } {
        ..0 => Err(Error::system("getrandom", &io::Error::last_os_error())),
        _ => Ok(value),
    }
}

impl Ipc {
    pub fn endpoint(&self) -> Result<&Arc<Endpoint>> {
        self.endpoint.get_or_build(|| {
            let offers = self.offers.clone();
            let lookup = move |key: &Key| {
                let refusal = |errno| (Answer { errno, ..Answer::default() }, None);
                let offer = lock(&offers).by_key.get(key).and_then(Weak::upgrade);
                offer.map_or(refusal(libc::ESTALE), |offer| match offer.object.export() {
                    Ok(dmabuf) => (offer.answer, Some(dmabuf)),
                    Err(error) => refusal(error.raw_os_error().unwrap_or(libc::EIO)),
                })
            };
            // Zero stands for no endpoint.
            Endpoint::start(random::<u64>()? | 1, own_user, Box::new(lookup)).map(Arc::new)
        })
    }

    pub fn offer(
        &self,
        subject: Subject,
        object: Arc<BufferObject>,
        (offset, bytes): (u64, usize),
        coherence: Coherence,
    ) -> Result<Arc<Offer>> {
        let (endpoint, key) = (self.endpoint()?.id.to_le_bytes(), random()?);
        let handle =
            IpcHandle { subject: subject as u32, process: std::process::id(), endpoint, key };
        let coherence = COHERENCES.iter().take_while(|&&it| it != coherence).count() as u32;
        let answer = Answer { offset, bytes: bytes as u64, coherence, errno: 0 };
        let offer = Arc::new(Offer { handle, object, answer });
        let offers = &mut *lock(&self.offers);
        if offers.by_key.len() > 2 * offers.swept_at {
            offers.by_key.retain(|_, offer| offer.strong_count() != 0);
            offers.swept_at = offers.by_key.len();
        }
        offers.by_key.insert(key, Arc::downgrade(&offer));
        Ok(offer)
    }

    /// The handle of the allocation that holds `address`. It stays the same until that is freed.
    /// Its first `bytes` are in use, which may go on into the rest of its last page.
    pub fn share(&self, memory: &Memory, address: u64, bytes: usize) -> Result<IpcHandle> {
        let known = memory.with_entry(address, |it| it.notes.offer.as_ref().map(|it| it.handle));
        if let Some(handle) = known.flatten() {
            return Ok(handle);
        }
        let gone = || no_allocation(address);
        let found = memory.find(address).ok_or_else(gone)?;
        let record = found.record;
        let part = (found.object.offset_of(record.address), record.bytes);
        // This shows a failure here, and not in the other process.
        let end = record.address + bytes as u64;
        if memory.maps_pieces_alone() {
            found.object.export()?;
            memory.prepare_pages(&found, end)?;
        } else {
            memory.export_range(record.address..end)?;
        }
        let offer = self.offer(Subject::Memory, found.object, part, record.pool.usage.coherence)?;
        let noted = memory.with_entry(record.address, |entry| {
            let is_same = Arc::ptr_eq(&entry.object, &offer.object);
            is_same.then(|| {
                (entry.sharing, entry.reusable) = (Sharing::Shared, false);
                entry.notes.offer.get_or_insert_with(|| offer.clone()).handle
            })
        });
        noted.flatten().ok_or_else(gone)
    }
}

impl IpcHandle {
    /// Gets the buffer's descriptor from its process.
    pub fn fetch(&self, subject: Subject) -> Result<OwnedFd> {
        self.ask(subject).map(|(_, dmabuf)| dmabuf)
    }

    fn ask(&self, subject: Subject) -> Result<(Answer, OwnedFd)> {
        let what = if subject == Subject::Memory { "memory" } else { "signal" };
        if self.subject != subject as u32 {
            return Err(Error::invalid(format!(
                "this runtime made no such handle of a shared {what}; both processes must use it"
            )));
        }
        let id = u64::from_le_bytes(self.endpoint);
        endpoint::ask(id, &self.key, own_user(), PATIENCE).map_err(|cause| {
            let process = self.process;
            let reason = match cause.raw_os_error() {
                Some(libc::ESTALE) => format!("has freed the {what}"),
                Some(libc::EACCES) => "belongs to another user".to_owned(),
                Some(libc::EAGAIN) => format!("has not answered in {} s", PATIENCE.as_secs()),
                Some(libc::ECONNRESET | libc::EPIPE) => "hung up".to_owned(),
                Some(libc::ECONNREFUSED) => {
                    "has ended or shut down, or is in another network namespace".to_owned()
                }
                _ => {
                    return Error::system(
                        format_args!("cannot attach to process {process}"),
                        &cause,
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

impl Memory {
    /// Maps another process's allocation of `bytes`, which may be rounded up to whole granules.
    pub fn attach(
        self: &Arc<Self>,
        handle: &IpcHandle,
        bytes: usize,
        users: &[&Gpu],
    ) -> Result<Allocation> {
        let (answer, fd) = handle.ask(Subject::Memory)?;
        let (offset, shared) = (answer.offset as usize, answer.bytes as usize);
        if bytes.div_ceil(GRANULE) != shared.div_ceil(GRANULE) {
            return Err(Error::invalid(format!("the allocation has {shared} bytes, not {bytes}")));
        }
        let coherence = *COHERENCES.get(answer.coherence as usize).unwrap_or(&Coherence::Uncached);
        let dmabuf = Dmabuf::describe(&self.process, fd.as_raw_fd())?;
        // As for the owner's allocation. The driver's PUBLIC flag does not tell (I2).
        let for_cpu = self.process.gpus[dmabuf.owner].node.has_large_bar();
        let wanted = Import { offset, bytes, coherence, users, for_cpu };
        self.import_pages(&dmabuf, &wanted, self.maps_pieces_alone())
    }
}
