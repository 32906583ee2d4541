//! Kernel parameters as types, and the arguments that each accepts.

use std::any::TypeId;
use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;

use zerocopy::{Immutable, IntoBytes};

use crate::buffer::written;
use crate::signature::{Number, Passing};
use crate::storage::Span;
use crate::uses::UseKind;
use crate::{Buffer, Element, Use};

/// A parameter that points to `T`s that the kernel only reads. It takes `&buffer`, a [`Pointer`] or
/// an [`InPlace`].
#[derive(Debug)]
pub struct In<T>(Infallible, PhantomData<T>);

/// A parameter that points to `T`s that the kernel may write, and read too. It takes
/// `&mut buffer`, a [`Pointer`] or an [`InPlace`].
#[derive(Debug)]
pub struct Out<T>(Infallible, PhantomData<T>);

/// A parameter that points to `T`s in a work-group's LDS, and the argument that says how many.
#[derive(Clone, Copy, Debug)]
pub struct Local<T> {
    len: usize,
    element: PhantomData<T>,
}

impl<T> Local<T> {
    /// Room for `len` elements in each work-group. Their first contents are unspecified.
    pub fn new(len: usize) -> Self {
        Self { len, element: PhantomData }
    }
}

/// A null or raw pointer, as the argument for an [`In`] or an [`Out`]. The runtime neither keeps nor
/// orders what it points to, unless that is declared with [`Reaching`](crate::Reaching).
#[derive(Debug)]
pub struct Pointer<T> {
    address: u64,
    element: PhantomData<T>,
}

impl<T> Pointer<T> {
    /// The null pointer.
    pub const fn null() -> Self {
        Self::new(0)
    }

    /// An address on the GPU, such as a buffer's [`address`](crate::DeviceBuffer::address).
    pub const fn new(address: u64) -> Self {
        Self { address, element: PhantomData }
    }
}

/// One buffer or view as the argument for several parameters, from
/// [`in_place`](crate::DeviceBuffer::in_place). It counts as written, so the kernel may write it
/// through any of them.
///
/// ```
/// # use hsa::{In, Launch, Out};
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// let mut buffer = device.upload(&[1.0, 2.0])?;
/// let y = buffer.in_place();
/// // SAFETY: each work-item reads one element, and then writes it.
/// unsafe { device.queue()?.dispatch(&saxpy, Launch::new(2, 64), (2.0, y, y)) }?;
/// assert_eq!(buffer.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct InPlace<'a, T> {
    span: Span<'a>,
    element: PhantomData<T>,
}

impl<'a, T> InPlace<'a, T> {
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self { span, element: PhantomData }
    }
}

impl<T> fmt::Debug for InPlace<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "InPlace({:#x})", self.span.part.address)
    }
}

/// The parameters of a kernel whose types are not known when compiling. It takes a slice of
/// [`AnyArg`], which is checked at each dispatch.
///
/// ```
/// use hsa::{AnyArg, Launch, Untyped};
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// let saxpy = module.kernel::<Untyped>("saxpy")?;
/// let (x, mut y) = (device.upload(&[1.0_f32])?, device.upload(&[10.0_f32])?);
/// let args = [AnyArg::value(&2.0_f32), AnyArg::input(&x), AnyArg::output(&mut y)];
/// // SAFETY: the one work-item touches one element of each buffer.
/// unsafe { device.queue()?.dispatch(&saxpy, Launch::new(1, 64), args) }?;
/// assert_eq!(y.to_vec()?, [12.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Untyped(Infallible);

/// One argument of an [`Untyped`] kernel.
pub struct AnyArg<'a>(pub(crate) Given<'a>);

pub(crate) enum Given<'a> {
    Value(&'a [u8], Option<Number>),
    Buffer(Span<'a>, UseKind),
    Pointer(u64),
    Local { bytes: usize, alignment: usize },
}

impl<'a> AnyArg<'a> {
    /// A value, passed as its bytes.
    #[inline(always)]
    pub fn value<T: IntoBytes + Immutable + ?Sized + 'static>(value: &'a T) -> Self {
        Self(Given::Value(value.as_bytes(), number::<T>()))
    }

    /// A buffer that the kernel only reads.
    #[inline(always)]
    pub fn input<T: Element>(buffer: &'a impl Buffer<T>) -> Self {
        Self(Given::Buffer(buffer.span(), UseKind::Read))
    }

    /// A buffer that the kernel may write.
    pub fn output<T: Element>(buffer: &'a mut impl Buffer<T>) -> Self {
        Self(Given::Buffer(written(&*buffer), UseKind::Write))
    }

    /// A buffer that is passed for other parameters too.
    #[inline(always)]
    pub fn in_place<T>(buffer: InPlace<'a, T>) -> Self {
        Self(Given::Buffer(buffer.span, UseKind::Write))
    }

    /// A null or raw pointer.
    #[inline(always)]
    pub fn pointer<T>(pointer: Pointer<T>) -> Self {
        Self(Given::Pointer(pointer.address))
    }

    /// A pointer to `bytes` of LDS, aligned to 16 at least.
    pub fn local(bytes: usize) -> Self {
        // The widest LDS access. A kernel in C declares an alignment of 1, whatever it points to.
        Self(Given::Local { bytes, alignment: 16 })
    }

    pub(crate) fn passing(&self) -> Passing {
        match self.0 {
            Given::Value(bytes, number) => Passing::Value(bytes.len(), number),
            Given::Buffer(_, access) => Passing::Buffer { writable: access == UseKind::Write },
            Given::Pointer(_) => Passing::Buffer { writable: true },
            Given::Local { .. } => Passing::Local,
        }
    }
}

impl fmt::Debug for AnyArg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.passing())
    }
}

#[inline]
fn number<T: ?Sized + 'static>() -> Option<Number> {
    macro_rules! is_any {
        ($($type:ty),*) => { $(TypeId::of::<T>() == TypeId::of::<$type>())||* };
    }
    if is_any!(f32, f64) {
        Some(Number::Float)
    } else {
        is_any!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize).then_some(Number::Integer)
    }
}

/// One parameter of a kernel: [`In`], [`Out`], [`Local`], or a plain value such as a number or a
/// `#[repr(C)]` struct that derives zerocopy's `IntoBytes` and `Immutable`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel parameter",
    note = "use `In<T>`, `Out<T>`, `Local<T>`, or a type that implements zerocopy's `IntoBytes` and `Immutable`"
)]
pub trait Param: sealed::Param {}

/// What may be passed for the parameter `P`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel parameter of type `{P}`",
    note = "`In<T>` takes `&buffer`, `Out<T>` takes `&mut buffer`, and a value takes its own type"
)]
pub trait Arg<P>: sealed::Arg<P> {}

/// A kernel's parameters: a tuple of up to 24 [`Param`]s, or [`Untyped`]. It is sealed.
pub trait Params: sealed::Params {}

/// What may be passed for the parameters `P`: a tuple with an [`Arg`] for each. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel with parameters `{P}`"
)]
pub trait Args<P>: sealed::Args<P> {}

pub(crate) mod sealed {
    use super::{AnyArg, Passing};
    use crate::Use;

    /// Other crates cannot name it, so they cannot call the methods that take it.
    #[derive(Debug)]
    pub struct Token;

    pub trait Param {
        fn passing() -> Passing;
    }

    pub trait Arg<P> {
        fn erase(&self, _: Token) -> AnyArg<'_>;
    }

    pub trait Args<P> {
        fn erase<R>(&self, _: Token, visit: impl FnOnce(&[AnyArg<'_>]) -> R) -> R;

        /// Whether `holds` is true of each argument and its index. For a tuple it is no loop, so the
        /// compiler knows each one's kind and size.
        #[inline(always)]
        fn all(&self, _: Token, mut holds: impl FnMut(usize, &AnyArg<'_>) -> bool) -> bool {
            self.erase(Token, |args| args.iter().enumerate().all(|(index, arg)| holds(index, arg)))
        }

        /// Whether `holds` is true of each buffer that the kernel reaches by address.
        #[inline(always)]
        fn all_reached(&self, _: Token, _holds: &mut impl FnMut(&Use<'_>) -> bool) -> bool {
            true
        }
    }

    pub trait Params {
        /// `None` if they are known only at each dispatch.
        fn passings() -> Option<Vec<Passing>>;
    }
}

impl<T: IntoBytes + Immutable + 'static> Param for T {}
impl<T: IntoBytes + Immutable + 'static> sealed::Param for T {
    fn passing() -> Passing {
        Passing::Value(size_of::<T>(), number::<T>())
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoBytes + Immutable + 'static> Arg<T> for T {}
impl<T: IntoBytes + Immutable + 'static> sealed::Arg<T> for T {
    #[inline(always)]
    fn erase(&self, _: sealed::Token) -> AnyArg<'_> {
        AnyArg::value(self)
    }
}

macro_rules! pointer_params {
    ($($name:ident: $passing:expr,)*) => {$(
        impl<T: Element> Param for $name<T> {}
        impl<T: Element> sealed::Param for $name<T> {
            fn passing() -> Passing {
                $passing
            }
        }
    )*};
}

pointer_params! {
    In: Passing::Buffer { writable: false },
    Out: Passing::Buffer { writable: true },
    Local: Passing::Local,
}

#[diagnostic::do_not_recommend]
impl<T: Element, B: Buffer<T>> Arg<In<T>> for &B {}
impl<T: Element, B: Buffer<T>> sealed::Arg<In<T>> for &B {
    #[inline(always)]
    fn erase(&self, _: sealed::Token) -> AnyArg<'_> {
        AnyArg::input(*self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, B: Buffer<T>> Arg<Out<T>> for &mut B {}
impl<T: Element, B: Buffer<T>> sealed::Arg<Out<T>> for &mut B {
    #[inline(always)]
    fn erase(&self, _: sealed::Token) -> AnyArg<'_> {
        AnyArg(Given::Buffer(written(&**self), UseKind::Write))
    }
}

macro_rules! for_either_pointer {
    ($($type:ty => $erase:ident,)*) => {$(
        impl<T> Clone for $type {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $type {}

        for_either_pointer!($type => $erase for In);
        for_either_pointer!($type => $erase for Out);
    )*};
    ($type:ty => $erase:ident for $param:ident) => {
        #[diagnostic::do_not_recommend]
        impl<T: Element> Arg<$param<T>> for $type {}
        impl<T: Element> sealed::Arg<$param<T>> for $type {
            #[inline(always)]
            fn erase(&self, _: sealed::Token) -> AnyArg<'_> {
                AnyArg::$erase(*self)
            }
        }
    };
}

for_either_pointer! {
    Pointer<T> => pointer,
    InPlace<'_, T> => in_place,
}

#[diagnostic::do_not_recommend]
impl<T: Element> Arg<Local<T>> for Local<T> {}
impl<T: Element> sealed::Arg<Local<T>> for Local<T> {
    #[inline(always)]
    fn erase(&self, _: sealed::Token) -> AnyArg<'_> {
        AnyArg(Given::Local {
            bytes: self.len.saturating_mul(size_of::<T>()),
            // An array may stand for a vector, such as `float4`, which is aligned to its size.
            alignment: align_of::<T>().max(1 << size_of::<T>().trailing_zeros().min(4)),
        })
    }
}

impl Params for Untyped {}
impl sealed::Params for Untyped {
    fn passings() -> Option<Vec<Passing>> {
        None
    }
}

impl<'a, S: AsRef<[AnyArg<'a>]>> Args<Untyped> for S {}
impl<'a, S: AsRef<[AnyArg<'a>]>> sealed::Args<Untyped> for S {
    fn erase<R>(&self, _: sealed::Token, visit: impl FnOnce(&[AnyArg<'_>]) -> R) -> R {
        visit(self.as_ref())
    }
}

/// Arguments whose list has been asked for once, since a caller's `AsRef` need not give the same again.
pub(crate) struct Listed<'a, P, A> {
    pub list: &'a [AnyArg<'a>],
    args: &'a A,
    parameters: PhantomData<P>,
}

impl<P, A: Args<P>> Listed<'_, P, A> {
    pub fn with<R>(args: &A, visit: impl FnOnce(&Listed<'_, P, A>) -> R) -> R {
        args.erase(sealed::Token, |list| visit(&Listed { list, args, parameters: PhantomData }))
    }
}

impl<P, A: Args<P>> Args<Untyped> for Listed<'_, P, A> {}
impl<P, A: Args<P>> sealed::Args<Untyped> for Listed<'_, P, A> {
    fn erase<R>(&self, _: sealed::Token, visit: impl FnOnce(&[AnyArg<'_>]) -> R) -> R {
        visit(self.list)
    }

    fn all_reached(&self, _: sealed::Token, holds: &mut impl FnMut(&Use<'_>) -> bool) -> bool {
        self.args.all_reached(sealed::Token, holds)
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($param:ident $arg:ident $value:ident $(, $($rest:tt)*)?) => {
        tuples!(@one $param $arg $value $(, $($rest)*)?);
        tuples!($($($rest)*)?);
    };
    (@one $($param:ident $arg:ident $value:ident),*) => {
        impl<$($param: Param),*> Params for ($($param,)*) {}
        impl<$($param: Param),*> sealed::Params for ($($param,)*) {
            fn passings() -> Option<Vec<Passing>> {
                Some(vec![$($param::passing()),*])
            }
        }

        impl<$($param: Param, $arg: Arg<$param>),*> Args<($($param,)*)> for ($($arg,)*) {}
        impl<$($param: Param, $arg: Arg<$param>),*> sealed::Args<($($param,)*)> for ($($arg,)*) {
            #[inline(always)]
            fn erase<R>(&self, _: sealed::Token, visit: impl FnOnce(&[AnyArg<'_>]) -> R) -> R {
                let ($($value,)*) = self;
                visit(&[$($value.erase(sealed::Token)),*])
            }

            #[inline(always)]
            #[allow(unused, reason = "the empty tuple has nothing to visit")]
            fn all(&self, _: sealed::Token, mut holds: impl FnMut(usize, &AnyArg<'_>) -> bool) -> bool {
                let (($($value,)*), mut index) = (self, 0);
                $(
                    if !holds(index, &$value.erase(sealed::Token)) {
                        return false;
                    }
                    index += 1;
                )*
                true
            }
        }
    };
}

tuples! {
    P1 A1 a1, P2 A2 a2, P3 A3 a3, P4 A4 a4, P5 A5 a5, P6 A6 a6, P7 A7 a7, P8 A8 a8,
    P9 A9 a9, P10 A10 a10, P11 A11 a11, P12 A12 a12, P13 A13 a13, P14 A14 a14, P15 A15 a15, P16 A16 a16,
    P17 A17 a17, P18 A18 a18, P19 A19 a19, P20 A20 a20, P21 A21 a21, P22 A22 a22, P23 A23 a23, P24 A24 a24
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lds_is_aligned_as_for_a_vector_of_its_elements_size() {
        fn alignment<T: Element>() -> usize {
            match sealed::Arg::<Local<T>>::erase(&Local::<T>::new(1), sealed::Token).0 {
                Given::Local { alignment, .. } => alignment,
                _ => unreachable!(),
            }
        }
        assert_eq!(
            [
                alignment::<u8>(),
                alignment::<[f32; 3]>(),
                alignment::<[f32; 4]>(),
                alignment::<[f64; 8]>()
            ],
            [1, 4, 16, 16]
        );
    }
}
