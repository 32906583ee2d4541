//! Parts of buffers, and the methods that buffers and views share.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use crate::buffer::{Exclusive, Sealed, Shared};
use crate::storage::Span;
use crate::{Buffer, Device, DeviceBuffer, Element, HostBuffer, InPlace, Result};

/// `len` aligned elements.
struct Elements<'a, T> {
    span: Span<'a>,
    len: usize,
    element: PhantomData<T>,
}

impl<T> Clone for Elements<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Elements<'_, T> {}

impl<'a, T> Elements<'a, T> {
    #[inline]
    fn new(span: Span<'a>, len: usize) -> Self {
        Self { span, len, element: PhantomData }
    }

    #[inline]
    fn get(self, range: &impl RangeBounds<usize>) -> Option<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.checked_add(1)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        let len = end.checked_sub(start).filter(|_| end <= self.len)?;
        Some(Self::new(self.span.slice(start * size_of::<T>(), len * size_of::<T>()), len))
    }

    #[inline]
    #[track_caller]
    fn slice(self, range: impl RangeBounds<usize>) -> Self {
        match self.get(&range) {
            Some(part) => part,
            None => out_of_range(range.start_bound(), range.end_bound(), self.len),
        }
    }

    #[track_caller]
    fn chunks(self, size: usize) -> impl ExactSizeIterator<Item = Self> {
        assert!(size != 0, "a chunk cannot be empty");
        (0..self.len).step_by(size).map(move |at| self.slice(at..at + size.min(self.len - at)))
    }

    #[track_caller]
    fn cast<U>(self) -> Elements<'a, U> {
        const { assert!(size_of::<U>() != 0, "a view cannot be cast to elements of no size") };
        let (address, bytes) = (self.span.part.address, self.span.bytes());
        assert!(
            address.is_multiple_of(align_of::<U>() as u64) && bytes.is_multiple_of(size_of::<U>()),
            "the {bytes} bytes at {address:#x} are not whole, aligned elements of {}",
            std::any::type_name::<U>()
        );
        Elements::new(self.span, bytes / size_of::<U>())
    }
}

#[cold]
#[track_caller]
fn out_of_range(start: Bound<&usize>, end: Bound<&usize>, len: usize) -> ! {
    let number = |bound: Bound<&usize>| match bound {
        Bound::Included(number) | Bound::Excluded(number) => number.to_string(),
        Bound::Unbounded => String::new(),
    };
    let dots = if matches!(end, Bound::Included(_)) { "..=" } else { ".." };
    panic!("{}{dots}{} is out of range for {len} elements", number(start), number(end))
}

/// A part of a [`DeviceBuffer`], to be read. `&view` serves wherever `&buffer` does.
///
/// Work on parts that do not overlap is not ordered, so queues and the host can use them side by
/// side.
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let mut pool = device.upload(&[1, 2, 3, 0, 0, 0])?;
/// let (first, mut second) = pool.split_at_mut(3);
/// device.queue()?.copy(&mut second.slice_mut(1..), &first.slice(..2))?;
/// assert_eq!(second.to_vec()?, [0, 1, 2]);
/// # Ok::<(), hsa::Error>(())
/// ```
///
/// A program that passes one to be written does not build:
///
/// ```compile_fail,E0080
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let pool = device.alloc::<u32>(6)?;
/// device.queue()?.fill(&mut pool.slice(..3), 1)?;
/// # Ok::<(), hsa::Error>(())
/// ```
pub struct View<'a, T>(Elements<'a, T>);

/// A part of a [`DeviceBuffer`], to be written. `&mut view` serves wherever `&mut buffer` does.
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// // A pool of bytes, from which arrays of any type are cut.
/// let mut pool = device.alloc::<u8>(1024)?;
/// let mut free = pool.slice_mut(..);
/// let mut weights = free.split_off(256).cast::<f32>();
/// let mut tokens = free.split_off(8).cast::<u32>();
/// weights.copy_from_slice(&[0.5; 64])?;
/// device.queue()?.fill(&mut tokens, 7)?;
/// assert_eq!((tokens.to_vec()?, free.len()), (vec![7, 7], 760));
/// # Ok::<(), hsa::Error>(())
/// ```
pub struct ViewMut<'a, T>(Elements<'a, T>);

/// As a [`View`], of a [`HostBuffer`].
pub struct HostView<'a, T>(Elements<'a, T>);

/// As a [`ViewMut`], of a [`HostBuffer`].
pub struct HostViewMut<'a, T>(Elements<'a, T>);

/// What every buffer and view has. Its parts are `$view`s that last for `$life`.
macro_rules! readable {
    ([$($outer:lifetime)?] $type:ty => $view:ident<$life:lifetime>, $access:ty) => {
        impl<$($outer,)? T> $type {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.elements().len
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Its address on the GPU, to store in other data. The runtime does not see uses
            /// through it, unless they are declared with [`Reaching`](crate::Reaching). Otherwise
            /// keep the buffer, and order its other uses, until they are done.
            pub fn address(&self) -> u64 {
                self.elements().span.expose()
            }

            /// A view of these elements. It panics if they are out of range.
            #[inline]
            #[track_caller]
            pub fn slice(&self, range: impl RangeBounds<usize>) -> $view<$life, T> {
                $view(self.elements().slice(range))
            }

            /// As [`Self::slice`], but `None` if they are out of range.
            pub fn get(&self, range: impl RangeBounds<usize>) -> Option<$view<$life, T>> {
                self.elements().get(&range).map($view)
            }

            /// The elements before `at`, and the rest. It panics if `at` is out of range.
            #[track_caller]
            pub fn split_at(&self, at: usize) -> ($view<$life, T>, $view<$life, T>) {
                (self.slice(..at), self.slice(at..))
            }

            /// Views of `size` elements each, but for a shorter last one. It panics if `size` is 0.
            #[track_caller]
            pub fn chunks(&self, size: usize) -> impl ExactSizeIterator<Item = $view<$life, T>> {
                self.elements().chunks(size).map($view)
            }
        }

        impl<$($outer,)? T: Element> Buffer<T> for $type {
            fn len(&self) -> usize {
                self.elements().len
            }
        }

        impl<$($outer,)? T> Sealed<T> for $type {
            type Access = $access;

            #[inline(always)]
            fn span(&self) -> Span<'_> {
                self.elements().span
            }
        }
    };
}

macro_rules! writable {
    ($type:ty => $view:ident) => {
        impl<T> $type {
            /// A view of these elements, to be written. It panics if they are out of range.
            #[inline]
            #[track_caller]
            pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> $view<'_, T> {
                $view(self.elements().slice(range))
            }

            /// As [`Self::slice_mut`], but `None` if they are out of range.
            pub fn get_mut(&mut self, range: impl RangeBounds<usize>) -> Option<$view<'_, T>> {
                self.elements().get(&range).map($view)
            }

            /// As [`Self::split_at`], with both parts to be written.
            #[track_caller]
            pub fn split_at_mut(&mut self, at: usize) -> ($view<'_, T>, $view<'_, T>) {
                ($view(self.elements().slice(..at)), $view(self.elements().slice(at..)))
            }

            /// As [`Self::chunks`], with every part to be written.
            #[track_caller]
            pub fn chunks_mut(
                &mut self,
                size: usize,
            ) -> impl ExactSizeIterator<Item = $view<'_, T>> {
                self.elements().chunks(size).map($view)
            }

            /// An argument that can be passed for several parameters, both inputs and outputs.
            pub fn in_place(&mut self) -> InPlace<'_, T> {
                InPlace::new(self.elements().span)
            }
        }
    };
}

macro_rules! family {
    ($buffer:ident, $view:ident, $view_mut:ident) => {
        readable!([] $buffer<T> => $view<'_>, Exclusive);
        readable!(['a] $view<'a, T> => $view<'a>, Shared);
        readable!([] $view_mut<'_, T> => $view<'_>, Exclusive);
        writable!($buffer<T> => $view_mut);
        writable!($view_mut<'_, T> => $view_mut);
        family!(@view $view);
        family!(@view $view_mut);
        family!(@debug $buffer, $buffer<T>);

        impl<T> $buffer<T> {
            #[inline(always)]
            fn elements(&self) -> Elements<'_, T> {
                Elements::new(self.storage.whole(), self.len)
            }
        }

        impl<T> Clone for $view<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $view<'_, T> {}

        impl<T> $view_mut<'_, T> {
            /// Takes its first `len` elements away, as a view that can outlive this one. It panics
            /// if there are fewer.
            #[track_caller]
            pub fn split_off(&mut self, len: usize) -> Self {
                let first = self.0.slice(..len);
                self.0 = self.0.slice(len..);
                Self(first)
            }
        }
    };
    (@view $name:ident) => {
        impl<'a, T> $name<'a, T> {
            #[inline(always)]
            fn elements(&self) -> Elements<'a, T> {
                self.0
            }

            /// The same bytes as another type. It panics unless they are whole, aligned elements.
            #[track_caller]
            pub fn cast<U: Element>(self) -> $name<'a, U> {
                $name(self.0.cast())
            }
        }

        family!(@debug $name, $name<'_, T>);
    };
    (@debug $name:ident, $type:ty) => {
        impl<T> fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("address", &format_args!("{:#x}", self.span().part.address))
                    .field("len", &self.len())
                    .finish()
            }
        }
    };
}

family!(DeviceBuffer, View, ViewMut);
family!(HostBuffer, HostView, HostViewMut);

macro_rules! in_vram {
    ($($type:ty),*; $($writable:ty),*) => {
        $(impl<T: Element> $type {
            /// The GPU that holds it.
            pub fn device(&self) -> &Device {
                &self.span().storage.device
            }

            /// Copies it into `data`, of the same length, after all earlier work that writes it. It
            /// blocks.
            pub fn copy_to_slice(&self, data: &mut [T]) -> Result<()> {
                self.span().copy_to_slice(data)
            }

            /// As [`Self::copy_to_slice`], into a new vector.
            pub fn to_vec(&self) -> Result<Vec<T>> {
                self.span().to_vec(self.len())
            }
        })*

        $(impl<T: Element> $writable {
            /// Overwrites it with `data`, of the same length, after all earlier work that uses it.
            /// It blocks.
            pub fn copy_from_slice(&mut self, data: &[T]) -> Result<()> {
                self.span().copy_from_slice(data)
            }

            /// Overwrites it with a buffer of the same length on any GPU, after all earlier work that
            /// conflicts. It blocks. If neither GPU reaches the other, the data passes through the
            /// host.
            pub fn copy_from_buffer(&mut self, from: &DeviceBuffer<T>) -> Result<()> {
                self.span().copy_from_span(from.span())
            }

            /// As [`Self::copy_from_buffer`], from a part of one.
            pub fn copy_from_view(&mut self, from: &View<'_, T>) -> Result<()> {
                self.span().copy_from_span(from.span())
            }
        })*
    };
}

in_vram!(DeviceBuffer<T>, View<'_, T>, ViewMut<'_, T>; DeviceBuffer<T>, ViewMut<'_, T>);

macro_rules! on_host {
    ($([$($outer:lifetime)?] $type:ty => $life:lifetime),*; $($writable:ty),*) => {
        $(impl<$($outer,)? T: Element> $type {
            /// Waits for all earlier work that writes it, then lends its contents.
            pub fn read(&self) -> Result<&$life [T]> {
                // SAFETY: these are its elements, and they stay borrowed.
                unsafe { self.span().lend(self.len()) }
            }
        })*

        $(impl<T: Element> $writable {
            /// Waits for all earlier work that uses it, then lends its contents to be changed.
            pub fn write(&mut self) -> Result<&mut [T]> {
                // SAFETY: these are its elements, and they stay borrowed exclusively.
                unsafe { self.span().lend_mut(self.len()) }
            }
        })*
    };
}

on_host!(
    [] HostBuffer<T> => '_, ['a] HostView<'a, T> => 'a, [] HostViewMut<'_, T> => '_;
    HostBuffer<T>, HostViewMut<'_, T>
);
