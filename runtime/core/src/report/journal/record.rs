//! What a traced process tells `hsa trace`. Times are those of [`crate::time::now`].

/// A GPU's index, or `None` for the host.
pub type Side = Option<u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// It comes first.
    Process {
        id: u32,
        name: &'a str,
    },
    /// It comes before the thread's first call.
    Thread {
        id: u32,
        name: &'a str,
    },
    /// A call has returned. A nested one was made by a callback of another.
    Call {
        thread: u32,
        start: u64,
        end: u64,
        is_nested: bool,
        function: &'a str,
    },
    /// A kernel was submitted. `work` names it in one later record, unless the process ends first.
    Kernel {
        work: u64,
        time: u64,
        gpu: u32,
        queue: u64,
        grid: [u32; 3],
        group: [u16; 3],
        symbol: &'a str,
    },
    /// Likewise for a copy.
    Copy {
        work: u64,
        time: u64,
        bytes: u64,
        from: Side,
        to: Side,
    },
    Finished {
        work: u64,
        start: u64,
        end: u64,
    },
    /// It failed, or its queue was destroyed.
    Abandoned {
        work: u64,
    },
}

/// A record's kind and numbers.
pub(super) type Numbers = [u64; 8];

fn numbers<const N: usize>(first: [u64; N]) -> Numbers {
    std::array::from_fn(|position| first.get(position).copied().unwrap_or(0))
}

impl<'a> Record<'a> {
    pub(super) fn encode(self) -> (Numbers, &'a str) {
        let side = |side: Side| side.map_or(u64::MAX, u64::from);
        match self {
            Self::Process { id, name } => (numbers([1, id.into()]), name),
            Self::Thread { id, name } => (numbers([2, id.into()]), name),
            Self::Call { thread, start, end, is_nested, function } => {
                (numbers([3, thread.into(), start, end, is_nested.into()]), function)
            }
            Self::Kernel { work, time, gpu, queue, grid, group, symbol } => {
                let [x, y, z] =
                    [0, 1, 2].map(|axis| u64::from(grid[axis]) | u64::from(group[axis]) << 32);
                ([4, work, time, gpu.into(), queue, x, y, z], symbol)
            }
            Self::Copy { work, time, bytes, from, to } => {
                (numbers([5, work, time, bytes, side(from), side(to)]), "")
            }
            Self::Finished { work, start, end } => (numbers([6, work, start, end]), ""),
            Self::Abandoned { work } => (numbers([7, work]), ""),
        }
    }

    pub(super) fn decode(numbers: Numbers, text: &'a str) -> Option<Self> {
        Some(match numbers {
            [1, id, ..] => Self::Process { id: id as u32, name: text },
            [2, id, ..] => Self::Thread { id: id as u32, name: text },
            [3, thread, start, end, nested, ..] => Self::Call {
                thread: thread as u32,
                start,
                end,
                is_nested: nested != 0,
                function: text,
            },
            [4, work, time, gpu, queue, axes @ ..] => {
                let (grid, group) = (axes.map(|it| it as u32), axes.map(|it| (it >> 32) as u16));
                Self::Kernel { work, time, gpu: gpu as u32, queue, grid, group, symbol: text }
            }
            [5, work, time, bytes, from, to, ..] => {
                Self::Copy { work, time, bytes, from: from.try_into().ok(), to: to.try_into().ok() }
            }
            [6, work, start, end, ..] => Self::Finished { work, start, end },
            [7, work, ..] => Self::Abandoned { work },
            _ => return None,
        })
    }
}
