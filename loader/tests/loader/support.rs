//! The sample files, ways to edit them, and a meter for memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use hsa_loader::{CodeObject, TargetId};

pub const SAMPLE_V4: &[u8] = include_bytes!("../objects/sample-v4.hsaco");
pub const SAMPLE_V5: &[u8] = include_bytes!("../objects/sample-v5.hsaco");
pub const GENERIC_V6: &[u8] = include_bytes!("../objects/generic-v6.hsaco");
pub const LINKING: &[u8] = include_bytes!("../objects/linking.hsaco");
pub const TWO_NOTES: &[u8] = include_bytes!("../objects/two-notes.hsaco");
pub const UNLINKED: &[u8] = include_bytes!("../objects/unlinked.o");
pub const PLAIN_BUNDLE: &[u8] = include_bytes!("../objects/plain.bundle");
pub const ZSTD_BUNDLE: &[u8] = include_bytes!("../objects/zstd.bundle");

pub const OBJECTS: [&[u8]; 5] = [SAMPLE_V4, SAMPLE_V5, GENERIC_V6, LINKING, TWO_NOTES];

pub const LOAD_ADDRESS: u64 = 0x7f12_3456_0000;

pub const ABI_VERSION: usize = 8;
pub const FLAGS: usize = 48;
/// Where the four relocations of `LINKING` are stored.
pub const LINKING_RELOCATIONS: usize = 0x2f8;

pub fn target(text: &str) -> TargetId {
    text.parse().unwrap()
}

/// The image at `LOAD_ADDRESS`, written over dirty memory, with every import at `external`.
pub fn image(object: &CodeObject<'_>, external: u64) -> Vec<u8> {
    let mut image = vec![0xcc; object.image_size() as usize];
    object.write_image(&mut image, LOAD_ADDRESS, |_| Some(external)).unwrap();
    image
}

pub fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

pub fn position(file: &[u8], text: &[u8]) -> usize {
    file.windows(text.len()).position(|window| window == text).unwrap()
}

pub fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

/// Where the `nth` program header of this type starts.
pub fn program_header(file: &[u8], kind: u32, nth: usize) -> usize {
    let headers = (0..usize::from(file[56])).map(|index| 64 + 56 * index);
    headers.filter(|&at| u64_at(file, at) as u32 == kind).nth(nth).unwrap()
}

/// What `work` allocates on this thread: the number of blocks, and their bytes.
pub fn allocations(work: impl FnOnce()) -> (usize, usize) {
    ALLOCATED.set((0, 0));
    work();
    ALLOCATED.get()
}

thread_local!(static ALLOCATED: Cell<(usize, usize)> = const { Cell::new((0, 0)) });

struct Meter;

#[global_allocator]
static METER: Meter = Meter;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Meter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (blocks, bytes) = ALLOCATED.get();
        ALLOCATED.set((blocks + 1, bytes + layout.size()));
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
