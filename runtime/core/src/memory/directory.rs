//! Says which arenas may hold an address. Any thread may call anything here, and nothing locks.
//!
//! Each span of 2 MiB has a bit for each arena. A freed buffer leaves its bits set, which costs only
//! a look in vain. The next buffer that fills the span wipes them.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::driver::HUGE_PAGE;

const SPAN: u64 = HUGE_PAGE as u64;
/// Three levels of this cover 48 bits, which is more than any GPU's addresses have.
const WIDTH: usize = 512;

/// A set of arenas, as a bit for each number.
pub(super) type ArenaSet = u32;

struct Level<T>([T; WIDTH]);

impl<T: Default> Default for Level<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| T::default()))
    }
}

type Child<T> = OnceLock<Box<Level<T>>>;

/// Relaxed: whoever hands an address to another thread orders its marking before that.
#[derive(Default)]
pub(super) struct Directory(Child<Child<Child<AtomicU32>>>);

#[inline(always)]
fn path(span: u64) -> [usize; 3] {
    let span = span as usize;
    [span / WIDTH / WIDTH % WIDTH, span / WIDTH % WIDTH, span % WIDTH]
}

impl Directory {
    #[inline(always)]
    pub fn arenas_at(&self, address: u64) -> ArenaSet {
        let [top, middle, last] = path(address / SPAN);
        let find = || Some(self.0.get()?.0[top].get()?.0[middle].get()?.0[last].load(Relaxed));
        find().unwrap_or(0)
    }

    /// Notes that an arena has a buffer at these addresses.
    pub fn mark(&self, buffer: Range<u64>, arena: usize) {
        fn open<T: Default>(child: &Child<T>) -> &[T; WIDTH] {
            &child.get_or_init(Box::default).0
        }
        for span in buffer.start / SPAN..buffer.end.div_ceil(SPAN) {
            let [top, middle, last] = path(span);
            let arenas = &open(&open(&open(&self.0)[top])[middle])[last];
            if buffer.start <= span * SPAN && (span + 1) * SPAN <= buffer.end {
                arenas.store(1 << arena, Relaxed);
            } else {
                arenas.fetch_or(1 << arena, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_share_a_span_until_one_fills_it() {
        // The buffers cross the end of a level.
        let (directory, start) = (Directory::default(), (1 << 46) - SPAN);
        let marks = || [0, 1, 2, 3].map(|it| directory.arenas_at(start + it * SPAN - 1));
        assert_eq!(marks(), [0; 4]);
        directory.mark(start..start + 4096, 31);
        directory.mark(start + 8192..start + 2 * SPAN, 1);
        assert_eq!(marks(), [0, 1 << 31 | 2, 2, 0]);
        directory.mark(start..start + SPAN + 1, 0);
        assert_eq!(marks(), [0, 1, 3, 0]);
    }
}
