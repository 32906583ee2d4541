//! Buffers as render nodes and dmabufs hold them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};

use kfd_sys::kfd::AllocFlags;

use super::numbers::Numbers;
use crate::host::{Errno, FileId};
use crate::kernel::memory::{Backing, Pages};
use crate::range_map::RangeMap;

/// VRAM or GTT as the kernel knows it, whoever holds it.
#[derive(Clone)]
pub(crate) struct Object {
    pub backing: Arc<Backing>,
    /// The index of the GPU that it was allocated with.
    pub owner: usize,
    pub flags: AllocFlags,
    /// What a graphics driver has noted about its layout, as of its first export at the latest.
    pub metadata: Vec<u8>,
}

/// The dmabufs whose pages this process has, so that each has one set of them.
#[derive(Default)]
pub(crate) struct Dmabufs {
    by_id: HashMap<FileId, Weak<Backing>>,
    /// How many were alive after the last sweep.
    swept_at: usize,
}

impl Dmabufs {
    pub fn get(&self, id: FileId) -> Option<Arc<Backing>> {
        self.by_id.get(&id)?.upgrade()
    }

    pub fn add(&mut self, id: FileId, backing: &Arc<Backing>) {
        if self.by_id.len() > 2 * self.swept_at {
            self.by_id.retain(|_, backing| backing.strong_count() != 0);
            self.swept_at = self.by_id.len();
        }
        self.by_id.insert(id, Arc::downgrade(backing));
    }
}

impl Object {
    pub fn is_vram(&self) -> bool {
        self.flags.contains(AllocFlags::VRAM)
    }

    pub fn pages(&self) -> Pages {
        let backing = self.backing.clone();
        if self.is_vram() { Pages::Vram(backing, self.owner) } else { Pages::Driver(backing) }
    }
}

/// The GEM handles through which KFD exports its buffers on one GPU. A buffer and its imports share
/// one, and each of them deletes it, whatever it has come to name (I2). A userptr's has no object.
#[derive(Default)]
pub(crate) struct KfdHandles {
    objects: BTreeMap<u32, Option<Object>>,
    /// By [`Backing::offset`].
    of_backing: HashMap<u64, u32>,
    /// Each is one less than its handle.
    numbers: Numbers,
}

impl KfdHandles {
    pub fn add(&mut self, object: Option<Object>) -> u32 {
        let handle = self.numbers.take_lowest() + 1;
        self.of_backing.extend(object.as_ref().map(|it| (it.backing.offset(), handle)));
        self.objects.insert(handle, object);
        handle
    }

    pub fn import(&mut self, object: &Object) -> u32 {
        let known = self.of_backing.get(&object.backing.offset()).copied();
        known.unwrap_or_else(|| self.add(Some(object.clone())))
    }

    pub fn export(&self, handle: u32) -> Result<Object, Errno> {
        self.objects.get(&handle).ok_or(libc::ENOENT)?.clone().ok_or(libc::EPERM)
    }

    pub fn delete(&mut self, handle: u32) {
        let Some(object) = self.objects.remove(&handle) else { return };
        self.numbers.give_back(handle - 1);
        object.iter().for_each(|it| _ = self.of_backing.remove(&it.backing.offset()));
    }
}

#[derive(Default)]
pub(crate) struct Client {
    pub objects: BTreeMap<u32, Object>,
    /// The handle that each range is mapped with.
    pub mappings: RangeMap<u32>,
}

#[derive(Default)]
pub(crate) struct Clients {
    pub by_file: HashMap<FileId, Client>,
    /// How often each GPU's memory has been evicted.
    pub evictions: HashMap<usize, u64>,
    /// The GPUs whose page tables are evicted, until KFD next maps something there.
    pub evicted: HashSet<usize>,
}

impl Clients {
    pub fn object_in(&self, file: FileId, wanted: impl Fn(&Backing) -> bool) -> Option<&Object> {
        self.by_file.get(&file)?.objects.values().find(|object| wanted(&object.backing))
    }
}
