//! Counts instructions exactly, so that a test of cost need not time anything.

use std::arch::asm;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static STEPS: AtomicU64 = AtomicU64::new(0);

extern "C" fn count_step(_signal: i32) {
    STEPS.fetch_add(1, Relaxed);
}

/// How many instructions this thread runs in `action`. Each costs a trap, so keep it short.
pub fn instructions(action: impl FnOnce()) -> u64 {
    let before = STEPS.load(Relaxed);
    // SAFETY: the handler only counts. Bit 8 of the flags raises SIGTRAP after each instruction.
    unsafe {
        libc::signal(libc::SIGTRAP, count_step as *const () as usize);
        asm!("pushfq", "bts qword ptr [rsp], 8", "popfq");
    }
    action();
    // SAFETY: it clears that bit, and leaves the stack as it was.
    unsafe { asm!("pushfq", "btr qword ptr [rsp], 8", "popfq") };
    STEPS.load(Relaxed) - before
}
