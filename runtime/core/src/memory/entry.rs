//! What the table knows of one allocation.

use std::any::Any;
use std::sync::{Arc, Weak};

use hsa_loader::ImageSymbols;

use super::object::BufferObject;
use super::offer::Offer;
use super::pool::Pool;
use super::sizes::GRANULE;

/// Where a live allocation is.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub address: u64,
    pub bytes: usize,
    pub pool: Pool,
}

impl Placement {
    /// Whether a range lies in it, or in the rest of its last granule, which nothing else has.
    pub fn covers(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset.saturating_add(bytes) <= self.bytes.max(1).next_multiple_of(GRANULE) as u64
    }
}

/// Whatever the owner of the session wants to find by an allocation's address.
pub type ClientNote = Option<Box<dyn Any + Send>>;

/// What lives and dies with an allocation. Most have none of it.
#[derive(Default)]
pub struct Notes {
    /// The code object whose image it holds.
    pub(crate) code: Weak<ImageSymbols>,
    /// What lets other processes attach to it.
    pub(super) offer: Option<Arc<Offer>>,

    pub(super) client: ClientNote,
}

impl Notes {
    /// Returns what they held, if there is anything to drop.
    #[inline(always)]
    pub(super) fn clear(&mut self) -> Option<Box<Self>> {
        let Self { code, offer, client } = self;
        let is_bare = client.is_none() && code.ptr_eq(&Weak::new()) && offer.is_none();
        (!is_bare).then(|| Box::new(std::mem::take(self)))
    }
}

/// What the table knows of a live allocation.
pub struct TableEntry {
    pub(crate) placement: Placement,
    pub(crate) object: Arc<BufferObject>,
    pub notes: Notes,
    /// Whether its buffer, which it has to itself, may serve a later allocation.
    pub(super) reusable: bool,
    /// Whether its buffer has served a freed allocation.
    pub(super) is_reused: bool,
    /// Whether others, or a GPU that has failed, may go on using it after it is freed. Its place is
    /// then neither zeroed nor used again.
    pub(super) is_shared: bool,
    /// Whether the table owns it, and no [`super::Allocation`].
    pub(super) held_by_address: bool,
}

impl TableEntry {
    #[inline]
    pub(super) fn new(placement: Placement, object: Arc<BufferObject>) -> Self {
        Self {
            placement,
            object,
            notes: Notes::default(),
            reusable: false,
            is_reused: false,
            is_shared: false,
            held_by_address: false,
        }
    }

    pub(super) fn share(&mut self) {
        (self.is_shared, self.reusable) = (true, false);
    }
}

/// A live allocation's place and buffer.
pub struct Found {
    pub placement: Placement,
    pub object: Arc<BufferObject>,
}
