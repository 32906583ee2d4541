//! Buffers that show a write past their end. A fault shows only those that leave the last page.

use anyhow::{Result, bail, ensure};
use hsa::{Device, DeviceBuffer};
use hsa_core::driver::Connection;

const PAGE: usize = 4096;

/// How many addresses on each side of a buffer fault: all that a 32-bit index into doubles reaches,
/// or fewer if a quarter of the GPU's addresses would not do. Before gfx9 it may have only 64 GiB.
pub fn guard_bytes(connection: &Connection, buffers: usize) -> usize {
    /// Queues, code and the like, which get guards too.
    const RUNTIME_BUFFERS: u64 = 32;
    const WIDEST: u64 = 32 << 30;
    let limits = connection.gpus.iter().map(|gpu| gpu.apertures.gpuvm_limit);
    let addresses = limits.fold(1 << 47, u64::min);
    let share = addresses / 4 / (2 * (buffers as u64 + RUNTIME_BUFFERS));
    1 << share.clamp(PAGE as u64, WIDEST).ilog2()
}

pub struct GuardedBuffer {
    pub memory: DeviceBuffer<u8>,
    bytes: usize,
}

/// It varies, so that no constant that a kernel writes can match all of it.
fn canary(offset: usize) -> u8 {
    0xa5 ^ (offset % 61) as u8
}

impl GuardedBuffer {
    pub fn upload(device: &Device, mut contents: Vec<u8>) -> Result<Self> {
        let bytes = contents.len();
        contents.extend((bytes..bytes.max(1).next_multiple_of(PAGE)).map(canary));
        Ok(Self { memory: device.upload(&contents)?, bytes })
    }

    pub fn zeroed(device: &Device, bytes: usize) -> Result<Self> {
        let available = device.available_memory()?;
        ensure!(
            bytes as u64 <= available,
            "{bytes} bytes do not fit: {device} has {available} free"
        );
        Self::upload(device, vec![0; bytes])
    }

    pub fn contents(&self) -> Result<Vec<u8>> {
        let mut contents = self.memory.to_vec()?;
        if let Some(offset) = (self.bytes..contents.len()).find(|&at| contents[at] != canary(at)) {
            bail!(
                "the kernel wrote out of bounds, at byte {offset} of a buffer of {} bytes",
                self.bytes
            );
        }
        contents.truncate(self.bytes);
        Ok(contents)
    }
}
