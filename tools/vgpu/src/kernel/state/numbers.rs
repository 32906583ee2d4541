//! Things that get the lowest free number, as the kernel's handles do.

use std::collections::BTreeSet;

/// Gives out numbers from 0.
#[derive(Default)]
pub(crate) struct Numbers {
    /// None from here on has been given out.
    next: u32,
    returned: BTreeSet<u32>,
}

impl Numbers {
    pub fn take_lowest(&mut self) -> u32 {
        self.returned.pop_first().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }

    /// `number` is one that is out.
    pub fn give_back(&mut self, number: u32) {
        self.returned.insert(number);
    }
}
