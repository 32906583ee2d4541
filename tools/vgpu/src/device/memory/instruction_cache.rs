//! The instruction cache, which keeps code by GPU address until it is invalidated (L5).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::address_space::AddressSpace;
use crate::report::Fault;
use crate::sync::Mutex;

const LINE: u64 = 256;

/// How far from a kernel's entry each dispatch looks for stale code.
const CHECKED_LINES: usize = 64;

type Line = [u32; LINE as usize / 4];

#[derive(Default)]
pub struct InstructionCache {
    lines: Mutex<BTreeMap<u64, Line>>,
    epoch: AtomicU64,
}

fn load(space: &AddressSpace, start: u64) -> Result<Line, Fault> {
    space.check_executable(start)?;
    space.read(start)
}

impl InstructionCache {
    pub fn fetch(&self, space: &AddressSpace, address: u64) -> Result<u32, Fault> {
        let (start, word) = (address & !(LINE - 1), (address % LINE / 4) as usize);
        let mut lines = self.lines.lock();
        if let Some(line) = lines.get(&start) {
            return Ok(line[word]);
        }
        let line = load(space, start)?;
        lines.insert(start, line);
        Ok(line[word])
    }

    /// The first line, of those cached without a gap from `entry` on, that memory no longer agrees with.
    pub fn find_stale(&self, space: &AddressSpace, entry: u64) -> Option<u64> {
        let lines = self.lines.lock();
        let expected = (entry..).step_by(LINE as usize).take(CHECKED_LINES);
        lines
            .range(entry..)
            .zip(expected)
            .take_while(|((start, _), expected)| *start == expected)
            .find(|((start, line), _)| load(space, **start).is_ok_and(|now| now != **line))
            .map(|(_, start)| start)
    }

    pub fn invalidate(&self, range: Range<u64>) {
        self.lines.lock().retain(|start, _| !range.contains(start));
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// Changes whenever decoded instructions must be thrown away.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }
}
