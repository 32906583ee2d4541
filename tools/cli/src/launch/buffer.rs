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

/// Makes guarded buffers.
#[derive(Clone, Copy)]
pub struct Uploader<'a> {
    pub device: &'a Device,
    /// The software GPU's checker then guards each, and needs its exact size.
    pub is_checked: bool,
}

impl Uploader<'_> {
    pub fn upload(self, mut contents: Vec<u8>) -> Result<GuardedBuffer> {
        let bytes = contents.len();
        let padded = if self.is_checked { bytes } else { bytes.max(1).next_multiple_of(PAGE) };
        contents.extend((bytes..padded).map(canary));
        Ok(GuardedBuffer { memory: self.device.upload(&contents)?, bytes, hash: None })
    }

    pub fn watched(self, contents: Vec<u8>) -> Result<GuardedBuffer> {
        let hash = Some(hash(&contents));
        Ok(GuardedBuffer { hash, ..self.upload(contents)? })
    }

    pub fn zeroed(self, bytes: usize) -> Result<GuardedBuffer> {
        let (device, available) = (self.device, self.device.available_memory()?);
        ensure!(
            bytes as u64 <= available,
            "{bytes} bytes do not fit: {device} has {available} free"
        );
        self.upload(vec![0; bytes])
    }
}

impl GuardedBuffer {
    pub fn has_changed_to(&self, contents: &[u8]) -> bool {
        self.hash.is_some_and(|first| first != hash(contents))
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
