//! Buffers that show a write past their end. A fault shows only those that leave the last page.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Result, bail, ensure};
use hsa::{Device, DeviceBuffer};

const PAGE: usize = 4096;

pub struct GuardedBuffer {
    pub memory: DeviceBuffer<u8>,
    bytes: usize,
    /// Of its first contents, if it is watched for changes.
    hash: Option<u64>,
}

fn hash(contents: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(contents)
}

/// It varies, so that no constant that a kernel writes can match all of it.
fn canary(offset: usize) -> u8 {
    0xa5 ^ (offset % 61) as u8
}

impl GuardedBuffer {
    pub fn upload(device: &Device, mut contents: Vec<u8>) -> Result<Self> {
        let bytes = contents.len();
        contents.extend((bytes..bytes.max(1).next_multiple_of(PAGE)).map(canary));
        Ok(Self { memory: device.upload(&contents)?, bytes, hash: None })
    }

    pub fn watched(device: &Device, contents: Vec<u8>) -> Result<Self> {
        let hash = Some(hash(&contents));
        Ok(Self { hash, ..Self::upload(device, contents)? })
    }

    pub fn has_changed_to(&self, contents: &[u8]) -> bool {
        self.hash.is_some_and(|first| first != hash(contents))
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
