//! Handles with which another process attaches to a buffer of this one's.
//!
//! A handle names an endpoint and holds a random key, which lasts as long as its [`Offer`]. Any
//! thread may call anything here.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use zerocopy::{FromBytes, IntoBytes};

use super::endpoint::{Answer, Endpoint, Key, own_user};
use super::export::{Exporter, no_allocation};
use super::object::BufferObject;
use super::offer::{COHERENCES, IpcHandle, Offer, Subject};
use crate::error::{Error, Result};
use crate::machine::Coherence;
use crate::sync::{Lazy, Mutex, rank};

#[derive(Default)]
struct Offers {
    by_key: BTreeMap<Key, Weak<Offer>>,
    /// How many were alive after the last sweep.
    swept_at: usize,
}

/// One session's offers. Its socket and its thread wait for the first.
#[derive(Default)]
pub struct Ipc {
    offers: Arc<Mutex<Offers>>,
    endpoint: Lazy<Arc<Endpoint>, { rank::IPC_ENDPOINT }>,
}

fn random<T: FromBytes + IntoBytes>() -> Result<T> {
    let mut value = T::new_zeroed();
    // SAFETY: any bytes are a `T`. So few are never cut short.
    match unsafe { libc::getrandom((&raw mut value).cast(), size_of::<T>(), 0) } {
        ..0 => Err(Error::system("getrandom", io::Error::last_os_error())),
        _ => Ok(value),
    }
}

impl Ipc {
    pub(crate) fn endpoint(&self) -> Result<&Arc<Endpoint>> {
        self.endpoint.get_or_build(|| {
            let offers = self.offers.clone();
            let lookup = move |key: &Key| {
                let refusal = |errno| (Answer { errno, ..Answer::default() }, None);
                let offer = offers.lock().by_key.get(key).and_then(Weak::upgrade);
                offer.map_or(refusal(libc::ESTALE), |offer| match offer.object.export() {
                    Ok(dmabuf) => (offer.answer, Some(dmabuf)),
                    Err(error) => refusal(error.raw_os_error().unwrap_or(libc::EIO)),
                })
            };
            // Zero stands for no endpoint.
            Endpoint::start(random::<u64>()? | 1, own_user, Box::new(lookup)).map(Arc::new)
        })
    }

    pub(crate) fn offer(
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
        let offers = &mut *self.offers.lock();
        if offers.by_key.len() > 2 * offers.swept_at {
            offers.by_key.retain(|_, offer| offer.strong_count() != 0);
            offers.swept_at = offers.by_key.len();
        }
        offers.by_key.insert(key, Arc::downgrade(&offer));
        Ok(offer)
    }

    /// The handle of the allocation that holds `address`. It stays the same until that is freed.
    pub fn share(&self, exporter: &Exporter, address: u64) -> Result<IpcHandle> {
        let memory = &exporter.memory;
        let known = memory.with_entry(address, |it| it.notes.offer.as_ref().map(|it| it.handle));
        if let Some(handle) = known.flatten() {
            return Ok(handle);
        }
        let gone = || no_allocation(address);
        let found = memory.find(address).ok_or_else(gone)?;
        let placement = found.placement;
        let part = (found.object.offset_of(placement.address), placement.bytes);
        // This shows a failure here, and not in the other process.
        if memory.maps_pieces_alone() {
            found.object.export()?;
            exporter.show(&found)?;
        } else {
            exporter.export(placement.address)?;
        }
        let offer =
            self.offer(Subject::Memory, found.object, part, placement.pool.usage.coherence)?;
        let noted = memory.with_entry(placement.address, |entry| {
            let is_same = Arc::ptr_eq(&entry.object, &offer.object);
            is_same.then(|| entry.notes.offer.get_or_insert_with(|| offer.clone()).handle)
        });
        noted.flatten().ok_or_else(gone)
    }
}
