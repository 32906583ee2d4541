//! Joins the pieces of messages that are longer than a slot.
//!
//! A slot's first word describes the piece, and the wave sends it back with the next one.

use std::collections::HashMap;

use super::mailbox::LaneRequest;
use super::refusal;
use crate::Result;

const FIRST: u64 = 1;
const LAST: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

/// The most that all unfinished messages of a queue may hold, in words: 256 MiB.
const MAX_PENDING: usize = 32 << 20;
/// What a message costs beside its words, so that empty ones count too.
const OVERHEAD: usize = 8;

#[derive(Default)]
pub struct Messages {
    unfinished: HashMap<u64, Vec<u64>>,
    pending_words: usize,
    latest_id: u64,
}

impl Messages {
    /// Takes a piece, and returns the message if that was its last.
    pub fn receive(&mut self, slot: &mut LaneRequest) -> Result<Option<Vec<u64>>> {
        if slot[0] & FIRST != 0 {
            self.latest_id += 1;
            self.unfinished.insert(self.latest_id, Vec::new());
            self.pending_words += OVERHEAD;
            slot[0] = self.latest_id << ID_SHIFT | slot[0] & ((1 << ID_SHIFT) - 1) & !FIRST;
        }
        let (id, length) = (slot[0] >> ID_SHIFT, (slot[0] >> LENGTH_SHIFT & 7) as usize);
        let message = (self.unfinished.get_mut(&id))
            .ok_or_else(|| refusal("it continues a message that was never begun"))?;
        message.extend(&slot[1..=length]);
        self.pending_words += length;
        if self.pending_words > MAX_PENDING {
            return Err(refusal("its unfinished messages exceed 256 MiB"));
        }
        let finished = if slot[0] & LAST != 0 { self.unfinished.remove(&id) } else { None };
        Ok(finished.inspect(|message| self.pending_words -= message.len() + OVERHEAD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_messages_stay_apart_and_leave_nothing() {
        let mut messages = Messages::default();
        let mut one = [FIRST | 2 << LENGTH_SHIFT, 1, 2, 9, 9, 9, 9, 9];
        let mut other = [FIRST | LAST | 7 << LENGTH_SHIFT, 1, 2, 3, 4, 5, 6, 7];
        assert_eq!(messages.receive(&mut one).unwrap(), None);
        assert_eq!(messages.receive(&mut other).unwrap().unwrap(), [1, 2, 3, 4, 5, 6, 7]);
        one[0] |= LAST;
        assert_eq!(messages.receive(&mut one).unwrap().unwrap(), [1, 2, 1, 2]);
        assert!(messages.receive(&mut one).unwrap_err().to_string().contains("never begun"));
        assert_eq!((messages.pending_words, messages.unfinished.len()), (0, 0));
    }
}
