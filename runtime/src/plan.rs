//! Work that has been checked, and is ready for any queue of its GPU: a packet, its arguments, and
//! the memory that it uses.
//!
//! A batch stages every plan in the same way. Those here borrow what they name and allocate
//! nothing. A [`Command`](crate::Command) is a copy of one that owns it all.

use std::marker::PhantomData;
use std::sync::Arc;

use hsa_core::GpuAddress;
use hsa_core::context::{Arguments, Transfer};
use kfd_sys::aql::Dispatch;
use zerocopy::{IntoBytes, transmute};

use crate::args::Given;
use crate::args::sealed::Token;
use crate::buffer::check_lengths;
use crate::loaded_kernel::LoadedKernel;
use crate::storage::Storage;
use crate::uses::UseKind;
use crate::{Args, Buffer, Device, Element, Launch, Result};

pub(crate) trait Plan {
    fn device(&self) -> &Device;

    /// `None` for a copy or a fill, whose kernels are built in.
    fn kernel(&self) -> Option<&Arc<LoadedKernel>>;

    /// It lacks the header and the address of the arguments.
    fn packet(&self) -> Dispatch;

    /// Fills a block of [`Self::argument_layout`], but for the hidden arguments.
    fn write_arguments(&self, block: &mut [u8]);

    /// Whether `holds` is true of each buffer that the work uses. It stops at the first false.
    fn all_uses(&self, holds: impl FnMut(&Storage, UseKind) -> bool) -> bool;

    #[inline(always)]
    fn for_each_use(&self, mut visit: impl FnMut(&Storage, UseKind)) {
        self.all_uses(
            #[inline(always)]
            |storage, kind| {
                visit(storage, kind);
                true
            },
        );
    }

    /// The size and the alignment of its block of arguments.
    #[inline(always)]
    fn argument_layout(&self) -> (u32, u32) {
        const BUILT_IN: (u32, u32) = (size_of::<Arguments>() as u32, 64);
        self.kernel().map_or(BUILT_IN, |kernel| (kernel.argument_bytes, kernel.argument_alignment))
    }
}

/// Each method lists the arguments anew and is inlined. While no call is given that list, the
/// compiler knows their kinds and sizes.
pub(crate) struct DispatchPlan<'a, P, A> {
    kernel: &'a Arc<LoadedKernel>,
    launch: &'a Launch,
    args: &'a A,
    packet: Dispatch,
    parameters: PhantomData<P>,
}

impl<'a, P, A: Args<P>> DispatchPlan<'a, P, A> {
    /// `args` suit the kernel's parameters, and give the same list each time.
    #[inline(always)]
    pub fn new(kernel: &'a Arc<LoadedKernel>, launch: &'a Launch, args: &'a A) -> Result<Self> {
        let packet = args.erase(
            Token,
            #[inline(always)]
            |args| kernel.packet(launch, args),
        )?;
        Ok(Self { kernel, launch, args, packet, parameters: PhantomData })
    }
}

impl<P, A: Args<P>> Plan for DispatchPlan<'_, P, A> {
    #[inline(always)]
    fn device(&self) -> &Device {
        self.kernel.module.device()
    }

    #[inline(always)]
    fn kernel(&self) -> Option<&Arc<LoadedKernel>> {
        Some(self.kernel)
    }

    #[inline(always)]
    fn packet(&self) -> Dispatch {
        self.packet
    }

    #[inline(always)]
    fn write_arguments(&self, block: &mut [u8]) {
        self.args.erase(
            Token,
            #[inline(always)]
            |args| self.kernel.write_arguments(block, self.launch, args),
        );
    }

    #[inline(always)]
    fn all_uses(&self, mut holds: impl FnMut(&Storage, UseKind) -> bool) -> bool {
        self.args.erase(
            Token,
            #[inline(always)]
            |args| {
                for arg in args {
                    if let Given::Buffer(storage, kind) = arg.0
                        && !holds(storage, kind)
                    {
                        return false;
                    }
                }
                true
            },
        )
    }
}

/// A copy or a fill. It stays within its buffers.
pub(crate) struct TransferPlan<'a> {
    device: &'a Device,
    packet: Dispatch,
    arguments: Arguments,
    to: &'a Storage,
    from: Option<&'a Storage>,
}

impl<'a> TransferPlan<'a> {
    pub fn copy<T: Element>(
        device: &'a Device,
        to: &'a mut impl Buffer<T>,
        from: &'a impl Buffer<T>,
    ) -> Result<Self> {
        check_lengths(to.bytes(), from.bytes())?;
        let (bytes, to, from) = (to.bytes() as u64, to.storage(), from.storage());
        let copy =
            Transfer::Copy { to: GpuAddress(to.address), from: GpuAddress(from.address), bytes };
        Self::new(device, copy, to, Some(from))
    }

    pub fn fill<T: Element>(
        device: &'a Device,
        buffer: &'a mut impl Buffer<T>,
        value: T,
    ) -> Result<Self> {
        const {
            assert!(
                matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16),
                "fill takes elements of 1, 2, 4, 8 or 16 bytes"
            )
        };
        let pattern = std::array::from_fn(|index| value.as_bytes()[index % size_of::<T>()]);
        let (bytes, to) = (buffer.bytes() as u64, buffer.storage());
        Self::new(device, Transfer::Fill { to: GpuAddress(to.address), pattern, bytes }, to, None)
    }

    fn new(
        device: &'a Device,
        transfer: Transfer,
        to: &'a Storage,
        from: Option<&'a Storage>,
    ) -> Result<Self> {
        device.gpu().check()?;
        let (packet, arguments) = device.gpu().builtins()?.dispatch(transfer, 0);
        Ok(Self { device, packet: transmute!(packet.0), arguments, to, from })
    }
}

impl Plan for TransferPlan<'_> {
    fn device(&self) -> &Device {
        self.device
    }

    fn kernel(&self) -> Option<&Arc<LoadedKernel>> {
        None
    }

    fn packet(&self) -> Dispatch {
        self.packet
    }

    fn write_arguments(&self, block: &mut [u8]) {
        block.copy_from_slice(self.arguments.as_bytes());
    }

    fn all_uses(&self, mut holds: impl FnMut(&Storage, UseKind) -> bool) -> bool {
        holds(self.to, UseKind::Write) && self.from.is_none_or(|from| holds(from, UseKind::Read))
    }
}
