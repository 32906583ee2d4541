//! Work that has been checked, and is ready for any queue of its GPU: a packet, its arguments, and
//! the memory that it uses.
//!
//! A batch stages every plan in the same way. Those here borrow what they name and allocate
//! nothing. A [`Command`](crate::Command) is a copy of one that owns it all.

use std::marker::PhantomData;
use std::sync::Arc;

use hsa_core::GpuAddress;
use hsa_core::context::{Arguments, Transfer};
use hsa_core::machine::Packet;
use hsa_core::memory::Location;
use kfd_sys::aql::Dispatch;
use zerocopy::{IntoBytes, transmute};

use crate::args::sealed::Token;
use crate::args::{Given, Listed};
use crate::buffer::{check_lengths, written};
use crate::loaded_kernel::{LoadedKernel, QueueArguments};
use crate::storage::Span;
use crate::uses::UseKind;
use crate::{Args, Buffer, Device, Element, Launch, Pitched, Result, Untyped};

/// A copy, as a trace shows it.
#[derive(Clone, Copy)]
pub(crate) struct Moved {
    pub bytes: u64,
    pub from: Location,
    pub to: Location,
}

pub(crate) trait Plan {
    fn device(&self) -> &Device;

    /// `None` for a copy or a fill, whose kernels are built in.
    fn kernel(&self) -> Option<&Arc<LoadedKernel>>;

    /// Whether there is nothing to run.
    fn is_empty(&self) -> bool;

    /// What it moves, if it is a copy.
    #[inline(always)]
    fn moves(&self) -> Option<Moved> {
        None
    }

    /// It lacks the header and the address of the arguments.
    fn packet(&self) -> Dispatch;

    /// Fills a block of [`Self::argument_layout`], but for the hidden arguments.
    fn write_arguments(&self, block: &mut [u8]);

    /// Whether `holds` is true of each buffer that the work uses. It stops at the first false.
    fn all_uses(&self, holds: impl FnMut(Span<'_>, UseKind) -> bool) -> bool;

    #[inline(always)]
    fn for_each_use(&self, mut visit: impl FnMut(Span<'_>, UseKind)) {
        self.all_uses(
            #[inline(always)]
            |span, kind| {
                visit(span, kind);
                true
            },
        );
    }

    /// Stops at the first error.
    #[inline(always)]
    fn try_each_use(&self, mut visit: impl FnMut(Span<'_>, UseKind) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        self.all_uses(
            #[inline(always)]
            |span, kind| {
                outcome = visit(span, kind);
                outcome.is_ok()
            },
        );
        outcome
    }

    /// Fills the block of arguments at `address`, and returns the packet, without its fences.
    #[inline(always)]
    fn encode(&self, block: &mut [u8], address: u64, queue: &QueueArguments) -> Packet {
        let packet = self.packet();
        self.write_arguments(block);
        if let Some(kernel) = self.kernel() {
            kernel.write_hidden(block, &packet, queue);
        }
        Packet::dispatch(Dispatch { kernarg_address: address, ..packet })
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
        let packet = kernel.packet(launch, args)?;
        Ok(Self { kernel, launch, args, packet, parameters: PhantomData })
    }
}

impl<'a, P, A: Args<P>> DispatchPlan<'a, Untyped, Listed<'a, P, A>> {
    /// Also checks the arguments against the kernel's parameters.
    pub fn checked(
        kernel: &'a Arc<LoadedKernel>,
        launch: &'a Launch,
        args: &'a Listed<'a, P, A>,
    ) -> Result<Self> {
        kernel.check_arguments(args.list)?;
        Self::new(kernel, launch, args)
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
    fn is_empty(&self) -> bool {
        self.launch.is_empty
    }

    #[inline(always)]
    fn packet(&self) -> Dispatch {
        self.packet
    }

    #[inline(always)]
    fn write_arguments(&self, block: &mut [u8]) {
        self.kernel.write_arguments(block, self.launch, self.args);
    }

    #[inline(always)]
    fn all_uses(&self, mut holds: impl FnMut(Span<'_>, UseKind) -> bool) -> bool {
        self.args.all(
            Token,
            #[inline(always)]
            |_, arg| match arg.0 {
                Given::Buffer(span, kind) => holds(span, kind),
                _ => true,
            },
        ) && self.args.all_reached(Token, &mut |reached| holds(reached.span, reached.kind))
    }
}

/// A copy or a fill. It stays within its buffers.
pub(crate) struct TransferPlan<'a> {
    device: &'a Device,
    packet: Dispatch,
    arguments: Arguments,
    pub transfer: Transfer,
    pub to: Span<'a>,
    pub from: Option<Span<'a>>,
}

impl<'a> TransferPlan<'a> {
    pub fn copy<T: Element>(
        device: &'a Device,
        to: &'a mut impl Buffer<T>,
        from: &'a impl Buffer<T>,
    ) -> Result<Self> {
        let (to, from) = (written(&*to), from.span());
        check_lengths(to.bytes(), from.bytes())?;
        let [target, source] = [to, from].map(|end| GpuAddress(end.part.address));
        let copy = Transfer::Copy { to: target, from: source, bytes: to.part.bytes };
        Self::new(device, copy, to, Some(from))
    }

    pub fn pitched<T: Element>(
        device: &'a Device,
        to: &'a mut impl Buffer<T>,
        from: &'a impl Buffer<T>,
        shape: Pitched,
    ) -> Result<Self> {
        let (to, from) = (written(&*to), from.span());
        Self::new(device, shape.transfer(size_of::<T>(), to, from)?, to, Some(from))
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
        let to = written(&*buffer);
        let fill =
            Transfer::Fill { to: GpuAddress(to.part.address), pattern, bytes: to.part.bytes };
        Self::new(device, fill, to, None)
    }

    /// `transfer` stays within the two spans, and the caller has `to` exclusively.
    pub fn new(
        device: &'a Device,
        transfer: Transfer,
        to: Span<'a>,
        from: Option<Span<'a>>,
    ) -> Result<Self> {
        device.gpu().check()?;
        let (packet, arguments) = device.gpu().builtins()?.dispatch(transfer, 0);
        Ok(Self { device, packet: transmute!(packet.0), arguments, transfer, to, from })
    }
}

impl Plan for TransferPlan<'_> {
    fn device(&self) -> &Device {
        self.device
    }

    fn kernel(&self) -> Option<&Arc<LoadedKernel>> {
        None
    }

    fn is_empty(&self) -> bool {
        self.transfer.bytes() == 0
    }

    fn moves(&self) -> Option<Moved> {
        let (from, to) = (self.from?.storage.location, self.to.storage.location);
        Some(Moved { bytes: self.transfer.bytes(), from, to })
    }

    fn packet(&self) -> Dispatch {
        self.packet
    }

    fn write_arguments(&self, block: &mut [u8]) {
        block.copy_from_slice(self.arguments.as_bytes());
    }

    fn all_uses(&self, mut holds: impl FnMut(Span<'_>, UseKind) -> bool) -> bool {
        holds(self.to, UseKind::Write) && self.from.is_none_or(|from| holds(from, UseKind::Read))
    }
}
