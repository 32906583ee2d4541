//! The driver's signal events, on which waits sleep (E1-E7).
//!
//! An event is never destroyed before the table is, so its id can be used without a lock. Signals
//! may share one: a wake-up only ever means "look again".

use std::sync::Arc;
use std::sync::atomic::Ordering;

use kfd_sys::kfd::{CreateEvent, DestroyEvent, SetEvent, event_type};

use crate::driver::{Connection, EVENT_SLOTS, Region};
use crate::error::{Error, Result};
use crate::memory::{BufferObject, Usage};
use crate::sync::modelled::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, fence};
use crate::sync::{Mutex, rank};

/// An event, as a signal names it.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub id: u32,
    pub mailbox: u64,
}

/// What the threads that use an event share.
#[derive(Default)]
pub(super) struct Waiting {
    /// The threads that are asleep on it, or about to be.
    pub sleepers: AtomicU32,
    /// Without ages only one thread may sleep on it (E6). That thread holds this.
    pub claimed: AtomicBool,
    /// The latest age that any wait has seen.
    pub age: AtomicU64,
}

pub struct Events {
    connection: Arc<Connection>,
    waiting: Box<[Waiting; EVENT_SLOTS]>,
    created: Mutex<Created, { rank::SIGNAL_MEMORY }>,
}

#[derive(Default)]
struct Created {
    page: Option<BufferObject>,
    page_registered: bool,
    /// Set if another library has given the driver its page. Only that one knows the mailboxes.
    page_refused: Option<Error>,
    events: Vec<Event>,
    exhausted: bool,
    shared: usize,
}

impl Drop for Created {
    fn drop(&mut self) {
        // The driver refuses to free the page that holds its events.
        if let Some(page) = self.page.take().filter(|_| self.page_registered) {
            page.leave_to_driver();
        }
    }
}

impl Events {
    pub fn new(connection: Arc<Connection>) -> Self {
        let waiting: Box<[_]> = (0..EVENT_SLOTS).map(|_| Waiting::default()).collect();
        let Ok(waiting) = waiting.try_into() else { unreachable!("it has that length") };
        Self { connection, waiting, created: Mutex::default() }
    }

    #[inline]
    pub(crate) fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    #[inline]
    pub(super) fn waiting(&self, id: u32) -> &Waiting {
        &self.waiting[id as usize % EVENT_SLOTS]
    }

    /// A new event, or an old one to share if the driver gives none, as when it has no more (E3).
    pub(crate) fn obtain(&self) -> Result<Event> {
        let mut created = self.created.lock();
        if !created.exhausted {
            match self.create(&mut created) {
                Err(error) if !created.events.is_empty() => {
                    created.exhausted = error.raw_os_error() == Some(libc::ENOSPC);
                }
                result => return result,
            }
        }
        // The oldest events are the runtime's own, whose threads should sleep undisturbed.
        let newer_half = created.events.len().div_ceil(2);
        created.shared = (created.shared + 1) % newer_half;
        Ok(created.events[created.events.len() - 1 - created.shared])
    }

    fn create(&self, created: &mut Created) -> Result<Event> {
        if let Some(error) = &created.page_refused {
            return Err(error.clone());
        }
        let offered_before = created.page.is_some();
        let page = match &mut created.page {
            Some(page) => page,
            absent => {
                let region = Region::reserve(&self.connection, EVENT_SLOTS * 8, 0)?;
                let page = BufferObject::gtt(region, &self.connection.gpus[0], Usage::CONTROL)?;
                absent.insert(page.mapped(&self.connection.gpus)?)
            }
        };
        let create = |event_page_offset| {
            self.connection.kfd.ask(CreateEvent {
                event_page_offset,
                event_type: event_type::SIGNAL,
                auto_reset: 1,
                ..CreateEvent::default()
            })
        };
        let answer = match created.page_registered {
            true => create(0),
            // A call that failed may have registered the page all the same, and only one may (E1).
            false => create(page.handle().0).or_else(|error| match error.raw_os_error() {
                Some(libc::EINVAL) if offered_before => create(0),
                Some(libc::EINVAL) => Err(created.page_refused.insert(error).clone()),
                _ => Err(error),
            }),
        }?;
        let mailbox = page.address() + u64::from(answer.event_slot_index) * 8;
        let event = Event { id: answer.event_id, mailbox };
        created.page_registered = true;
        // Where host pages are larger the driver goes on, with ids that no interrupt reaches (E3).
        created.exhausted = event.id as usize + 1 >= EVENT_SLOTS;
        created.events.push(event);
        Ok(event)
    }

    /// Wakes whoever sleeps on the event, after a store that they may be waiting for.
    #[inline]
    pub(crate) fn wake(&self, id: u32) {
        // Pairs with the fence in `Sleeper::add`: either this sees the sleeper, or it sees the store.
        fence(Ordering::SeqCst);
        if self.waiting(id).sleepers.load(Ordering::Relaxed) != 0 {
            self.set(id);
        }
    }

    /// Stores a value, and then does as [`Self::wake`].
    #[inline]
    pub(crate) fn store_and_wake(&self, id: u32, word: &AtomicI64, value: i64) {
        let sleepers = &self.waiting(id).sleepers;
        // SeqCst: the two pair with the fence in `Sleeper::add`, and cost less than a fence between.
        word.store(value, Ordering::SeqCst);
        if sleepers.load(Ordering::SeqCst) != 0 {
            self.set(id);
        }
    }

    /// Wakes every sleeper, after a failure that any of them may have to report.
    pub fn wake_all(&self) {
        // As in `wake`.
        fence(Ordering::SeqCst);
        for (id, waiting) in (0..).zip(&*self.waiting) {
            if waiting.sleepers.load(Ordering::Relaxed) != 0 {
                self.set(id);
            }
        }
    }

    #[cold]
    fn set(&self, event_id: u32) {
        // It fails only for an unknown id. Even then the sleeper looks again by itself, later.
        _ = self.connection.kfd.ask(SetEvent { event_id, pad: 0 });
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let created = self.created.get_mut();
        for event in &created.events {
            _ = self.connection.kfd.ask(DestroyEvent { event_id: event.id, pad: 0 });
        }
    }
}
