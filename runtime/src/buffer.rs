//! Typed memory.

use std::marker::PhantomData;

use hsa_core::driver::{Region, page_size};
use hsa_core::machine::Coherence;
use hsa_core::memory::{Change, GRANULE, Location, Pool, Reach, Usage, svm};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Device;
use crate::storage::{Span, Storage};
use crate::{Error, ErrorKind, Result};

/// A type that is plain bytes: it has no padding, and every bit pattern is valid.
///
/// Numbers and their arrays are. For a `#[repr(C)]` struct, derive these traits of zerocopy 0.8.
///
/// ```
/// #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
/// #[repr(C)]
/// struct Particle {
///     position: [f32; 3],
///     mass: f32,
/// }
///
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let particles = device.upload(&[Particle { position: [0.0; 3], mass: 2.0 }])?;
/// assert_eq!(particles.to_vec()?[0].mass, 2.0);
/// # Ok::<(), hsa::Error>(())
/// ```
pub trait Element: FromBytes + IntoBytes + Immutable + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + 'static> Element for T {}

/// A [`DeviceBuffer`] or a [`HostBuffer`] of `T`, or a [view](crate::View) of either. It is sealed.
///
/// ```
/// # use hsa::{In, Launch, Out};
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// use hsa::{Buffer, Fence, Kernel, Queue};
///
/// // A safe wrapper, for either kind of memory.
/// fn add(
///     queue: &mut Queue,
///     saxpy: &Kernel<(f32, In<f32>, Out<f32>)>,
///     x: &impl Buffer<f32>,
///     y: &mut impl Buffer<f32>,
/// ) -> hsa::Result<Fence> {
///     assert_eq!(x.len(), y.len());
///     let launch = Launch::new(x.len(), 64);
///     // SAFETY: each work-item touches one element of each buffer.
///     unsafe { queue.dispatch(saxpy, launch, (1.0, x, y)) }
/// }
///
/// let mut sums = device.alloc_host(2)?;
/// add(&mut device.queue()?, &saxpy, &device.upload(&[1.0, 2.0])?, &mut sums)?;
/// assert_eq!(sums.read()?, [1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Buffer<T: Element>: Sealed<T> {
    /// The number of elements.
    fn len(&self) -> usize;

    /// Whether it has no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

pub trait Sealed<T> {
    type Access: Access
    where
        Self: Sized;

    fn span(&self) -> Span<'_>;
}

/// Whether an exclusive borrow of something is an exclusive borrow of its memory.
pub trait Access {
    const IS_EXCLUSIVE: bool;
}

#[derive(Debug)]
pub enum Shared {}
#[derive(Debug)]
pub enum Exclusive {}

impl Access for Shared {
    const IS_EXCLUSIVE: bool = false;
}

impl Access for Exclusive {
    const IS_EXCLUSIVE: bool = true;
}

/// The memory of something that the caller has borrowed exclusively, to write it.
///
/// A bound could not refuse a shared view, since any `&mut impl Buffer<T>` can be written.
#[inline(always)]
pub(crate) fn written<T, B: Sealed<T>>(buffer: &B) -> Span<'_> {
    const { assert!(B::Access::IS_EXCLUSIVE, "a view from `slice` cannot be written: use `slice_mut`") };
    buffer.span()
}

/// An array in a GPU's memory.
///
/// It may be dropped while work uses it: the memory is freed after that work. If work that writes
/// it fails, every later use returns that error.
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let mut buffer = device.alloc::<u32>(3)?;
/// assert_eq!(buffer.to_vec()?, [0, 0, 0]);
/// buffer.copy_from_slice(&[1, 2, 3])?;
/// assert_eq!(buffer.to_vec()?, [1, 2, 3]);
/// # Ok::<(), hsa::Error>(())
/// ```
pub struct DeviceBuffer<T> {
    pub(crate) storage: Storage,
    pub(crate) len: usize,
    element: PhantomData<T>,
}

/// An array that the CPU and the GPUs both reach: pinned host memory, or
/// [managed](Device::alloc_managed) memory.
///
/// Dropping and failure work as for a [`DeviceBuffer`].
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let (mut host, mut vram) = (device.alloc_host::<u32>(3)?, device.alloc(3)?);
/// host.write()?.copy_from_slice(&[1, 2, 3]);
/// device.queue()?.copy(&mut vram, &host)?;
/// // This waits until the copy has read it.
/// host.write()?.fill(0);
/// assert_eq!(vram.to_vec()?, [1, 2, 3]);
/// # Ok::<(), hsa::Error>(())
/// ```
pub struct HostBuffer<T> {
    pub(crate) storage: Storage,
    pub(crate) len: usize,
    element: PhantomData<T>,
}

fn too_large<T>(len: usize) -> Error {
    let message = format!("cannot allocate {len} elements of {} bytes", size_of::<T>());
    Error::new(ErrorKind::OutOfMemory, message)
}

pub(crate) fn byte_length<T>(len: usize) -> Result<usize> {
    Ok(std::alloc::Layout::array::<T>(len).map_err(|_| too_large::<T>(len))?.size())
}

fn allocate<T>(
    device: &Device,
    location: Location,
    coherence: Coherence,
    len: usize,
) -> Result<Storage> {
    let bytes = byte_length::<T>(len)?;
    device.free_unused()?;
    let session = device.runtime().session();
    let usage = match location {
        Location::Host => Usage::data(coherence).near(session.connection(), device.gpu()),
        Location::Gpu(_) => Usage::data(coherence),
    };
    let (pool, memory) = (Pool { location, usage }, session.memory());
    let allocation = memory.allocate_aligned(pool, bytes, align_of::<T>().max(GRANULE))?;
    Ok(Storage::new(device, allocation, bytes))
}

pub(crate) fn check_lengths(to: usize, from: usize) -> Result<()> {
    if to != from {
        return Err(Error::invalid(format!(
            "cannot copy {from} bytes into {to}: the lengths differ"
        )));
    }
    Ok(())
}

pub(crate) fn zeroed_vec<T: Element>(len: usize) -> Result<Vec<T>> {
    T::new_vec_zeroed(len).map_err(|_| too_large::<T>(len))
}

impl<T: Element> DeviceBuffer<T> {
    pub(crate) fn unzeroed(device: &Device, len: usize, coherence: Coherence) -> Result<Self> {
        let storage = allocate::<T>(device, Location::Gpu(device.gpu().index), coherence, len)?;
        Ok(Self::from_storage(storage, len))
    }

    /// `storage` has `len` elements.
    pub(crate) fn from_storage(storage: Storage, len: usize) -> Self {
        Self { storage, len, element: PhantomData }
    }

    pub(crate) fn zeroed(device: &Device, len: usize, coherence: Coherence) -> Result<Self> {
        let buffer = Self::unzeroed(device, len, coherence)?;
        // SAFETY: the memory is new, and no reference ever covers a GPU's memory.
        unsafe { device.gpu().clear(buffer.storage.address, buffer.span().part.bytes) }?;
        device.runtime().caches().note_host_write();
        Ok(buffer)
    }

    pub(crate) fn from_slice(device: &Device, data: &[T]) -> Result<Self> {
        let mut buffer = Self::unzeroed(device, data.len(), Coherence::Coarse)?;
        buffer.copy_from_slice(data)?;
        Ok(buffer)
    }
}

impl<T: Element> HostBuffer<T> {
    /// Its pages come from the system and not from Rust's allocator, so every byte has a value.
    pub(crate) fn unzeroed(device: &Device, len: usize) -> Result<Self> {
        let storage = allocate::<T>(device, Location::Host, Coherence::Fine, len)?;
        Ok(Self { storage, len, element: PhantomData })
    }

    pub(crate) fn zeroed(device: &Device, len: usize) -> Result<Self> {
        let buffer = Self::unzeroed(device, len)?;
        // SAFETY: the memory is new, aligned and long enough.
        unsafe { (buffer.storage.address as *mut T).write_bytes(0, len) };
        Ok(buffer)
    }

    pub(crate) fn managed(device: &Device, len: usize) -> Result<Self> {
        if !device.can_migrate_memory() {
            return Self::zeroed(device, len);
        }
        let (session, bytes) = (device.runtime().session(), byte_length::<T>(len)?);
        device.free_unused()?;
        let length = bytes.max(1).next_multiple_of(page_size());
        let mut region = Region::reserve(session.connection(), length, align_of::<T>())?;
        region.map_pageable()?;
        let reach = |gpu: &hsa_core::Gpu| Change::Reach(gpu.index, Reach::Anywhere);
        let changes: Vec<_> = session.gpus().iter().map(reach).collect();
        // SAFETY: the pages are new, and are lent to the host only while no work uses them.
        unsafe { session.locks().manage(svm::pages(region.address(), length as u64)?, &changes) }?;
        session.locks().announce_managed(region.address(), bytes as u64, &changes);
        Ok(Self { storage: Storage::managed(device, region, bytes), len, element: PhantomData })
    }
}
