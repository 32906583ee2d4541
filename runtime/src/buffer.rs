//! Typed memory.

use std::fmt;
use std::marker::PhantomData;

use hsa_core::machine::Coherence;
use hsa_core::memory::{GRANULE, Location, Pool, Usage};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Device;
use crate::storage::Storage;
use crate::uses::UseKind;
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

/// A [`DeviceBuffer`] or a [`HostBuffer`] of `T`. It is sealed.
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
///     let launch = Launch::new(u32::try_from(x.len()).expect("it fits a grid"), 64);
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
    fn storage(&self) -> &Storage;
    fn bytes(&self) -> usize;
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
    storage: Storage,
    len: usize,
    element: PhantomData<T>,
}

/// An array in pinned host memory, which the CPU and the GPUs both reach.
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
    storage: Storage,
    len: usize,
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
    Ok(Storage::new(device, memory.allocate_aligned(pool, bytes, align_of::<T>().max(GRANULE))?))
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
    fn dirty(device: &Device, len: usize, coherence: Coherence) -> Result<Self> {
        let storage = allocate::<T>(device, Location::Gpu(device.gpu().index), coherence, len)?;
        Ok(Self::from_storage(storage, len))
    }

    /// `storage` has room for `len` elements.
    pub(crate) fn from_storage(storage: Storage, len: usize) -> Self {
        Self { storage, len, element: PhantomData }
    }

    pub(crate) fn zeroed(device: &Device, len: usize, coherence: Coherence) -> Result<Self> {
        let buffer = Self::dirty(device, len, coherence)?;
        // SAFETY: the memory is new, and no reference ever covers a GPU's memory.
        unsafe { device.gpu().clear(buffer.storage.address, buffer.bytes() as u64) }?;
        Ok(buffer)
    }

    pub(crate) fn from_slice(device: &Device, data: &[T]) -> Result<Self> {
        let mut buffer = Self::dirty(device, data.len(), Coherence::Coarse)?;
        buffer.copy_from_slice(data)?;
        Ok(buffer)
    }

    /// The GPU that holds it.
    pub fn device(&self) -> &Device {
        &self.storage.device
    }

    /// Overwrites it with `data`, of the same length, after all earlier work that uses it. It blocks.
    pub fn copy_from_slice(&mut self, data: &[T]) -> Result<()> {
        check_lengths(self.bytes(), size_of_val(data))?;
        self.storage.wait(UseKind::Write)?;
        // SAFETY: the buffer is that long.
        Ok(unsafe { self.device().gpu().write(self.storage.address, data.as_bytes()) }?)
    }

    /// Copies it into `data`, of the same length, after all earlier work that writes it. It blocks.
    pub fn copy_to_slice(&self, data: &mut [T]) -> Result<()> {
        check_lengths(size_of_val(data), self.bytes())?;
        self.storage.wait(UseKind::Read)?;
        // SAFETY: the buffer is that long.
        Ok(unsafe { self.device().gpu().read(self.storage.address, data.as_mut_bytes()) }?)
    }

    /// As [`Self::copy_to_slice`], into a new vector.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = zeroed_vec(self.len)?;
        self.copy_to_slice(&mut data)?;
        Ok(data)
    }
}

impl<T: Element> HostBuffer<T> {
    pub(crate) fn zeroed(device: &Device, len: usize) -> Result<Self> {
        let storage = allocate::<T>(device, Location::Host, Coherence::Fine, len)?;
        // SAFETY: the memory is new, aligned and long enough.
        unsafe { (storage.address as *mut T).write_bytes(0, len) };
        Ok(Self { storage, len, element: PhantomData })
    }

    /// Waits for all earlier work that writes it, then lends its contents.
    pub fn read(&self) -> Result<&[T]> {
        self.storage.wait(UseKind::Read)?;
        // SAFETY: no GPU writes it now, and new work that would needs an exclusive borrow, or
        // is a command whose submitter promises that no such slice is in use.
        Ok(unsafe { std::slice::from_raw_parts(self.storage.address as *const T, self.len) })
    }

    /// Waits for all earlier work that uses it, then lends its contents to be changed.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.storage.wait(UseKind::Write)?;
        // SAFETY: no GPU uses it now, and new work needs a borrow, or is a command whose
        // submitter promises that no such slice is in use.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.storage.address as *mut T, self.len) })
    }
}

macro_rules! buffer {
    ($name:ident) => {
        impl<T> $name<T> {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.len
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.len == 0
            }

            /// Its address on the GPU, to store in other data. The runtime does not see uses
            /// through it: keep the buffer, and order its other uses, until they are done.
            pub fn address(&self) -> u64 {
                self.storage.address
            }
        }

        impl<T: Element> Buffer<T> for $name<T> {
            fn len(&self) -> usize {
                self.len
            }
        }

        impl<T> Sealed<T> for $name<T> {
            fn storage(&self) -> &Storage {
                &self.storage
            }

            fn bytes(&self) -> usize {
                self.len * size_of::<T>()
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let address = format_args!("{:#x}", self.storage.address);
                f.debug_struct(stringify!($name))
                    .field("address", &address)
                    .field("len", &self.len)
                    .finish()
            }
        }
    };
}

buffer!(DeviceBuffer);
buffer!(HostBuffer);
