//! A process's hold on the driver, and the memory that it names in calls.
//!
//! Every address that a case gives the driver lies in one reserved arena, or is not mapped at all.
//! No Rust reference points there, which is what makes any call safe. The arena's place is fixed,
//! so that both drivers get the same numbers.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt::{Debug, Display};
use std::io::{self, Write};
use std::os::fd::RawFd;

use kfd_sys::kfd::{self, cache_policy};
use kfd_sys::{DeviceFile, Driver, Ioctl, Linux, Mapping};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::describe;

pub const PAGE: u64 = 4096;
pub const MIB: u64 = 1 << 20;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

const ARENA: u64 = 1 << 45;
const ARENA_BYTES: u64 = 1 << 40;
/// The arena's first part holds the arguments of calls, and the arrays that they point to.
const ARGUMENT_BYTES: u64 = 16 * MIB;
/// An address that nothing in the process has.
pub const UNMAPPED: u64 = ARENA + ARENA_BYTES + (1 << 30);
/// No GPU, queue, event, buffer or descriptor has this number.
pub const UNKNOWN: u32 = 0x7654_3210;

pub struct Process {
    pub kfd: RawFd,
    pub render: RawFd,
    pub gpu_id: u32,
    /// The first GPU's folder in the topology.
    pub node: String,
    next_argument: Cell<u64>,
    next_address: Cell<u64>,
}

/// Adds a line about something other than a call.
pub fn note(label: &str, fact: impl Display) {
    println!("{label}\t\t{fact}");
}

/// Prints the start of the line first, so that a call that never returns is seen.
pub fn record(label: &str, call: impl Display, run: impl FnOnce() -> String) {
    print!("{label}\t{call}\t");
    io::stdout().flush().expect("the parent reads");
    println!("{}", run());
}

pub fn read_topology(path: &str) -> String {
    Linux.read_topology(path.as_ref()).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn property(folder: &str, key: &str) -> Option<u64> {
    let text = read_topology(&format!("{folder}/properties"));
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

impl Process {
    /// Opens the devices, and does nothing else.
    pub fn opened() -> Self {
        let (node, gpu_id) = (0..)
            .map(|number| format!("nodes/{number}"))
            .map(|node| (read_topology(&format!("{node}/gpu_id")), node))
            .find_map(|(id, node)| Some((node, id.trim().parse().ok().filter(|&id| id != 0)?)))
            .expect("the search ends only at a GPU");
        let mut process = Self {
            kfd: Linux.open(DeviceFile::Kfd).expect("/dev/kfd opens"),
            render: -1,
            gpu_id,
            node,
            next_argument: Cell::new(ARENA),
            next_address: Cell::new(ARENA + ARGUMENT_BYTES),
        };
        process.render = process.open_render();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let (address, length) = (ARENA as usize, ARENA_BYTES as usize);
        let flags = flags | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: this replaces nothing.
        unsafe { Linux.mmap(Mapping { address, length, protection: 0, flags, fd: -1, offset: 0 }) }
            .expect("the arena's addresses are free");
        process.replace_pages(ARENA, ARGUMENT_BYTES, READ_WRITE);
        process
    }

    /// A process that can allocate and create queues.
    pub fn acquired() -> Self {
        let process = Self::opened();
        process.must(process.acquisition());
        process.must(process.policy());
        process
    }

    pub fn open_render(&self) -> RawFd {
        let minor = self.property("drm_render_minor") as u32;
        Linux.open(DeviceFile::Render(minor)).expect("the render node opens")
    }

    pub fn close(&self, fd: RawFd) {
        // SAFETY: no Rust object owns a descriptor that a case has.
        unsafe { Linux.close(fd) }
    }

    pub fn acquisition(&self) -> kfd::AcquireVm {
        kfd::AcquireVm { drm_fd: self.render as u32, gpu_id: self.gpu_id }
    }

    pub fn policy(&self) -> kfd::SetMemoryPolicy {
        let (gpu_id, default_policy) = (self.gpu_id, cache_policy::NONCOHERENT);
        kfd::SetMemoryPolicy { gpu_id, default_policy, ..Default::default() }
    }

    pub fn property(&self, key: &str) -> u64 {
        property(&self.node, key).unwrap_or_else(|| panic!("the topology lacks {key}"))
    }

    pub fn vram_property(&self, key: &str) -> u64 {
        property(&format!("{}/mem_banks/0", self.node), key).expect("the GPU has VRAM")
    }

    pub fn generation(&self) -> u64 {
        self.property("gfx_target_version") / 10000
    }

    /// Whether the driver is that of Linux 6.1, which checks less and lacks some calls.
    pub fn is_old(&self) -> bool {
        self.must(kfd::GetVersion::default()).minor_version < 12
    }

    fn file_for<T: Ioctl>(&self) -> RawFd {
        if (T::REQUEST >> 8) as u8 == kfd::IOCTL_TYPE { self.kfd } else { self.render }
    }

    fn ioctl(&self, fd: RawFd, request: u32, argument: u64) -> io::Result<()> {
        // SAFETY: the argument and all that it names are in the arena, or unmapped.
        unsafe { Linux.ioctl(fd, request, argument as *mut _) }
    }

    /// A call that only prepares others. It is left out of the transcript.
    #[track_caller]
    pub fn must<T: Ioctl + Debug>(&self, arguments: T) -> T {
        let place = self.put(&arguments);
        match self.ioctl(self.file_for::<T>(), T::REQUEST, place) {
            Ok(()) => self.read(place),
            Err(error) => panic!("{arguments:x?} gave {}", describe::errno(&error)),
        }
    }

    /// Records a call, and returns its answer if it succeeded.
    pub fn call<T: Ioctl + Debug>(&self, label: &str, arguments: T) -> Option<T> {
        self.call_on(self.file_for::<T>(), label, arguments)
    }

    pub fn call_on<T: Ioctl + Debug>(&self, fd: RawFd, label: &str, arguments: T) -> Option<T> {
        self.call_at(fd, label, T::REQUEST, self.put(&arguments))
    }

    /// For a request or an argument that is not quite that of `T`.
    pub fn call_at<T: Ioctl + Debug>(
        &self,
        fd: RawFd,
        label: &str,
        request: u32,
        place: u64,
    ) -> Option<T> {
        let read = || if place == UNMAPPED { T::new_zeroed() } else { self.read(place) };
        let before = read();
        let given = describe::changes(self.gpu_id, &T::new_zeroed(), &before);
        let mut answer = None;
        record(label, format!("{}{given}", T::NAME), || {
            let (result, after) = (self.ioctl(fd, request, place), read());
            let outcome =
                describe::outcome(&result) + &describe::changes(self.gpu_id, &before, &after);
            answer = result.ok().map(|()| after);
            outcome
        });
        answer
    }

    fn map(&self, mapping: Mapping) -> io::Result<()> {
        let end = (mapping.address + mapping.length) as u64;
        assert!(mapping.address as u64 >= ARENA && end <= ARENA + ARENA_BYTES);
        // SAFETY: the range is in the arena.
        unsafe { Linux.mmap(Mapping { flags: mapping.flags | libc::MAP_FIXED, ..mapping }) }
            .map(drop)
    }

    /// A shared, writable mapping of a file at new addresses.
    pub fn mapping(&self, fd: RawFd, offset: u64, bytes: u64) -> Mapping {
        let (address, length) = (self.reserve(bytes) as usize, bytes as usize);
        Mapping { address, length, protection: READ_WRITE, flags: libc::MAP_SHARED, fd, offset }
    }

    /// Records an `mmap`, and returns its address if it succeeded.
    pub fn mmap(&self, label: &str, mapping: Mapping) -> Option<u64> {
        let Mapping { length, protection, flags, .. } = mapping;
        let call = format!("mmap length={length:x} protection={protection} flags={flags}");
        let mut result = Ok(());
        record(label, call, || {
            result = self.map(mapping);
            describe::outcome(&result)
        });
        result.ok().map(|()| mapping.address as u64)
    }

    #[track_caller]
    pub fn must_mmap(&self, mapping: Mapping) -> u64 {
        self.map(mapping).expect("a mapping that prepares a case");
        mapping.address as u64
    }

    /// Addresses with nothing behind them, and a gap before the next.
    pub fn reserve(&self, bytes: u64) -> u64 {
        let address = self.next_address.get();
        self.next_address.set((address + bytes + PAGE).next_multiple_of(2 * MIB));
        address
    }

    /// Puts new anonymous pages in the place of whatever was there.
    pub fn replace_pages(&self, address: u64, bytes: u64, protection: c_int) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let (address, length) = (address as usize, bytes as usize);
        self.must_mmap(Mapping { address, length, protection, flags, fd: -1, offset: 0 });
    }

    pub fn host_memory(&self, bytes: u64) -> u64 {
        let address = self.reserve(bytes);
        self.replace_pages(address, bytes, READ_WRITE);
        address
    }

    pub fn munmap(&self, address: u64, bytes: u64) {
        assert!(address >= ARENA && address + bytes <= ARENA + ARENA_BYTES);
        // SAFETY: the range is in the arena.
        unsafe { Linux.munmap(address as *mut _, bytes as usize) }.expect("whole pages unmap");
    }

    /// Copies a value to where the driver may read and write it.
    pub fn put<T: IntoBytes + Immutable + ?Sized>(&self, value: &T) -> u64 {
        let address = self.next_argument.get();
        self.next_argument.set(address + (size_of_val(value) as u64).next_multiple_of(8));
        assert!(self.next_argument.get() <= ARENA + ARGUMENT_BYTES, "the case is too long");
        self.write_bytes(address, value.as_bytes());
        address
    }

    pub fn write_bytes(&self, address: u64, bytes: &[u8]) {
        assert!((ARENA..ARENA + ARENA_BYTES).contains(&address));
        // SAFETY: the address is in the arena. Where that has no pages, the case ends with a signal.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) }
    }

    /// One aligned store, as a doorbell needs.
    pub fn write<T: IntoBytes>(&self, address: u64, value: T) {
        assert!(
            (ARENA..ARENA + ARENA_BYTES).contains(&address) && (address as *mut T).is_aligned()
        );
        // SAFETY: as in `write_bytes`, and the address is aligned.
        unsafe { (address as *mut T).write_volatile(value) }
    }

    pub fn read<T: FromBytes>(&self, address: u64) -> T {
        assert!(
            (ARENA..ARENA + ARENA_BYTES).contains(&address) && (address as *mut T).is_aligned()
        );
        // SAFETY: as in `write`, and any bytes are a `T`.
        unsafe { (address as *const T).read_volatile() }
    }
}
