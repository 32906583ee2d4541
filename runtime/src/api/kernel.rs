//! A kernel, and how a launch of it becomes a packet and a block of arguments.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use hsa_loader::{Argument, KernelDescriptor, KernelMetadata, ValueKind};
use kfd_sys::aql::Dispatch;

use super::args::Given;
use super::host_calls::Services;
use super::signature::{self, signature};
use super::{AnyArg, Launch, Module, Params};
use crate::raw::process::Gpu;
use crate::raw::target::occupancy::{Demand, occupancy};
use crate::{Error, ErrorKind, Result};

/// The hardware's largest work-group.
const MAX_GROUP: u32 = 1024;
/// The most bytes of arguments, hidden ones included, and their largest alignment.
pub(super) const MAX_ARGUMENT_BYTES: u32 = 256 << 10;
const MAX_ARGUMENT_ALIGNMENT: u32 = 4096;

/// A kernel whose parameters are `P`. Clones are cheap, and keep its module loaded.
pub struct Kernel<P> {
    pub(super) entry: Arc<Entry>,
    parameters: PhantomData<fn(P)>,
}

/// How many of a kernel's waves run side by side. More of them hide more of memory's latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// What the kernel's registers, LDS and group size leave room for.
    pub waves_per_simd: u32,
    /// What this GPU allows any kernel.
    pub max_waves_per_simd: u32,
}

/// The hidden arguments that depend on the queue.
#[derive(Clone, Copy)]
pub(super) struct QueueArguments {
    /// The address of `amd_queue_t`.
    pub descriptor: u64,
    pub services: Services,
}

pub(super) struct Entry {
    pub module: Module,
    pub argument_bytes: u32,
    pub argument_alignment: u32,
    /// Whether it may call the host. Without optimisation, every kernel says that it may.
    pub calls_host: bool,
    address: u64,
    descriptor: KernelDescriptor,
    metadata: KernelMetadata,
    explicit: Vec<Field>,
    hidden: Vec<Field>,
    is_checked: bool,
}

/// What a dispatch needs to know of a parameter.
struct Field {
    place: Range<usize>,
    kind: ValueKind,
    pointee_align: Option<u32>,
}

impl Field {
    fn of(parameter: &Argument) -> Self {
        let Argument { offset, size, kind, pointee_align, .. } = *parameter;
        Self { place: offset as usize..offset as usize + size as usize, kind, pointee_align }
    }

    /// Writes as much of `value` as fits. The usual sizes need no call of `memcpy`.
    #[inline(always)]
    fn put(&self, block: &mut [u8], value: &[u8]) {
        let field = &mut block[self.place.clone()];
        match field.len().min(value.len()) {
            8 => field[..8].copy_from_slice(&value[..8]),
            4 => field[..4].copy_from_slice(&value[..4]),
            2 => field[..2].copy_from_slice(&value[..2]),
            bytes => copy_unusual(&mut field[..bytes], &value[..bytes]),
        }
    }
}

/// Not inlined, or the compiler would merge every size into this one.
#[inline(never)]
fn copy_unusual(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

impl<P: Params> Kernel<P> {
    pub(super) fn new(module: &Module, kernel: hsa_loader::Kernel<'_>) -> Result<Self> {
        let metadata = module.0.object.kernel_metadata(kernel.name)?;
        let argument_bytes = metadata.kernarg_segment_size.max(kernel.descriptor.kernarg_size);
        if argument_bytes > MAX_ARGUMENT_BYTES
            || metadata.kernarg_segment_align > MAX_ARGUMENT_ALIGNMENT
        {
            return Err(Error::new(
                ErrorKind::CodeObject,
                format!(
                    "the arguments of {:?} exceed {MAX_ARGUMENT_BYTES} bytes or an alignment of {MAX_ARGUMENT_ALIGNMENT}",
                    kernel.name
                ),
            ));
        }
        let passings = P::passings();
        if let Some(passings) = &passings {
            signature::check(&metadata, passings.iter().copied())?;
        }
        let (hidden, explicit) =
            metadata.arguments.iter().map(Field::of).partition(|it| it.kind.is_hidden());
        let entry = Entry {
            explicit,
            hidden,
            module: module.clone(),
            argument_bytes,
            // A block starts a cache line, so that writing it never disturbs one that the GPU reads.
            argument_alignment: metadata.kernarg_segment_align.max(64),
            calls_host: metadata.arguments.iter().any(|parameter| {
                matches!(parameter.kind, ValueKind::HiddenHostcallBuffer | ValueKind::HiddenHeapV1)
            }),
            address: module.0.image.address + kernel.offset,
            descriptor: kernel.descriptor,
            metadata,
            is_checked: passings.is_some(),
        };
        Ok(Self { entry: Arc::new(entry), parameters: PhantomData })
    }
}

impl<P> Kernel<P> {
    /// Its name. A C++ name is mangled.
    pub fn name(&self) -> &str {
        &self.entry.metadata.name
    }

    /// The lanes in each of its waves: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        self.entry.descriptor.wavefront_size()
    }

    /// The most work-items that it allows in a group.
    pub fn max_group_size(&self) -> u32 {
        self.entry.max_group_size()
    }

    /// How full this launch can keep the GPU. The LDS of [`Local`](super::Local) arguments counts
    /// only if it is given as [`Launch::lds`]. It fails if the launch would.
    pub fn occupancy(&self, launch: Launch) -> Result<Occupancy> {
        let (entry, gpu) = (&self.entry, self.entry.module.device().gpu());
        let demand = Demand {
            group_size: entry.group_size(&launch)?.into_iter().map(u32::from).product(),
            lds_bytes: entry.lds_bytes(gpu, &launch, &[])?,
            ..Demand::of(&entry.descriptor, &entry.metadata)
        };
        let found = occupancy(gpu.target.processor(), demand);
        Ok(Occupancy {
            waves_per_simd: found.waves_per_simd,
            max_waves_per_simd: found.max_waves_per_simd,
        })
    }
}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        Self { entry: self.entry.clone(), parameters: PhantomData }
    }
}

/// Its name and parameters, as its metadata declares them.
impl<P> fmt::Display for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&signature(&self.entry.metadata))
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Entry {
    fn max_group_size(&self) -> u32 {
        match self.metadata.max_flat_workgroup_size {
            0 => MAX_GROUP,
            limit => limit.min(MAX_GROUP),
        }
    }

    /// Checks a launch, and returns its packet without the address of its arguments.
    #[inline(always)]
    pub fn plan(&self, gpu: &Gpu, launch: &Launch, args: &[AnyArg<'_>]) -> Result<Dispatch> {
        if !self.is_checked {
            signature::check(&self.metadata, args.iter().map(AnyArg::passing))?;
        }
        let plan = || {
            Ok(Dispatch {
                setup: launch.dimensions(),
                workgroup_size: self.group_size(launch)?,
                grid_size: launch.grid.sizes,
                private_segment_size: self.scratch_bytes(gpu, launch)?,
                group_segment_size: self.lds_bytes(gpu, launch, args)?,
                kernel_object: self.address,
                ..Dispatch::default()
            })
        };
        plan().map_err(|error: Error| {
            error.context(format_args!("cannot launch {:?}", self.metadata.name))
        })
    }

    #[inline]
    fn group_size(&self, launch: &Launch) -> Result<[u16; 3]> {
        let (grid, group) = (launch.grid.sizes, launch.group.sizes);
        if grid.contains(&0) || group.contains(&0) {
            return Err(Error::invalid(format!(
                "the grid {grid:?} or the group {group:?} has a size of 0"
            )));
        }
        let (items, most) = (group.into_iter().fold(1, u32::saturating_mul), self.max_group_size());
        if items > most {
            return Err(Error::invalid(format!(
                "the group {group:?} is too large: it allows {most} work-items"
            )));
        }
        match self.metadata.required_workgroup_size {
            Some(required) if required != group => {
                Err(Error::invalid(format!("it requires the group {required:?}, not {group:?}")))
            }
            _ => Ok(group.map(|size| size as u16)),
        }
    }

    /// From v5 on the descriptor leaves out the call stack (S10). Before, it includes a guess.
    #[inline]
    fn scratch_bytes(&self, gpu: &Gpu, launch: &Launch) -> Result<u32> {
        let fixed = self.descriptor.private_segment_size;
        let stack = match self.descriptor.uses_dynamic_stack() || self.metadata.uses_dynamic_stack {
            true => launch.stack.unwrap_or(Launch::DEFAULT_STACK),
            false if fixed == 0 => return Ok(0),
            false => launch.stack.unwrap_or(0),
        };
        let (bytes, lanes) = (fixed.saturating_add(stack), self.descriptor.wavefront_size());
        let most = gpu.chip.family.scratch.max_wave_bytes() / lanes;
        if bytes > most {
            return Err(Error::invalid(format!(
                "its {fixed} bytes of scratch and a stack of {stack} exceed the {most} that a work-item can have"
            )));
        }
        Ok(bytes)
    }

    #[inline(always)]
    fn lds_bytes(&self, gpu: &Gpu, launch: &Launch, args: &[AnyArg<'_>]) -> Result<u32> {
        let mut end = self.lds_before_arguments(launch);
        for (parameter, arg) in self.explicit.iter().zip(args) {
            if let Given::Local { bytes, alignment } = arg.0 {
                place_in_lds(&mut end, bytes, alignment, parameter.pointee_align);
            }
        }
        let most = gpu.shape.lds_bytes;
        u32::try_from(end).ok().filter(|&bytes| bytes <= most).ok_or_else(|| {
            Error::invalid(format!("it needs {end} bytes of LDS, and a group can have {most}"))
        })
    }

    fn lds_before_arguments(&self, launch: &Launch) -> u64 {
        u64::from(self.descriptor.group_segment_size) + u64::from(launch.lds)
    }

    /// Fills `block` for a launch that [`Self::plan`] accepted.
    #[inline(always)]
    pub fn write_arguments(
        &self,
        block: &mut [u8],
        packet: &Dispatch,
        launch: &Launch,
        args: &[AnyArg<'_>],
        gpu: &Gpu,
        queue: QueueArguments,
    ) {
        block.fill(0);
        let mut lds_end = self.lds_before_arguments(launch);
        for (field, arg) in self.explicit.iter().zip(args) {
            match arg.0 {
                Given::Value(bytes, _) => field.put(block, bytes),
                Given::Buffer(storage, _) => field.put(block, &storage.address.to_le_bytes()),
                Given::Local { bytes, alignment } => {
                    let offset = place_in_lds(&mut lds_end, bytes, alignment, field.pointee_align);
                    field.put(block, &offset.to_le_bytes());
                }
            }
        }
        if !self.hidden.is_empty() {
            self.write_hidden(block, *packet, gpu, queue);
        }
    }

    fn write_hidden(&self, block: &mut [u8], packet: Dispatch, gpu: &Gpu, queue: QueueArguments) {
        for field in &self.hidden {
            field.put(block, &self.hidden(field.kind, &packet, gpu, queue).to_le_bytes());
        }
    }

    /// Those that are not listed are zero.
    fn hidden(&self, kind: ValueKind, packet: &Dispatch, gpu: &Gpu, queue: QueueArguments) -> u64 {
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
            ValueKind::HiddenPrivateBase => gpu.apertures.scratch_base >> 32,
            ValueKind::HiddenSharedBase => gpu.apertures.lds_base >> 32,
            ValueKind::HiddenQueuePtr => queue.descriptor,
            ValueKind::HiddenHostcallBuffer => queue.services.mailbox,
            ValueKind::HiddenHeapV1 => queue.services.heap,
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
