//! SDMA queues and their packets.

use super::*;

pub mod packet {
    use super::Buffer;

    pub const HDP_FLUSH: [u32; 6] = [8, 0, 0x8000_0000, 0, 0, 0];
    pub const GCR_WRITE_BACK: [u32; 5] = [0x111, 0, 0x8040_0000, 0, 0];
    pub const GCR_WRITE_BACK_AND_INVALIDATE: [u32; 5] = [0x111, 0, 0xc3c0_0000, 0, 0];

    pub fn halves(place: Buffer) -> [u32; 2] {
        [place.address as u32, (place.address >> 32) as u32]
    }

    pub fn copy(to: Buffer, from: Buffer, bytes: u32) -> Vec<u32> {
        [&[1, bytes - 1, 0][..], &halves(from), &halves(to)].concat()
    }

    pub fn fill(to: Buffer, pattern: u32, bytes: u32) -> Vec<u32> {
        [&[11 | 2 << 30][..], &halves(to), &[pattern, bytes - 4]].concat()
    }

    pub fn fence(to: Buffer, value: u32, memory_type: u32) -> Vec<u32> {
        [&[5 | memory_type << 16][..], &halves(to), &[value]].concat()
    }

    /// Waits for the word at `place` to equal `value`.
    pub fn poll(place: Buffer, value: u32, retries: u32) -> Vec<u32> {
        [&[8 | 3 << 28 | 1 << 31][..], &halves(place), &[value, !0, retries << 16 | 4]].concat()
    }

    pub fn decrement(place: Buffer) -> Vec<u32> {
        [&[10 | 47 << 25][..], &halves(place), &[!0, !0, 0, 0, 0]].concat()
    }

    pub fn timestamp(to: Buffer) -> Vec<u32> {
        [&[13 | 2 << 8][..], &halves(to)].concat()
    }
}

pub struct Sdma<'a> {
    pub queue: Queue<'a>,
}

impl Plan {
    pub fn sdma(process: &Process) -> Self {
        let plan = Self::with_protocol(process, false);
        plan.ring.write(0, [0u8; PAGE as usize]);
        let args = kfd::CreateQueue {
            queue_type: kfd::queue_type::SDMA,
            eop_buffer_address: 0,
            eop_buffer_size: 0,
            ctx_save_restore_address: 0,
            ctx_save_restore_size: 0,
            ctl_stack_size: 0,
            ..plan.args
        };
        Self { args, ..plan }
    }
}

impl Sdma<'_> {
    pub fn write_pointer(&self) -> u64 {
        self.queue.fields().write_dispatch_id.load(SeqCst)
    }

    pub fn set_write_pointer(&self, bytes: u64) {
        self.queue.fields().write_dispatch_id.store(bytes, SeqCst);
    }

    /// Waits until the read pointer has caught up.
    pub fn drain(&self) {
        wait_until(|| self.queue.read_index() == self.write_pointer());
    }

    /// Writes packets and the write pointer, and returns that.
    pub fn enqueue(&self, words: &[u32]) -> u64 {
        let (ring, mut position) = (self.queue.ring, self.write_pointer());
        for &word in words {
            ring.write(position % ring.bytes, word);
            position += 4;
        }
        self.set_write_pointer(position);
        position
    }

    pub fn fence(&self, to: Buffer, value: u32) -> Vec<u32> {
        packet::fence(to, value, if self.queue.process.generation() >= 10 { 3 } else { 0 })
    }

    /// Submits packets and a fence that completes the signal, padded where the chip needs it (B6).
    pub fn submit(&self, words: &[u32]) -> Signal {
        let version = self.queue.process.property("gfx_target_version");
        self.submit_padded(
            words,
            if matches!(version, 90000..=90004 | 90009 | 90012) { 64 } else { 0 },
        )
    }

    pub fn submit_padded(&self, words: &[u32], least_words: usize) -> Signal {
        let signal = self.queue.process.signal();
        let mut words = [words, &self.fence(signal.0.from(8), 0)].concat();
        words.resize(words.len().max(least_words), 0);
        self.queue.ring_doorbell(self.enqueue(&words));
        signal
    }

    #[track_caller]
    pub fn run(&self, words: &[u32]) -> Outcome {
        self.queue.process.completion(self.submit(words))
    }

    /// The cache packets that go before and after a transfer on this chip (B9).
    pub fn cache_packets(&self) -> [&'static [u32]; 2] {
        match self.queue.process.generation() {
            9 => [&[], &[]],
            _ => [&packet::GCR_WRITE_BACK_AND_INVALIDATE, &packet::GCR_WRITE_BACK],
        }
    }

    /// Runs a copy or fill with all the packets that belong around it.
    #[track_caller]
    pub fn transfer(&self, words: &[u32]) -> Outcome {
        let [before, after] = self.cache_packets();
        self.run(&[&packet::HDP_FLUSH, before, words, after].concat())
    }
}

impl Process {
    /// An SDMA queue that has been seen to work.
    #[track_caller]
    pub fn sdma(&self) -> Sdma<'_> {
        let sdma = Sdma { queue: Plan::sdma(self).create(self).unwrap() };
        assert_eq!(sdma.run(&[]), Done);
        sdma
    }

    /// As [`Self::let_queues_run`], with the bystander on the second GPU.
    pub fn let_queues_run_beside_a_stopped_gpu(&self) {
        let mut plan = Plan::sdma(self);
        plan.args.gpu_id = self.gpus[1].id;
        self.map(plan.ring, 1).and(self.map(plan.descriptor, 1)).unwrap();
        let bystander = Sdma { queue: plan.create(self).unwrap() };
        for _ in 0..2 {
            bystander.queue.ring_doorbell(bystander.enqueue(&[0]));
            bystander.drain();
        }
    }
}
