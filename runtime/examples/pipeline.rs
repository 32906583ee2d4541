//! Streams chunks through the GPU. While one is computed, the next goes in and the last comes out.
//!
//! Each stage has a queue. The buffers order the stages, so the program awaits only the results.

mod common;

use std::collections::VecDeque;

use hsa::{Device, DeviceBuffer, Fence, HostBuffer, Launch, Out};

const CHUNK: u32 = 1024;
const CHUNKS: u32 = 8;
const IN_FLIGHT: usize = 3;

struct Slot {
    first: u32,
    host: HostBuffer<u32>,
    device: DeviceBuffer<u32>,
}

impl Slot {
    /// The most steps in its chunk, and the number that takes them.
    async fn longest(&self, downloaded: Fence) -> hsa::Result<(u32, u32)> {
        downloaded.await?;
        Ok(self.host.read()?.iter().copied().zip(self.first..).max().unwrap_or_default())
    }
}

async fn longest_chain(device: &Device) -> hsa::Result<(u32, u32)> {
    let module = device.load(include_bytes!("kernels/pipeline.bundle"))?;
    let collatz = module.kernel::<(Out<u32>,)>("collatz")?;
    let (mut upload, mut compute, mut download) =
        (device.queue()?, device.queue()?, device.queue()?);

    let mut longest = (0, 0);
    let mut busy = VecDeque::<(Slot, Fence)>::new();
    for first in (0..CHUNKS).map(|chunk| 1 + chunk * CHUNK) {
        let is_full = busy.len() == IN_FLIGHT;
        let mut slot = match busy.pop_front_if(|_| is_full) {
            Some((slot, downloaded)) => {
                longest = longest.max(slot.longest(downloaded).await?);
                Slot { first, ..slot }
            }
            None => {
                let len = CHUNK as usize;
                Slot { first, host: device.alloc_host(len)?, device: device.alloc(len)? }
            }
        };
        slot.host.write()?.iter_mut().zip(first..).for_each(|(place, number)| *place = number);
        upload.copy(&mut slot.device, &slot.host)?;
        // SAFETY: each work-item changes one element.
        unsafe { compute.dispatch(&collatz, Launch::new(CHUNK, 256), (&mut slot.device,)) }?;
        let downloaded = download.copy(&mut slot.host, &slot.device)?;
        busy.push_back((slot, downloaded));
    }
    for (slot, downloaded) in busy {
        longest = longest.max(slot.longest(downloaded).await?);
    }
    Ok(longest)
}

fn main() -> hsa::Result<()> {
    // Any executor serves.
    let (steps, number) = pollster::block_on(longest_chain(&common::device()?))?;
    println!("of the numbers up to {}, {number} takes the most steps: {steps}", CHUNK * CHUNKS);
    assert_eq!((number, steps), (6171, 261));
    Ok(())
}

#[test]
fn finds_the_longest_chain() -> hsa::Result<()> {
    main()
}
