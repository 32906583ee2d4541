//! Buffers and mappings. No address is used twice, so that tests in parallel cannot meet in one.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, fence};

use kfd_sys::kfd::{SvmAttribute, svm_op};
use kfd_sys::{Driver, Ioctl, Mapping};
use zerocopy::{FromBytes, IntoBytes};

use super::*;

pub const PAGE: u64 = 4096;

/// System memory that serves for anything but scratch and an end-of-pipe buffer.
pub const SYSTEM: AllocFlags =
    GTT.union(WRITABLE).union(EXECUTABLE).union(COHERENT).union(UNCACHED);
pub const COARSE: AllocFlags = VRAM.union(WRITABLE).union(EXECUTABLE);
pub const FINE: AllocFlags = COARSE.union(COHERENT);

/// The start of a range that nothing has mapped, far from where the host puts mappings of its own.
pub fn unused_address(bytes: u64) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 44);
    NEXT.fetch_add(bytes.next_multiple_of(PAGE) + PAGE, SeqCst)
}

/// Where a machine with a gfx803 has its two kinds of memory (V4).
pub const COHERENT_ADDRESSES: Range<u64> = 4 << 30..32 << 30;
pub const CACHED_ADDRESSES: Range<u64> = 32 << 30..64 << 30;

fn unused_low_address(bytes: u64, is_coherent: bool) -> u64 {
    static NEXT: [AtomicU64; 2] =
        [AtomicU64::new(CACHED_ADDRESSES.start), AtomicU64::new(COHERENT_ADDRESSES.start)];
    NEXT[usize::from(is_coherent)].fetch_add(bytes.next_multiple_of(PAGE) + PAGE, SeqCst)
}

/// Memory with one address for the CPU and the GPUs. The CPU's mapping stays until the tests end,
/// unless a test unmaps it and then leaves it alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    pub handle: u64,
    pub address: u64,
    pub bytes: u64,
    pub mmap_offset: u64,
}

impl Buffer {
    fn pointer<T>(&self, offset: u64) -> *mut T {
        let pointer = (self.address + offset) as *mut T;
        assert!(offset + size_of::<T>() as u64 <= self.bytes && pointer.is_aligned());
        pointer
    }

    pub fn read<T: FromBytes>(&self, offset: u64) -> T {
        fence(SeqCst);
        // SAFETY: the place is mapped and aligned, and any bytes are a `T`.
        unsafe { self.pointer::<T>(offset).read_volatile() }
    }

    pub fn write<T: IntoBytes>(&self, offset: u64, value: T) {
        fence(SeqCst);
        // SAFETY: the place is mapped and aligned.
        unsafe { self.pointer::<T>(offset).write_volatile(value) };
        fence(SeqCst);
    }

    /// A struct whose fields are all atomic.
    pub fn shared<T: FromBytes + Sync>(&self, offset: u64) -> &'static T {
        // SAFETY: the place is aligned and stays mapped, and any bytes are a `T`.
        unsafe { &*self.pointer(offset) }
    }

    /// The bytes from `offset` on.
    pub fn from(self, offset: u64) -> Self {
        Self { address: self.address + offset, bytes: self.bytes - offset, ..self }
    }
}

impl Process {
    pub fn mmap(
        &self,
        at: u64,
        bytes: u64,
        flags: i32,
        fd: RawFd,
        offset: u64,
    ) -> Result<(), Errno> {
        let (address, length) = (at as usize, bytes as usize);
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let mapping = Mapping { address, length, protection, flags, fd, offset };
        // SAFETY: every address comes from `unused_address`, so it is this test's.
        errno(unsafe { self.driver.mmap(mapping) }).map(drop)
    }

    /// Ordinary memory, which no GPU knows of.
    pub fn host_memory(&self, bytes: u64) -> Buffer {
        self.place_for(COHERENT, bytes)
    }

    /// Ordinary memory, at addresses that suit a buffer with these flags on every GPU.
    pub fn place_for(&self, flags: AllocFlags, bytes: u64) -> Buffer {
        let address = match self.gpus.iter().any(|gpu| gpu.is_legacy) {
            true => unused_low_address(bytes, flags.contains(COHERENT)),
            false => unused_address(bytes),
        };
        self.memory_at(address, bytes)
    }

    pub fn memory_at(&self, address: u64, bytes: u64) -> Buffer {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        self.mmap(address, bytes, flags | libc::MAP_FIXED_NOREPLACE, -1, 0).unwrap();
        Buffer { address, bytes, ..Buffer::default() }
    }

    /// Puts part of a device file in the place of `buffer`.
    pub fn mmap_device(&self, buffer: Buffer, fd: RawFd, offset: u64) -> Result<(), Errno> {
        self.mmap(buffer.address, buffer.bytes, libc::MAP_SHARED | libc::MAP_FIXED, fd, offset)
    }

    pub fn munmap(&self, buffer: Buffer) {
        // SAFETY: the range is this test's, which does not touch it again.
        unsafe { self.driver.munmap(buffer.address as _, buffer.bytes as usize) }.unwrap();
    }

    /// Only `ALLOC_MEMORY_OF_GPU`, with the address, size and offset of `place`.
    pub fn allocate_at(
        &self,
        gpu: usize,
        flags: AllocFlags,
        place: Buffer,
    ) -> Result<Buffer, Errno> {
        let Buffer { address: va_addr, bytes: size, mmap_offset, .. } = place;
        let gpu_id = self.gpus[gpu].id;
        let answer =
            self.call(kfd::AllocMemory { va_addr, size, handle: 0, mmap_offset, gpu_id, flags })?;
        Ok(Buffer { handle: answer.handle, mmap_offset: answer.mmap_offset, ..place })
    }

    /// A buffer that the CPU sees, and no GPU yet.
    pub fn allocate_on(&self, gpu: usize, flags: AllocFlags, bytes: u64) -> Result<Buffer, Errno> {
        let place = self.place_for(flags, bytes);
        let buffer =
            self.allocate_at(gpu, flags, Buffer { mmap_offset: place.address, ..place })?;
        if flags.intersects(VRAM | GTT) {
            self.mmap_device(buffer, self.gpus[gpu].render, buffer.mmap_offset)?;
        }
        Ok(buffer)
    }

    pub fn allocate(&self, flags: AllocFlags, bytes: u64) -> Result<Buffer, Errno> {
        self.allocate_on(0, flags, bytes)
    }

    /// A buffer that the CPU and the first GPU see.
    pub fn buffer(&self, flags: AllocFlags, bytes: u64) -> Buffer {
        let buffer = self.allocate(flags, bytes).unwrap();
        self.map(buffer, 0).unwrap();
        buffer
    }

    /// A page that the first GPU sees twice in a row, and the CPU once (Q16).
    pub fn doubled_page(&self) -> Buffer {
        let both = self.allocate_at(0, SYSTEM | AQL_QUEUE_MEM, self.host_memory(2 * PAGE)).unwrap();
        let page = Buffer { bytes: PAGE, ..both };
        self.mmap_device(page, self.gpus[0].render, page.mmap_offset).unwrap();
        self.map(page, 0).unwrap();
        page
    }

    pub fn map(&self, Buffer { handle, .. }: Buffer, gpu: usize) -> Result<(), Errno> {
        let device_ids_array_ptr = &raw const self.gpus[gpu].id as u64;
        self.call(kfd::MapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 })?;
        Ok(())
    }

    pub fn unmap(&self, Buffer { handle, .. }: Buffer, gpu: usize) -> Result<(), Errno> {
        let device_ids_array_ptr = &raw const self.gpus[gpu].id as u64;
        self.call(kfd::UnmapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 })?;
        Ok(())
    }

    pub fn free(&self, Buffer { handle, .. }: Buffer) -> Result<(), Errno> {
        self.call(kfd::FreeMemory { handle }).map(drop)
    }

    /// Sets one attribute of an SVM range, with a request whose size counts `counted` attributes.
    pub fn svm_counting(&self, range: Buffer, set: (u32, u32), counted: u32) -> Result<(), Errno> {
        #[repr(C)]
        struct Argument(kfd::Svm, SvmAttribute);
        let (start_addr, size) = (range.address, range.bytes);
        let mut argument = Argument(
            kfd::Svm { start_addr, size, op: svm_op::SET_ATTR, nattr: 1 },
            SvmAttribute { kind: set.0, value: set.1 },
        );
        self.request(self.kfd, kfd::Svm::REQUEST + ((8 * counted) << 16), &mut argument)
    }

    pub fn svm(&self, range: Buffer, kind: u32, value: u32) -> Result<(), Errno> {
        self.svm_counting(range, (kind, value), 1)
    }

    /// Lets the first GPU use ordinary memory.
    pub fn svm_share(&self, range: Buffer) -> Result<(), Errno> {
        self.svm(range, kfd::svm_attribute::ACCESS_IN_PLACE, self.gpus[0].id)
    }
}
