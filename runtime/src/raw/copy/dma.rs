//! Turns a transfer into a copy engine's submission (B7-B10).

use std::sync::atomic::Ordering;

use zerocopy::transmute;

use super::Completion;
use crate::raw::builtins::Transfer;
use crate::raw::target::sdma::Commands;
use crate::raw::topology::Link;

/// Returns whether the engine can make this transfer. `link` leads to the host.
#[inline]
pub fn encode(
    commands: &mut Commands,
    link: Option<&Link>,
    transfer: &Transfer,
    completion: &Completion<'_>,
) -> bool {
    let done = completion.done.abi();
    for signal in completion.after.iter().filter(|signal| signal.load() != 0) {
        if commands.rules().polls_pass_early {
            return false;
        }
        commands.wait_for_zero(signal.abi().value.as_ptr() as u64);
    }
    if completion.timestamps {
        commands.timestamp(done.start_ts.as_ptr() as u64);
    }
    if !link.is_some_and(|link| link.is_xgmi()) {
        commands.flush_host_writes();
    }
    commands.acquire();
    match *transfer {
        Transfer::Copy { to, from, bytes } => commands.copy(to, from, bytes),
        Transfer::Fill { to, pattern, bytes } => {
            let words: [u32; 4] = transmute!(pattern);
            if words != [words[0]; 4] || !(to | bytes).is_multiple_of(4) {
                return false;
            }
            commands.fill(to, words[0], bytes);
        }
        Transfer::CopyRows { .. } => return false,
    }
    commands.release();
    if completion.timestamps {
        commands.timestamp(done.end_ts.as_ptr() as u64);
    }

    let value = done.value.as_ptr() as u64;
    if link.is_some_and(|link| link.has_64_bit_atomics()) {
        commands.decrement(value);
    } else {
        // The result is fixed now, so nobody else may change the signal until then (B8).
        let before = completion.done.load();
        let after = before.wrapping_sub(1);
        if after >> 32 != before >> 32 {
            commands.fence(value + 4, (after >> 32) as u32);
        }
        commands.fence(value, after as u32);
    }
    if let id @ 1.. = completion.done.event_id() {
        commands.interrupt(done.event_mailbox_ptr.load(Ordering::Relaxed), id);
    }
    true
}
