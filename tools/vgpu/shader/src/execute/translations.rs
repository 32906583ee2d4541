//! The spans that the bus has given during one run, by page.

use crate::{Access, Span};

const SLOTS: usize = u128::BITS as usize;

/// One table each for reads, writes and atomics.
pub(crate) struct Translations {
    valid: [u128; 3],
    spans: [[Span; SLOTS]; 3],
}

impl Default for Translations {
    fn default() -> Self {
        Self {
            valid: [0; 3],
            spans: [[Span { start: 0, len: 0, host: std::ptr::null_mut() }; SLOTS]; 3],
        }
    }
}

/// Higher bits are folded in, so that equally aligned buffers do not share slots.
#[inline]
fn slot(address: u64) -> usize {
    (address >> 12 ^ address >> 19 ^ address >> 26) as usize % SLOTS
}

impl Translations {
    #[inline(always)]
    pub(super) fn get(&self, address: u64, access: Access) -> Option<Span> {
        let (table, slot) = (access as usize, slot(address));
        let span = self.spans[table][slot];
        (self.valid[table] >> slot & 1 != 0 && address.wrapping_sub(span.start) < span.len)
            .then_some(span)
    }

    pub(super) fn insert(&mut self, address: u64, access: Access, span: Span) {
        let (table, slot) = (access as usize, slot(address));
        self.spans[table][slot] = span;
        self.valid[table] |= 1 << slot;
    }

    pub(super) fn clear(&mut self) {
        self.valid = [0; 3];
    }
}
