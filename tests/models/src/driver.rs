//! The driver's auto-reset events, with and without ages (E6). A sleep never times out by itself,
//! so a lost wake-up leaves a thread asleep where a scenario can see it.

use std::any::Any;

use kfd_sys::kfd::{CreateEvent, EventData, SetEvent, WaitEvents};
use loom::sync::{Condvar, Mutex};

use crate::error::Result;

pub const EVENT_SLOTS: usize = 3;

pub struct Connection {
    pub kfd: Driver,
    pub gpus: [(); 1],
    pub interface: Interface,
}

pub struct Interface {
    pub ages: bool,
}

impl Interface {
    pub fn has_event_ages(&self) -> bool {
        self.ages
    }
}

pub struct Region;

impl Region {
    pub fn reserve(_: &Connection, _: usize, _: usize) -> Result<Self> {
        Ok(Self)
    }
}

#[derive(Default)]
pub struct Driver {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    created: u32,
    sets: [u64; EVENT_SLOTS],
    latched: [bool; EVENT_SLOTS],
    /// The events of each thread that is asleep, and has not been woken.
    asleep: Vec<(loom::thread::ThreadId, Vec<usize>)>,
    finished: usize,
    timed_out: bool,
}

impl Driver {
    pub fn is_inherited(&self) -> bool {
        false
    }

    pub fn ask<T: Any>(&self, mut request: T) -> Result<T> {
        let any: &mut dyn Any = &mut request;
        if let Some(create) = any.downcast_mut::<CreateEvent>() {
            let mut state = self.state.lock().unwrap();
            state.created += 1;
            create.event_id = state.created;
        } else if let Some(set) = any.downcast_ref::<SetEvent>() {
            let (mut state, id) = (self.state.lock().unwrap(), set.event_id as usize);
            state.sets[id] += 1;
            state.latched[id] =
                state.asleep.extract_if(.., |(_, ids)| ids.contains(&id)).count() == 0;
            self.changed.notify_all();
        }
        Ok(request)
    }

    /// # Safety
    ///
    /// The request points to as many entries as it says.
    pub unsafe fn call(&self, request: &mut WaitEvents) -> Result<()> {
        let (entries, count) = (request.events_ptr as *mut EventData, request.num_events as usize);
        // SAFETY: the caller's request points to that many entries.
        let entries = unsafe { std::slice::from_raw_parts_mut(entries, count) };
        let mut state = self.state.lock().unwrap();
        let mut ready = false;
        for entry in &*entries {
            let (id, age) = (entry.event_id as usize, entry.payload[0]);
            ready |=
                std::mem::take(&mut state.latched[id]) || (age != 0 && age != state.sets[id] + 1);
        }
        if !ready {
            let me = loom::thread::current().id();
            state.asleep.push((me, entries.iter().map(|entry| entry.event_id as usize).collect()));
            self.changed.notify_all();
            while !state.timed_out && state.asleep.iter().any(|(thread, _)| *thread == me) {
                state = self.changed.wait(state).unwrap();
            }
        }
        for entry in entries.iter_mut().filter(|entry| entry.payload[0] != 0) {
            entry.payload[0] = state.sets[entry.event_id as usize] + 1;
        }
        Ok(())
    }

    /// Says that the calling thread will not sleep again.
    pub fn finish(&self) {
        self.state.lock().unwrap().finished += 1;
        self.changed.notify_all();
    }

    /// Waits until that many threads have finished or are asleep, and returns how many are asleep.
    pub fn settle(&self, threads: usize) -> usize {
        let mut state = self.state.lock().unwrap();
        while state.finished + state.asleep.len() < threads {
            state = self.changed.wait(state).unwrap();
        }
        state.asleep.len()
    }

    /// Ends every sleep, now and later.
    pub fn time_out(&self) {
        self.state.lock().unwrap().timed_out = true;
        self.changed.notify_all();
    }
}
