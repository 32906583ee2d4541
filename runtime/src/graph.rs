//! A sequence of work that is recorded once, and replayed for the cost of copying its packets.
//!
//! Each step's arguments lie in the graph's own memory, where its packet names them. A change writes
//! them in place if no replay may still read them, and otherwise to another block. The few steps whose
//! arguments depend on the queue are staged anew at each replay, as commands are.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::machine::{Packet, Scope};

use crate::argument_memory::{self, Flush};
use crate::command::KeptUse;
use crate::loaded_kernel::QueueArguments;
use crate::part_log::Part;
use crate::plan::Plan;
use crate::storage::{Span, Storage};
use crate::timeline::Point;
use crate::uses::UseKind;
use crate::{AnyArg, Args, Buffer, Command, Device, Element, Error, Kernel, Launch, Result};

const FIRST_CHUNK_BYTES: u64 = 16 << 10;

/// Dispatches, copies and fills that are recorded once, and then [replayed](crate::Queue::replay) in
/// order with one doorbell, on any queue of their GPU.
///
/// Like a [`Command`], it keeps its kernels and its buffers' memory alive and borrows nothing. A replay
/// is ordered with other uses of those buffers as any submission is. Of each buffer, it counts as
/// reading all from the first to the last element that a step reads, and likewise for writing.
///
/// A step can be changed at any time, without waiting. Replays that were submitted before keep what
/// they had.
///
/// ```
/// use hsa::{AnyArg, Graph, In, Launch, Out};
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// let (mut x, mut y) = (device.alloc(64)?, device.alloc(64)?);
/// let mut graph = Graph::new(&device);
/// graph.fill(&mut x, 2.0)?;
/// let add = graph.dispatch(&saxpy, Launch::new(64, 64), (0.0, &x, &mut y))?;
///
/// let mut queue = device.queue()?;
/// for factor in [1.0_f32, 10.0, 100.0] {
///     graph.set_argument(add, 0, AnyArg::value(&factor))?;
///     // SAFETY: each work-item touches one element of each buffer, and neither is borrowed now.
///     unsafe { queue.replay(&graph) }?;
/// }
/// assert_eq!(y.to_vec()?, [222.0; 64]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a graph does nothing until it is replayed"]
pub struct Graph {
    steps: Vec<Recorded>,
    /// One for each step. Those of `staged_anew` are not used.
    packets: Vec<Packet>,
    staged_anew: BTreeSet<usize>,
    uses: MergedUses,
    /// The memory for arguments. Each is at least twice as long as the one before.
    chunks: Vec<Storage>,
    /// What is left of the last one.
    free: Block,
    flush: Flush,
    /// Relaxed: only whoever has the graph exclusively reads it.
    replays: AtomicU64,
    id: u64,
    device: Device,
}

/// Names a step of the [`Graph`] that returned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    graph: u64,
    index: usize,
}

struct Recorded {
    command: Command,
    blocks: Blocks,
}

/// Where a step's arguments are, and have been.
#[derive(Default)]
struct Blocks {
    current: Block,
    /// The graph's count of replays when they were written.
    written_at: u64,
    /// Earlier blocks, oldest first, each with the replays that may read it.
    earlier: VecDeque<(Block, Vec<Point>)>,
}

#[derive(Clone, Copy, Default)]
struct Block {
    address: u64,
    bytes: u64,
}

impl Block {
    fn suits(self, (bytes, alignment): (u32, u32)) -> bool {
        self.bytes >= bytes.into() && self.address.is_multiple_of(alignment.into())
    }
}

/// For each buffer, one use that covers all the steps' reads, and one for their writes.
#[derive(Default)]
struct MergedUses(HashMap<(usize, UseKind), Merged>);

struct Merged {
    cover: KeptUse,
    /// Where the steps' uses start, and where they end, each with how many do so there.
    bounds: Box<[BTreeMap<u64, usize>; 2]>,
}

impl MergedUses {
    fn add(&mut self, span: Span<'_>, kind: UseKind) {
        self.count(span, kind, 1);
    }

    fn remove(&mut self, span: Span<'_>, kind: UseKind) {
        self.count(span, kind, -1);
    }

    fn count(&mut self, span: Span<'_>, kind: UseKind, change: isize) {
        let new = || Merged { cover: KeptUse::new(span, kind), bounds: Box::default() };
        let key = (span.storage.id(), kind);
        let Merged { cover, bounds } = self.0.entry(key).or_insert_with(new);
        for (counts, bound) in bounds.iter_mut().zip([span.part.address, span.part.end()]) {
            match counts.remove(&bound).unwrap_or(0).wrapping_add_signed(change) {
                0 => {}
                count => _ = counts.insert(bound, count),
            }
        }
        match bounds[0].keys().next().zip(bounds[1].keys().next_back()) {
            Some((&address, &end)) => {
                let bytes = end - address;
                cover.part =
                    Part { address, bytes, is_whole: bytes == span.storage.whole().part.bytes };
            }
            None => _ = self.0.remove(&key),
        }
    }
}

/// Visits the buffers and the code that a replay of the command needs.
fn for_each_use(command: &Command, mut visit: impl FnMut(Span<'_>, UseKind)) {
    command.for_each_use(&mut visit);
    command.kernel().inspect(|kernel| visit(kernel.module.loaded.image.whole(), UseKind::Read));
}

impl Graph {
    /// An empty graph, for the queues of `device`.
    pub fn new(device: &Device) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (steps, packets, staged_anew, uses, chunks, free, flush, replays) = Default::default();
        let (id, device) = (NEXT_ID.fetch_add(1, Relaxed), device.clone());
        Self { steps, packets, staged_anew, uses, chunks, free, flush, replays, id, device }
    }

    /// The GPU whose queues can replay it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of its steps.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Whether it has no steps.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Appends a [`Command::dispatch`].
    pub fn dispatch<P>(
        &mut self,
        kernel: &Kernel<P>,
        launch: Launch,
        args: impl Args<P>,
    ) -> Result<Step> {
        self.push(Command::dispatch(kernel, launch, args)?)
    }

    /// Appends a [`Command::copy`].
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Buffer<T>,
        from: &impl Buffer<T>,
    ) -> Result<Step> {
        self.push(Command::copy(&self.device, to, from)?)
    }

    /// Appends a [`Command::fill`].
    pub fn fill<T: Element>(&mut self, buffer: &mut impl Buffer<T>, value: T) -> Result<Step> {
        self.push(Command::fill(&self.device, buffer, value)?)
    }

    /// Appends a command that was made for this graph's GPU.
    pub fn push(&mut self, command: Command) -> Result<Step> {
        self.check(&command)?;
        let (index, current) = (self.len(), self.new_block(command.argument_layout())?);
        let blocks = Blocks { current, written_at: *self.replays.get_mut(), ..Blocks::default() };
        for_each_use(&command, |span, kind| self.uses.add(span, kind));
        self.steps.push(Recorded { command, blocks });
        self.packets.push(Packet::barrier(&[]));
        self.encode(index);
        Ok(Step { graph: self.id, index })
    }

    /// Puts another command in a step's place, such as the same kernel with a larger grid. After an
    /// error the step is unchanged.
    pub fn replace(&mut self, step: Step, command: Command) -> Result<()> {
        let index = self.index_of(step)?;
        self.check(&command)?;
        self.find_unread_block(index, command.argument_layout())?;
        let old = std::mem::replace(&mut self.steps[index].command, command);
        for_each_use(&old, |span, kind| self.uses.remove(span, kind));
        for_each_use(&self.steps[index].command, |span, kind| self.uses.add(span, kind));
        self.encode(index);
        Ok(())
    }

    /// Changes one argument of a dispatch: a value, a buffer, a view or a pointer. `index` counts the
    /// kernel's parameters from 0. It is checked as for an [`Untyped`](crate::Untyped) kernel, and an
    /// [`Out`](crate::Out) takes no input. After an error the step is unchanged.
    pub fn set_argument(&mut self, step: Step, index: usize, argument: AnyArg<'_>) -> Result<()> {
        let mut command = self.steps[self.index_of(step)?].command.clone();
        command.set_argument(index, &argument)?;
        self.replace(step, command)
    }

    fn index_of(&self, step: Step) -> Result<usize> {
        match step.graph == self.id {
            true => Ok(step.index),
            false => Err(Error::invalid("the step belongs to another graph")),
        }
    }

    fn check(&self, command: &Command) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        command.device().check_is(&self.device, "the command")?;
        command.kernel().map_or(Ok(()), |kernel| kernel.check_not_cooperative())?;
        command.try_each_use(|span, _| span.storage.grant(&self.device))
    }

    /// Gives a step a block that no replay reads. If that is a new one, the caller must fill it.
    fn find_unread_block(&mut self, index: usize, layout: (u32, u32)) -> Result<()> {
        let (replays, blocks) = (*self.replays.get_mut(), &mut self.steps[index].blocks);
        // Every replay uses the first chunk.
        let readers = match blocks.written_at == replays {
            true => Vec::new(),
            false => self.chunks[0].uses().unsettled(),
        };
        if !(readers.is_empty() && blocks.current.suits(layout)) {
            let is_free = |(block, readers): &(Block, Vec<Point>)| {
                block.suits(layout) && readers.iter().all(Point::is_settled)
            };
            let reused =
                blocks.earlier.iter().position(is_free).and_then(|it| blocks.earlier.remove(it));
            let block = reused.map_or_else(|| self.new_block(layout), |(block, _)| Ok(block))?;
            let blocks = &mut self.steps[index].blocks;
            blocks.earlier.push_back((std::mem::replace(&mut blocks.current, block), readers));
        }
        self.steps[index].blocks.written_at = replays;
        Ok(())
    }

    fn new_block(&mut self, (bytes, alignment): (u32, u32)) -> Result<Block> {
        let (bytes, mut end) = (u64::from(bytes), self.free.address + self.free.bytes);
        let mut address = self.free.address.next_multiple_of(alignment.into());
        if address + bytes > end {
            let length = (FIRST_CHUNK_BYTES << self.chunks.len()).max(bytes);
            self.device.free_unused()?;
            let (memory, flush) = argument_memory::allocate(&self.device, length as usize)?;
            let chunk = Storage::new(&self.device, memory, length as usize);
            (address, end) = (chunk.address, chunk.address + length);
            self.uses.add(chunk.whole(), UseKind::Read);
            self.chunks.push(chunk);
            self.flush = flush;
        }
        self.free = Block { address: address + bytes, bytes: end - address - bytes };
        Ok(Block { address, bytes })
    }

    /// Writes a step's packet and its arguments. No replay reads its block.
    fn encode(&mut self, index: usize) {
        let Recorded { command, blocks } = &self.steps[index];
        if command.is_empty() || command.kernel().is_some_and(|kernel| !kernel.is_self_contained) {
            self.staged_anew.insert(index);
            return;
        }
        self.staged_anew.remove(&index);
        let (address, bytes) = (blocks.current.address, command.argument_layout().0 as usize);
        // SAFETY: the block lies in a chunk and suits the command, and nothing else uses it now.
        let block = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) };
        let packet = command.encode(block, address, &QueueArguments::default());
        // SAFETY: the graph owns its chunks.
        unsafe { self.flush.run() };
        self.packets[index] = packet.acquire(Scope::Agent).release(Scope::Agent);
    }

    pub(crate) fn count_replay(&self) {
        self.replays.fetch_add(1, Relaxed);
    }

    pub(crate) fn uses(&self) -> impl Iterator<Item = (Span<'_>, UseKind)> {
        self.uses.0.values().map(|Merged { cover, .. }| (cover.span(), cover.kind))
    }

    pub(crate) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().map(|step| &step.command)
    }

    /// Its steps in order, as runs of ready packets. All but the last end with a command to stage anew.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&[Packet], Option<&Command>)> {
        let mut start = 0;
        self.staged_anew.iter().copied().chain([self.len()]).map(move |end| {
            let run = &self.packets[std::mem::replace(&mut start, end + 1)..end];
            (run, self.steps.get(end).map(|step| &step.command))
        })
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("steps", &self.len()).field("device", &self.device).finish()
    }
}
