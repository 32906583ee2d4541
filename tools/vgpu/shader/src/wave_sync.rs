//! Global wave sync: the barriers and semaphores through which work-groups of a cooperative launch meet.

use std::sync::{Mutex, PoisonError};

use crate::operation::memory::WaveSync;

const RESOURCES: usize = 64;

/// One GPU's global wave sync unit, which all its work-groups share.
pub struct GlobalWaveSync([Mutex<Resource>; RESOURCES]);

#[derive(Default)]
struct Resource {
    /// For a barrier, the waves still to come before the last. For a semaphore, its value.
    count: i64,
    /// Advances whenever all waiting waves are let go.
    round: u64,
}

impl Default for GlobalWaveSync {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

impl GlobalWaveSync {
    /// Returns the round that the wave must wait in, if any. It then asks again, with that round as `waiting`.
    pub(crate) fn apply(
        &self,
        action: WaveSync,
        id: u32,
        value: u32,
        waiting: Option<u64>,
    ) -> Option<u64> {
        let mut resource =
            self.0[id as usize % RESOURCES].lock().unwrap_or_else(PoisonError::into_inner);
        let Resource { count, round } = &mut *resource;
        match action {
            _ if waiting.is_some_and(|joined| joined != *round) => {}
            WaveSync::Init => *count = value.into(),
            WaveSync::Release => *count += 1,
            WaveSync::ReleaseMany => *count += i64::from(value),
            WaveSync::ReleaseAll => *round += 1,
            WaveSync::Acquire if *count > 0 => *count -= 1,
            WaveSync::Acquire => return Some(*round),
            WaveSync::Barrier if waiting.is_some() => return waiting,
            WaveSync::Barrier if *count > 0 => {
                *count -= 1;
                return Some(*round);
            }
            WaveSync::Barrier => (*count, *round) = (value.into(), *round + 1),
        }
        None
    }
}
