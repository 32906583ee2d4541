//! Buffers that a kernel reaches by address, and not through a parameter.

use std::fmt;

use crate::args::sealed::{self, Token};
use crate::buffer::written;
use crate::storage::Span;
use crate::uses::UseKind;
use crate::{AnyArg, Args, Buffer, Element};

/// A kernel's arguments, and the buffers that it reaches in other ways, such as through a table of
/// addresses. Those are then kept alive and ordered as its arguments are.
///
/// ```
/// use hsa::{In, Launch, Out, Pointer, Reaching, Use};
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// let (x, mut y) = (device.upload(&[1.0])?, device.upload(&[10.0_f32])?);
/// let args = (2.0, &x, Pointer::new(y.address()));
/// let launch = Launch::new(1, 64);
/// // SAFETY: the one work-item touches one element of each buffer.
/// unsafe { device.queue()?.dispatch(&saxpy, launch, Reaching::new(args, &[Use::write(&mut y)])) }?;
/// // This waits for the kernel.
/// assert_eq!(y.to_vec()?, [12.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Reaching<'a, A> {
    args: A,
    reached: &'a [Use<'a>],
}

/// A buffer or a view that a kernel reaches by address, for [`Reaching`].
pub struct Use<'a> {
    pub(crate) span: Span<'a>,
    pub(crate) kind: UseKind,
}

impl<'a, A> Reaching<'a, A> {
    /// `args` is a tuple or a list of [`AnyArg`], as a dispatch takes it.
    pub fn new(args: A, reached: &'a [Use<'a>]) -> Self {
        Self { args, reached }
    }
}

impl<'a> Use<'a> {
    /// The kernel only reads it.
    pub fn read<T: Element>(buffer: &'a impl Buffer<T>) -> Self {
        Self { span: buffer.span(), kind: UseKind::Read }
    }

    /// The kernel may write it.
    pub fn write<T: Element>(buffer: &'a mut impl Buffer<T>) -> Self {
        Self { span: written(&*buffer), kind: UseKind::Write }
    }
}

impl<P, A: Args<P>> Args<P> for Reaching<'_, A> {}
impl<P, A: Args<P>> sealed::Args<P> for Reaching<'_, A> {
    #[inline(always)]
    fn erase<R>(&self, _: Token, visit: impl FnOnce(&[AnyArg<'_>]) -> R) -> R {
        self.args.erase(Token, visit)
    }

    #[inline(always)]
    fn all(&self, _: Token, holds: impl FnMut(usize, &AnyArg<'_>) -> bool) -> bool {
        self.args.all(Token, holds)
    }

    #[inline(always)]
    fn all_reached(&self, _: Token, holds: &mut impl FnMut(&Use<'_>) -> bool) -> bool {
        self.args.all_reached(Token, holds) && self.reached.iter().all(holds)
    }
}

impl fmt::Debug for Use<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:#x})", self.kind, self.span.part.address)
    }
}
