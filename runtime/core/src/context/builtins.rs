//! The runtime's own GPU code: copy and fill kernels, the trap handler and a PM4 buffer.
//!
//! It lives in host memory, so that loading it needs no copy and works with a small BAR.

use std::sync::Arc;

use hsa_loader::CodeObject;
use kfd_sys::aql::Dispatch;
use zerocopy::{IntoBytes, transmute};

use super::transfer::{Pitched, Transfer};
use crate::address::GpuAddress;
use crate::driver::{Adapter, Connection};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{Coherence, Packet, pm4};
use crate::memory::{BufferObject, Usage};

/// The arguments of either kernel.
pub type Arguments = [u64; 8];

/// The size of a work-group, and the bytes that a work-item moves at once. `transfer.c` has the same.
const GROUP: u64 = 256;
const CHUNK: u64 = 16;
/// Enough groups to hide the memory's latency.
const GROUPS_PER_CU: u64 = 8;

/// Room beside the code for the arguments of one small queue, which saves it a buffer.
pub const ARGUMENT_BYTES: usize = 8192;

pub struct Builtins {
    _image: BufferObject,
    copy: u64,
    fill: u64,
    /// Present if a grid's barrier is the hardware's global wave sync (Q15).
    start_barrier: Option<u64>,
    most_groups: u64,
    /// Where the kernel's first-level handler goes on, and where the hardware enters without one (X7).
    pub(crate) trap_handler: u64,
    pub(crate) direct_trap_handler: u64,
    /// Where a compiled abort can go to be reported, on a chip that may skip traps (X3).
    pub(crate) report_abort: Option<u64>,
    /// The address of [`ARGUMENT_BYTES`], in pages of their own.
    pub arguments: u64,
    /// Makes the GPU forget all cached code (L5), in the form of [`Packet::pm4`].
    pub(crate) invalidate_code: (Option<Packet>, Packet),
}

impl Builtins {
    /// `trap_table` is the address of the table in which waves report, or 0 if the kernel does that.
    pub(crate) fn load(
        connection: &Arc<Connection>,
        gpu: &Adapter,
        trap_table: u64,
    ) -> Result<Self> {
        let object = CodeObject::for_gpu(gpu.chip.family.builtins, gpu.target)?;
        let commands = pm4::invalidate_code(gpu.chip.family.cache_control);
        let commands_offset = (object.image_size() as usize).next_multiple_of(256);
        let bytes = commands_offset + size_of_val(commands);
        let (arguments, usage) = (bytes.next_multiple_of(4096), Usage::code(Coherence::Uncached));
        let image = BufferObject::host_for(connection, gpu, arguments + ARGUMENT_BYTES, usage)?;
        let base = image.address();
        // SAFETY: the memory is new, and the GPU does not know its address yet.
        let contents = unsafe { std::slice::from_raw_parts_mut(base as *mut u8, bytes) };
        object.write_image(&mut contents[..commands_offset], base, |_| None)?;
        contents[commands_offset..].copy_from_slice(commands.as_bytes());
        let address = |name: &str| {
            let offset = object.symbol(name).and_then(|symbol| symbol.offset);
            let missing =
                || Error::new(ErrorKind::CodeObject, format!("the built-in code lacks {name}"));
            offset.map(|offset| base + offset).ok_or_else(missing)
        };
        let place = (address("trap_table_address")? - base) as usize;
        contents[place..][..8].copy_from_slice(trap_table.as_bytes());
        let family = gpu.chip.family;
        let invalidate_code = match gpu.node.firmware_versions()[0] {
            firmware if firmware < family.caches_code_from_firmware => (None, Packet::barrier(&[])),
            _ => Packet::pm4(family.queues, base + commands_offset as u64, commands.len() as u32),
        };
        Ok(Self {
            copy: address("copy.kd")?,
            fill: address("fill.kd")?,
            start_barrier: address("start_barrier.kd").ok(),
            most_groups: u64::from(gpu.counts.compute_units) * GROUPS_PER_CU,
            trap_handler: address("trap_handler")?,
            direct_trap_handler: address("direct_trap_handler")?,
            report_abort: address("report_abort").ok(),
            arguments: base + arguments as u64,
            invalidate_code,
            _image: image,
        })
    }

    /// What the kernel with this descriptor does, if it is one of these.
    pub(crate) fn purpose(&self, descriptor: u64) -> Option<&'static str> {
        let kernels = [(self.copy, "copy"), (self.fill, "fill")];
        kernels.into_iter().find(|&(address, _)| address == descriptor).map(|(_, purpose)| purpose)
    }

    /// The dispatch that must precede a cooperative one of so many groups, if this chip needs one.
    pub fn start_barrier(&self, groups: u32) -> Option<(Dispatch, Arguments)> {
        let dispatch = Dispatch {
            setup: 1,
            workgroup_size: [1; 3],
            grid_size: [1; 3],
            kernel_object: self.start_barrier?,
            ..Dispatch::default()
        };
        Some((dispatch, [u64::from(groups) - 1, 0, 0, 0, 0, 0, 0, 0]))
    }

    /// The dispatch that makes a transfer, and the arguments that it expects at `kernarg_address`.
    pub fn dispatch(&self, transfer: Transfer, kernarg_address: u64) -> (Packet, Arguments) {
        let lanes = |bytes: u64| bytes.div_ceil(GROUP * CHUNK).clamp(1, self.most_groups) * GROUP;
        let copy = |to: Pitched<GpuAddress>, from: Pitched<GpuAddress>, bytes| {
            [
                to.address.0,
                from.address.0,
                bytes,
                lanes(bytes),
                to.row,
                from.row,
                to.slice,
                from.slice,
            ]
        };
        let flat = |address| Pitched { address, row: 0, slice: 0 };
        let (kernel_object, grid, arguments) = match transfer {
            Transfer::Copy { to, from, bytes } => {
                (self.copy, (bytes, 1, 1), copy(flat(to), flat(from), bytes))
            }
            Transfer::CopyRows { to, from, bytes, rows, slices } => match rows.min(slices) {
                0 => (self.copy, (0, 1, 1), copy(to, from, 0)),
                _ => (self.copy, (bytes, rows, slices), copy(to, from, bytes)),
            },
            Transfer::Fill { to, pattern, bytes } => {
                let [low, high]: [u64; 2] = transmute!(pattern);
                (self.fill, (bytes, 1, 1), [to.0, bytes, lanes(bytes), low, high, 0, 0, 0])
            }
        };
        let dispatch = Dispatch {
            setup: 3,
            workgroup_size: [GROUP as u16, 1, 1],
            grid_size: [lanes(grid.0) as u32, grid.1, grid.2],
            kernel_object,
            kernarg_address,
            ..Dispatch::default()
        };
        (Packet::dispatch(dispatch), arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::Chip;

    #[test]
    fn the_kernels_need_only_what_their_dispatch_gives() {
        for chip in Chip::all() {
            let object = CodeObject::parse(chip.family.builtins).unwrap();
            assert!((2..=3).contains(&object.kernels().count()));
            for kernel in object.kernels() {
                let descriptor = kernel.descriptor;
                assert!(descriptor.kernarg_size as usize <= size_of::<Arguments>());
                assert_eq!(
                    (descriptor.private_segment_size, descriptor.group_segment_size),
                    (0, 0)
                );
            }
        }
    }
}
