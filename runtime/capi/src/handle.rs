//! Opaque handles. One is a kind, an object's number and a part's number, never an address, so a
//! stale, foreign or made-up one is found out without touching memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hsa_core::sync::Mutex;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::status::{Outcome, Refusal, Status};

/// Any of the headers' structs that hold one `uint64_t handle`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable,
)]
#[repr(C)]
pub struct Handle(pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Agent = 1,
    /// A region or a memory pool. As in ROCr, one handle serves as both.
    Pool,
    Cache,
    Isa,
    Wavefront,
    SignalGroup,
    Reader,
    CodeObject,
    CodeSymbol,
    Executable,
    LoadedObject,
    /// A symbol of a loaded code object.
    Symbol,
    /// A variable that the client defined.
    Definition,
    PhysicalMemory,
    SignalBatch,
}

const PART_BITS: u32 = 24;
const KIND_SHIFT: u32 = 60;

impl Handle {
    pub const NULL: Self = Self(0);
    pub const PARTS: u32 = 1 << PART_BITS;

    pub fn new(kind: Kind, number: u64, part: u32) -> Self {
        Self((kind as u64) << KIND_SHIFT | number << PART_BITS | u64::from(part))
    }

    /// The handle of one of this object's parts.
    #[inline]
    pub fn part(self, kind: Kind, part: u32) -> Self {
        Self::new(kind, (self.0 % (1 << KIND_SHIFT)) >> PART_BITS, part)
    }

    /// The object's number and the part's, if it is of this kind.
    pub fn parts(self, kind: Kind) -> Option<(u64, u32)> {
        let rest = self.0 ^ (kind as u64) << KIND_SHIFT;
        (rest >> KIND_SHIFT == 0).then_some((rest >> PART_BITS, rest as u32 % Self::PARTS))
    }

    /// The object's number, if it is a whole object of this kind.
    pub fn number(self, kind: Kind) -> Option<u64> {
        self.parts(kind).and_then(|(number, part)| (part == 0).then_some(number))
    }
}

/// The live objects of one kind.
pub struct Registry<T> {
    kind: Kind,
    invalid: Status,
    objects: Mutex<BTreeMap<u64, Arc<T>>>,
}

impl<T> Registry<T> {
    /// `invalid` is the status for a handle that is none of its objects'.
    pub fn new(kind: Kind, invalid: Status) -> Self {
        Self { kind, invalid, objects: Mutex::default() }
    }

    /// A handle that has not been given out in this process, not even before a shutdown.
    pub fn reserve(&self) -> Handle {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let number = NEXT.fetch_add(1, Ordering::Relaxed) % (1 << (KIND_SHIFT - PART_BITS));
        Handle::new(self.kind, number, 0)
    }

    pub fn insert(&self, reserved: Handle, object: Arc<T>) {
        self.objects.lock().insert(reserved.0, object);
    }

    pub fn add(&self, object: T) -> Handle {
        let handle = self.reserve();
        self.insert(handle, Arc::new(object));
        handle
    }

    pub fn get(&self, handle: Handle) -> Outcome<Arc<T>> {
        self.objects.lock().get(&handle.0).cloned().ok_or(Refusal::from(self.invalid))
    }

    /// The object that a part's handle leads to, and the part's number.
    pub fn owner_of(&self, part: Handle, kind: Kind) -> Option<(Arc<T>, u32)> {
        let (number, part) = part.parts(kind)?;
        Some((self.get(Handle::new(self.kind, number, 0)).ok()?, part))
    }

    /// As [`Self::owner_of`], for a `visit` that is brief and takes no lock.
    #[inline]
    pub fn with_owner_of<R>(
        &self,
        part: Handle,
        kind: Kind,
        visit: impl FnOnce(&T, u32) -> R,
    ) -> Option<R> {
        let (number, part) = part.parts(kind)?;
        self.objects.lock().get(&Handle::new(self.kind, number, 0).0).map(|it| visit(it, part))
    }

    pub fn remove(&self, handle: Handle) -> Outcome<Arc<T>> {
        self.objects.lock().remove(&handle.0).ok_or(Refusal::from(self.invalid))
    }

    /// Every object, oldest first.
    pub fn all(&self) -> Vec<(Handle, Arc<T>)> {
        let objects = self.objects.lock();
        objects.iter().map(|(&handle, object)| (Handle(handle), object.clone())).collect()
    }
}
