//! Splits the allocator's state, so that threads which allocate at once take no lock in common.
//!
//! Every thread starts in the first arena, and moves to the next only when it keeps taking turns
//! with another. So threads that come and go, or seldom allocate, cost no memory. An arena belongs
//! to the session and not to a thread: any thread may free in it, or take what it has to spare.
//!
//! No thread holds the tables of two arenas at once.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use nix::unistd::SysconfVar;

use super::directory::{ArenaSet, Directory};
use super::entry::TableEntry;
use super::object::BufferObject;
use super::pool::Location;
use super::table::Table;
use super::turns::Turns;
use crate::machine::topology::host;
use crate::sync::{Mutex, MutexGuard, rank};

const MOST_ARENAS: usize = ArenaSet::BITS as usize;

pub(super) type LockedTable<'a> = MutexGuard<'a, Table, { rank::TABLE }>;

struct ThisThread {
    arena: Cell<usize>,
    /// Whether it has allocated there before.
    has_arrived: Cell<bool>,
}

// Constant and with no destructor, so that using it never takes the dynamic loader's lock.
thread_local!(static THIS_THREAD: ThisThread = const {
    ThisThread { arena: Cell::new(0), has_arrived: Cell::new(false) }
});

#[derive(Default)]
pub(super) struct Arena {
    number: usize,
    pub adding_block: Mutex<(), { rank::NEW_BLOCK }>,
    pub table: Mutex<Table, { rank::TABLE }>,
}

pub(super) struct Arenas {
    all: Box<[CachePadded<Arena>]>,
    /// No later arena has been used. Relaxed: it changes under that arena's lock, before its use.
    last_used: AtomicUsize,
    directory: Directory,
    releasing: Mutex<(), { rank::RELEASING }>,
    releases: AtomicUsize,
}

/// Finds allocations, with one locking for all that lie in one arena.
pub struct Lookup<'a> {
    arenas: &'a Arenas,
    held: Option<(ArenaSet, LockedTable<'a>)>,
}

impl Default for Arenas {
    fn default() -> Self {
        let all = (0..MOST_ARENAS).map(|number| Arena { number, ..Arena::default() }.into());
        let (last_used, directory, releasing, releases) = Default::default();
        Self { all: all.collect(), last_used, directory, releasing, releases }
    }
}

impl Arenas {
    pub fn first(&self) -> &Arena {
        &self.all[0]
    }

    pub fn all(&self) -> impl Iterator<Item = &Arena> {
        self.all.iter().map(|arena| &**arena)
    }

    pub fn used(&self) -> impl Iterator<Item = &Arena> {
        self.all().take(self.last_used.load(Relaxed) + 1)
    }

    /// The arena in which this thread allocates, and its table.
    #[inline(always)]
    pub fn lock_own(&self) -> (&Arena, LockedTable<'_>) {
        let (thread, number) =
            THIS_THREAD.with(|it| (std::ptr::from_ref(it) as usize, it.arena.get()));
        let arena = &self.all[number];
        let mut table = arena.table.lock();
        if table.turns.thread != thread {
            table.turns.thread = thread;
            self.hand_over(number, &mut table.turns);
        }
        (arena, table)
    }

    #[cold]
    fn hand_over(&self, number: usize, turns: &mut Turns) {
        self.last_used.fetch_max(number, Relaxed);
        THIS_THREAD.with(|thread| {
            if thread.has_arrived.replace(true) && turns.is_crowded(Instant::now()) {
                thread.arena.set((number + 1) % useful_arenas());
                thread.has_arrived.set(false);
            }
        });
    }

    /// Must precede the buffer's first allocation in that arena.
    pub fn list(&self, object: &BufferObject, arena: &Arena) {
        let start = object.address();
        self.directory.mark(start..start + object.bytes() as u64, arena.number);
    }

    /// The only table that can have an allocation at `address`.
    #[inline(always)]
    pub fn table_at(&self, address: u64) -> Option<LockedTable<'_>> {
        self.table_among(self.directory.arenas_at(address), address)
    }

    #[inline(always)]
    fn table_among(&self, arenas: ArenaSet, address: u64) -> Option<LockedTable<'_>> {
        match arenas.is_power_of_two() {
            true => Some(self.all[arenas.trailing_zeros() as usize].table.lock()),
            false => self.search(arenas, address),
        }
    }

    /// This thread's own arena comes first, so that freeing its own memory disturbs nobody.
    #[inline(never)]
    fn search(&self, arenas: ArenaSet, address: u64) -> Option<LockedTable<'_>> {
        let own = THIS_THREAD.with(|it| it.arena.get());
        let mut rest = arenas.rotate_right(own as u32);
        while rest != 0 {
            let number = (own + rest.trailing_zeros() as usize) % MOST_ARENAS;
            let mut table = self.all[number].table.lock();
            if table.get(address).is_some() {
                return Some(table);
            }
            rest &= rest - 1;
        }
        None
    }

    /// Counts the times that spare memory has gone back to the driver. An allocation that has failed
    /// is worth another try if this has changed since it began, whichever thread changed it.
    pub fn releases(&self) -> usize {
        self.releases.load(Acquire)
    }

    /// Counts memory that has come free by other means.
    pub fn note_release(&self) {
        self.releases.fetch_add(1, Release);
    }

    /// Gives up every empty block and spare buffer, and returns [`Self::releases`].
    pub fn release_spares(&self) -> usize {
        self.release(|table| [table.blocks.trim(), table.spares.trim(|_| true)].concat())
    }

    /// Gives up the spare buffers at `location`, and returns the size of the empty blocks there.
    pub fn release_all_but_blocks(&self, location: Location) -> u64 {
        let mut bytes = 0;
        self.release(|table| {
            bytes += table.blocks.empty_bytes_at(location) as u64;
            table.spares.trim(|at| at == location)
        });
        bytes
    }

    fn release(&self, mut take: impl FnMut(&mut Table) -> Vec<Arc<BufferObject>>) -> usize {
        let _releasing = self.releasing.lock();
        let buffers: Vec<_> = self.used().flat_map(|arena| take(&mut arena.table.lock())).collect();
        let any = usize::from(!buffers.is_empty());
        drop(buffers);
        self.releases.fetch_add(any, Release) + any
    }

    #[inline(always)]
    pub fn lookup(&self) -> Lookup<'_> {
        Lookup { arenas: self, held: None }
    }
}

/// More arenas than cores would only take memory.
fn useful_arenas() -> usize {
    // Relaxed: every thread finds the same.
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0 {
        let cores = host::count(SysconfVar::_NPROCESSORS_ONLN) as usize;
        KNOWN.store(cores.clamp(2, MOST_ARENAS), Relaxed);
    }
    KNOWN.load(Relaxed)
}

impl Lookup<'_> {
    /// The allocation that holds `address`.
    #[inline(always)]
    pub fn get(&mut self, address: u64) -> Option<&mut TableEntry> {
        let arenas = self.arenas.directory.arenas_at(address);
        if !(arenas.is_power_of_two() && self.held.as_ref().is_some_and(|it| it.0 == arenas)) {
            self.held = None;
            self.held = Some((arenas, self.arenas.table_among(arenas, address)?));
        }
        self.held.as_mut()?.1.get(address)
    }
}
