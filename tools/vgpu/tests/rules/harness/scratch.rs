//! A queue's scratch, and the fields that describe it (S3 to S6).

use super::*;

#[derive(Clone, Copy, Default)]
pub struct Scratch {
    pub memory: Buffer,
    /// The two fields of `compute_tmpring_size`.
    pub waves: u32,
    pub wave_units: u32,
    pub descriptor: [u32; 4],
    pub backing_location: u64,
    pub lane_bytes: u32,
}

impl Scratch {
    /// Scratch for two waves on each shader engine, with `private_bytes` for each work-item.
    pub fn new(process: &Process, private_bytes: u32) -> Self {
        let engines = process.shader_engines() / process.xccs();
        let (unit, waves, swizzle, format) = match process.generation() {
            ..10 => (1024, 2 * engines, 1 << 31, 0x00ea_4fac),
            10 => (1024, 2 * engines, 1 << 31, 0x2181_4fac),
            _ => (256, 2, 1 << 30, 0x2081_4fac),
        };
        let wave_bytes =
            (private_bytes * process.property("wave_front_size")).next_multiple_of(unit);
        let bytes = 2 * engines * wave_bytes;
        let mut scratch = Self {
            memory: Buffer::default(),
            waves,
            wave_units: wave_bytes / unit,
            descriptor: [0, swizzle, bytes, format],
            backing_location: 0,
            lane_bytes: wave_bytes / 64,
        };
        scratch.set_memory(process.buffer(VRAM | WRITABLE, (process.xccs() * bytes).into()));
        if process.gpus[0].is_legacy {
            let (va_addr, gpu_id) = (CACHED_ADDRESSES.start >> 16, process.gpus[0].id);
            process.call(kfd::SetScratchBackingVa { va_addr, gpu_id, pad: 0 }).unwrap();
            scratch.backing_location -= CACHED_ADDRESSES.start;
        }
        scratch
    }

    pub fn set_memory(&mut self, memory: Buffer) {
        self.descriptor[0] = memory.address as u32;
        self.descriptor[1] = self.descriptor[1] & !0xffff | (memory.address >> 32) as u32;
        (self.memory, self.backing_location) = (memory, memory.address);
    }

    pub fn install(&self, queue: &Queue<'_>) {
        let fields = queue.fields();
        fields.compute_tmpring_size.store(self.wave_units << 12 | self.waves, SeqCst);
        for (field, word) in fields.scratch_resource_descriptor.iter().zip(self.descriptor) {
            field.store(word, SeqCst);
        }
        fields.scratch_backing_memory_location.store(self.backing_location, SeqCst);
        fields.scratch_wave64_lane_byte_size.store(self.lane_bytes, SeqCst);
    }
}
