//! How a launch of a kernel becomes a packet and a block of arguments.
//!
//! It is inlined into each typed dispatch, where the kinds and number of the arguments, and often the
//! launch, are constants. Refusals are worded out of line.

use std::ops::Range;
use std::sync::Arc;

use hsa_core::report::shortened;
use hsa_loader::{Argument, KernelDescriptor, KernelMetadata, ValueKind};
use kfd_sys::aql::Dispatch;
use kfd_sys::kfd::Apertures;

use crate::args::Given;
use crate::args::sealed::Token;
use crate::host_calls::{Formats, Services};
use crate::signature::{self, Passing};
use crate::{AnyArg, Args, Launch, Module, unserved};
use crate::{Error, ErrorKind, Result};

/// The hardware's largest work-group.
const MAX_GROUP: u32 = 1024;
/// The most bytes of arguments, hidden ones included, and their largest alignment.
pub(crate) const MAX_ARGUMENT_BYTES: u32 = 256 << 10;
pub(crate) const MAX_ARGUMENT_ALIGNMENT: u32 = 4096;
/// A block has whole cache lines, so that writing it never disturbs one that the GPU reads.
const LINE: usize = 64;
const BLOCK_COUNTS: [ValueKind; 3] =
    [ValueKind::HiddenBlockCountX, ValueKind::HiddenBlockCountY, ValueKind::HiddenBlockCountZ];

/// The hidden arguments that depend on the queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueueArguments {
    /// The address of `amd_queue_t`.
    pub descriptor: u64,
    pub services: Services,
    pub printf_buffer: u64,
    /// The state of the grid's barrier. Only the queue for cooperative launches has one.
    pub grid_barrier: u64,
}

pub(crate) struct LoadedKernel {
    pub module: Module,
    pub argument_bytes: u32,
    pub argument_alignment: u32,
    /// Whether it may call the host. Without optimisation, every kernel says that it may.
    pub calls_host: bool,
    /// Present if it may print through a buffer.
    pub printf_formats: Option<Arc<Formats>>,
    /// Whether it is known to use the grid's barrier.
    pub is_cooperative: bool,
    /// Whether it calls the host, prints, imports, is cooperative or follows constructors. One test
    /// then spares the rest all of that.
    pub has_extras: bool,
    /// Whether its arguments are the same on every queue, and it needs nothing but its packet.
    pub is_self_contained: bool,
    /// Whether the types of its parameters were known, and checked once for all dispatches.
    pub is_checked: bool,
    pub descriptor: KernelDescriptor,
    pub metadata: KernelMetadata,
    pub max_group_size: u32,
    /// Larger groups need [`Self::check_shape`]. All do if the kernel requires one size.
    max_unchecked_group: u32,
    max_groups_across: u32,
    /// Its compiler assumed that every group is whole, and it may read their count, which leaves
    /// out a partial one. A grid-stride loop would then repeat elements, or never end.
    needs_whole_groups: bool,
    /// `None` if it uses no scratch.
    default_stack: Option<u32>,
    max_scratch_bytes: u32,
    max_lds_bytes: u32,
    apertures: Apertures,
    address: u64,
    /// The types of its parameters, if they were known.
    passings: Vec<Passing>,
    explicit: Vec<Field>,
    hidden: Vec<Field>,
}

/// What a dispatch needs to know of a parameter.
struct Field {
    range: Range<usize>,
    kind: ValueKind,
    pointee_align: Option<u32>,
}

impl Field {
    fn of(parameter: &Argument) -> Self {
        let Argument { offset, size, kind, pointee_align, .. } = *parameter;
        Self { range: offset as usize..offset as usize + size as usize, kind, pointee_align }
    }

    /// Writes as much of `value` as fits. The usual sizes need no call of `memcpy`.
    #[inline(always)]
    fn put_number(&self, block: &mut [u8], value: u64) {
        let (field, value) = (&mut block[self.range.clone()], value.to_le_bytes());
        match field.len() {
            8 => field.copy_from_slice(&value),
            4 => field.copy_from_slice(&value[..4]),
            2 => field.copy_from_slice(&value[..2]),
            _ => copy_unusual(field, value),
        }
    }
}

/// Not inlined, or the compiler would merge every size into this one.
#[cold]
#[inline(never)]
fn copy_unusual(field: &mut [u8], value: [u8; 8]) {
    field.iter_mut().zip(value).for_each(|(to, byte)| *to = byte);
}

/// Why a launch is refused.
enum LaunchRefusal {
    EmptyGroup([u32; 3]),
    LargeGroup([u32; 3]),
    LargeGrid,
    PartialGroup { grid: [u32; 3], group: [u32; 3] },
    ManyGroups { grid: [u32; 3], group: [u32; 3] },
    OtherGroup { required: [u32; 3], group: [u32; 3] },
    Stack(u32),
    Lds(u64),
}

impl LoadedKernel {
    /// Without `passings`, the arguments are checked at each dispatch.
    pub fn new(
        module: &Module,
        kernel: hsa_loader::Kernel<'_>,
        metadata: KernelMetadata,
        passings: Option<Vec<Passing>>,
    ) -> Result<Self> {
        let argument_bytes = metadata.kernarg_segment_size.max(kernel.descriptor.kernarg_size);
        if argument_bytes > MAX_ARGUMENT_BYTES
            || metadata.kernarg_segment_align > MAX_ARGUMENT_ALIGNMENT
        {
            return Err(Error::new(
                ErrorKind::CodeObject,
                format!(
                    "the arguments of {:?} exceed {MAX_ARGUMENT_BYTES} bytes or an alignment of {MAX_ARGUMENT_ALIGNMENT}",
                    shortened(kernel.name)
                ),
            ));
        }
        if let Some(passings) = &passings {
            signature::check(&metadata, passings.iter().copied())?;
        }
        let is_cooperative = unserved::check(module, &metadata)?.grid_barrier;
        let (hidden, explicit) =
            metadata.arguments.iter().map(Field::of).partition(|it| it.kind.is_hidden());
        let max_group_size = match metadata.max_flat_workgroup_size {
            0 => MAX_GROUP,
            limit => limit.min(MAX_GROUP),
        };
        let gpu = module.device().gpu();
        let lists =
            |kinds: &[ValueKind]| metadata.arguments.iter().any(|it| kinds.contains(&it.kind));
        let calls_host = lists(&[ValueKind::HiddenHostcallBuffer, ValueKind::HiddenHeapV1]);
        let prints = lists(&[ValueKind::HiddenPrintfBuffer]);
        let has_extras = calls_host
            || prints
            || is_cooperative
            || !module.loaded.libraries.is_empty()
            || module.has_constructors_or_destructors();
        Ok(Self {
            explicit,
            hidden,
            module: module.clone(),
            argument_bytes: argument_bytes.max(1).next_multiple_of(LINE as u32),
            argument_alignment: metadata.kernarg_segment_align.max(LINE as u32),
            calls_host,
            printf_formats: prints.then(|| module.printf_formats()).transpose()?,
            is_cooperative,
            has_extras,
            is_self_contained: !has_extras && !lists(&[ValueKind::HiddenQueuePtr]),
            needs_whole_groups: metadata.uniform_workgroup_size && lists(&BLOCK_COUNTS),
            max_group_size,
            max_unchecked_group: metadata.required_workgroup_size.map_or(max_group_size, |_| 0),
            // From v5 on the descriptor leaves out the call stack (S10). Before, it includes a guess.
            default_stack: match kernel.descriptor.uses_dynamic_stack()
                || metadata.uses_dynamic_stack
            {
                true => Some(Launch::DEFAULT_STACK),
                false => (kernel.descriptor.private_segment_size != 0).then_some(0),
            },
            max_groups_across: gpu.chip.family.most_groups_across,
            max_scratch_bytes: gpu.chip.family.scratch.max_wave_bytes()
                / kernel.descriptor.wavefront_size(),
            max_lds_bytes: gpu.counts.lds_bytes,
            apertures: gpu.apertures,
            address: module.loaded.image.address + kernel.offset,
            descriptor: kernel.descriptor,
            metadata,
            is_checked: passings.is_some(),
            passings: passings.unwrap_or_default(),
        })
    }

    pub fn check_arguments(&self, args: &[AnyArg<'_>]) -> Result<()> {
        signature::check(&self.metadata, args.iter().map(AnyArg::passing))
    }

    pub fn check_not_cooperative(&self) -> Result<()> {
        if !self.is_cooperative {
            return Ok(());
        }
        let cause = format!("{:?} uses a grid-wide barrier", shortened(&self.metadata.name));
        Err(Error::invalid(cause).advice("launch it with Queue::dispatch_cooperative"))
    }

    /// Checks a launch, and returns its packet without the address of its arguments.
    #[inline(always)]
    pub fn packet<P>(&self, launch: &Launch, args: &impl Args<P>) -> Result<Dispatch> {
        if launch.group_items > self.max_unchecked_group || launch.across > self.max_groups_across {
            self.check_shape(launch)?;
        }
        let (grid, group @ [x, y, z]) = (launch.grid.sizes, launch.group.sizes);
        if self.needs_whole_groups && launch.has_partial_group() {
            return Err(self.refuse(LaunchRefusal::PartialGroup { grid, group }));
        }
        Ok(Dispatch {
            setup: launch.dimensions,
            workgroup_size: [x as u16, y as u16, z as u16],
            grid_size: grid,
            private_segment_size: self.scratch_bytes(launch)?,
            group_segment_size: self.lds_bytes(launch, args)?,
            kernel_object: self.address,
            ..Dispatch::default()
        })
    }

    #[cold]
    #[inline(never)]
    fn refuse(&self, refusal: LaunchRefusal) -> Error {
        let Self { max_group_size, max_scratch_bytes, max_lds_bytes, .. } = self;
        let reason = match refusal {
            LaunchRefusal::EmptyGroup(group) => format!("the group {group:?} has a size of 0"),
            LaunchRefusal::LargeGroup(group) => {
                format!("the group {group:?} is too large: it allows {max_group_size} work-items")
            }
            LaunchRefusal::LargeGrid => {
                format!(
                    "a size is negative, or the grid has more than {} work-items along one axis",
                    u32::MAX
                )
            }
            LaunchRefusal::PartialGroup { grid, group } => {
                let count = [0, 1, 2].map(|axis| grid[axis].div_ceil(group[axis]));
                format!(
                    "it was compiled for whole groups, and the group {group:?} does not divide the grid {grid:?}; \
                     round the grid up to a multiple of the group, as Launch::groups({count:?}, {group:?}) does, \
                     and have the kernel check its bounds"
                )
            }
            LaunchRefusal::ManyGroups { grid, group } => format!(
                "the grid {grid:?} has too many groups of {group:?}: this GPU allows {} along y and along z",
                self.max_groups_across
            ),
            LaunchRefusal::OtherGroup { required, group } => {
                format!("it requires the group {required:?}, not {group:?}")
            }
            LaunchRefusal::Stack(stack) => format!(
                "its {} bytes of scratch and a stack of {stack} exceed the {max_scratch_bytes} that a work-item can have",
                self.descriptor.private_segment_size
            ),
            LaunchRefusal::Lds(bytes) => {
                format!("it needs {bytes} bytes of LDS, and a group can have {max_lds_bytes}")
            }
        };
        Error::invalid(reason)
            .context(format_args!("cannot launch {:?}", shortened(&self.metadata.name)))
    }

    #[inline(never)]
    fn check_shape(&self, launch: &Launch) -> Result<()> {
        let (grid, group @ [_, y, z]) = (launch.grid.sizes, launch.group.sizes);
        if group.contains(&0) {
            return Err(self.refuse(LaunchRefusal::EmptyGroup(group)));
        }
        if launch.overflows {
            return Err(self.refuse(LaunchRefusal::LargeGrid));
        }
        if launch.group_items > self.max_group_size {
            return Err(self.refuse(LaunchRefusal::LargeGroup(group)));
        }
        // A7.
        if grid[1].div_ceil(y).max(grid[2].div_ceil(z)) > self.max_groups_across {
            return Err(self.refuse(LaunchRefusal::ManyGroups { grid, group }));
        }
        match self.metadata.required_workgroup_size {
            Some(required) if required != group => {
                Err(self.refuse(LaunchRefusal::OtherGroup { required, group }))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn scratch_bytes(&self, launch: &Launch) -> Result<u32> {
        let Some(default) = self.default_stack else { return Ok(0) };
        let stack = launch.stack.unwrap_or(default);
        match self.descriptor.private_segment_size.saturating_add(stack) {
            bytes if bytes <= self.max_scratch_bytes => Ok(bytes),
            _ => Err(self.refuse(LaunchRefusal::Stack(stack))),
        }
    }

    #[inline(always)]
    fn lds_bytes<P>(&self, launch: &Launch, args: &impl Args<P>) -> Result<u32> {
        let mut end = self.lds_before_arguments(launch);
        args.all(
            Token,
            #[inline(always)]
            |index, arg| {
                if let Given::Local { bytes, alignment } = arg.0 {
                    place_in_lds(&mut end, bytes, alignment, self.explicit[index].pointee_align);
                }
                true
            },
        );
        match end <= self.max_lds_bytes.into() {
            true => Ok(end as u32),
            false => Err(self.refuse(LaunchRefusal::Lds(end))),
        }
    }

    #[inline(always)]
    fn lds_before_arguments(&self, launch: &Launch) -> u64 {
        u64::from(self.descriptor.group_segment_size) + u64::from(launch.lds)
    }

    /// Fills `block` for a launch that [`Self::packet`] accepted, with zeros for hidden arguments.
    #[inline(always)]
    pub fn write_arguments<P>(&self, block: &mut [u8], launch: &Launch, args: &impl Args<P>) {
        // Most blocks are one line, which needs no call of `memset`.
        let (first, rest) = block.split_at_mut(LINE);
        first.fill(0);
        if !rest.is_empty() {
            rest.fill(0);
        }
        let (fields, mut lds_end) = (&self.explicit[..], self.lds_before_arguments(launch));
        args.all(
            Token,
            #[inline(always)]
            |index, arg| {
                let field = &fields[index];
                match arg.0 {
                    Given::Value(bytes, _) => {
                        block[field.range.start..][..bytes.len()].copy_from_slice(bytes)
                    }
                    Given::Buffer(span, _) => field.put_number(block, span.part.address),
                    Given::Pointer(address) => field.put_number(block, address),
                    Given::Local { bytes, alignment } => {
                        let offset =
                            place_in_lds(&mut lds_end, bytes, alignment, field.pointee_align);
                        field.put_number(block, offset);
                    }
                }
                true
            },
        );
    }

    /// Overwrites one argument in a block that [`Self::write_arguments`] has filled.
    pub fn change_argument(
        &self,
        block: &mut [u8],
        position: usize,
        arg: &AnyArg<'_>,
    ) -> Result<()> {
        signature::check_one(&self.metadata, position, arg.passing())?;
        if let (Some(Passing::Buffer { writable: true }), Passing::Buffer { writable: false }) =
            (self.passings.get(position), arg.passing())
        {
            let cause =
                format!("the parameter with the index {position} is an Out, and takes no input");
            return Err(Error::new(ErrorKind::Signature, cause));
        }
        let field = &self.explicit[position];
        match arg.0 {
            Given::Value(bytes, _) => block[field.range.clone()].copy_from_slice(bytes),
            Given::Buffer(span, _) => field.put_number(block, span.part.address),
            Given::Pointer(address) => field.put_number(block, address),
            Given::Local { .. } => {
                let cause = "the size of an LDS argument is part of the launch";
                return Err(Error::invalid(cause).advice("replace the whole step"));
            }
        }
        Ok(())
    }

    /// Some hidden arguments depend on the queue, so they are written at each submission.
    #[inline(always)]
    pub fn write_hidden(&self, block: &mut [u8], packet: &Dispatch, queue: &QueueArguments) {
        if !self.hidden.is_empty() {
            self.write_each_hidden(block, *packet, *queue);
        }
    }

    fn write_each_hidden(&self, block: &mut [u8], packet: Dispatch, queue: QueueArguments) {
        for field in &self.hidden {
            field.put_number(block, self.hidden(field.kind, &packet, queue));
        }
    }

    /// Those that are not listed are zero.
    fn hidden(&self, kind: ValueKind, packet: &Dispatch, queue: QueueArguments) -> u64 {
        let grid = |axis: usize| u64::from(packet.grid_size[axis]);
        let group = |axis: usize| u64::from(packet.workgroup_size[axis]);
        match kind {
            ValueKind::HiddenBlockCountX => grid(0) / group(0),
            ValueKind::HiddenBlockCountY => grid(1) / group(1),
            ValueKind::HiddenBlockCountZ => grid(2) / group(2),
            ValueKind::HiddenGroupSizeX => group(0),
            ValueKind::HiddenGroupSizeY => group(1),
            ValueKind::HiddenGroupSizeZ => group(2),
            ValueKind::HiddenRemainderX => grid(0) % group(0),
            ValueKind::HiddenRemainderY => grid(1) % group(1),
            ValueKind::HiddenRemainderZ => grid(2) % group(2),
            ValueKind::HiddenGridDims => packet.setup.into(),
            ValueKind::HiddenDynamicLdsSize => {
                (packet.group_segment_size - self.descriptor.group_segment_size).into()
            }
            ValueKind::HiddenPrivateBase => self.apertures.scratch_base >> 32,
            ValueKind::HiddenSharedBase => self.apertures.lds_base >> 32,
            ValueKind::HiddenQueuePtr => queue.descriptor,
            ValueKind::HiddenHostcallBuffer => queue.services.mailbox,
            ValueKind::HiddenHeapV1 => queue.services.heap,
            ValueKind::HiddenPrintfBuffer => queue.printf_buffer,
            ValueKind::HiddenMultigridSyncArg => queue.grid_barrier,
            _ => 0,
        }
    }
}

/// Appends a block to the LDS that ends at `end`, and returns its offset.
fn place_in_lds(end: &mut u64, bytes: usize, alignment: usize, declared: Option<u32>) -> u64 {
    let alignment = (alignment as u64).max(declared.unwrap_or(1).into());
    let start = end.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
    *end = start.saturating_add(bytes as u64);
    start
}
