//! A stand-in for the rest of the GPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hsa_loader::CodeObject;
use hsa_vgpu_shader::{
    Access, Bus, CacheOperation, Clock, CodeCache, Dispatch, GlobalWaveSync, Launch, Scratch, Span,
    Status, Target, Workgroup,
};

const PAGE: u64 = 4096;
pub const CODE: u64 = 0x10_0000_0000;
/// The writable memory, in order: the kernel argument, the buffer that it points to, and scratch.
const KERNARG: u64 = 0x7f00_0000_0000;
pub const BUFFER: u64 = KERNARG + PAGE;
const SCRATCH: u64 = BUFFER + 16 * PAGE;
pub const END: u64 = SCRATCH + 32 * PAGE;
pub const SECOND_ARGUMENT: u64 = 0x2222_0000_1111;
pub const DOORBELL: u32 = 0x2a;

#[derive(Clone)]
pub struct Machine {
    pub target: Target,
    pub wave_size: u32,
    object: CodeObject<'static>,
    pub code: Vec<u8>,
    memory: Arc<[AtomicU64]>,
    wave_sync: Arc<GlobalWaveSync>,
    /// Each interrupt's `m0`, and whether a trap handler sent it.
    pub interrupts: Vec<(u32, bool)>,
}

macro_rules! objects {
    ($($target:ident $lanes:literal $file:literal),+ $(,)?) => {
        &[$((Target::$target, $lanes, include_bytes!(concat!("kernels/", $file, ".hsaco")))),+]
    };
}

const OBJECTS: &[(Target, u32, &[u8])] = objects![
    Gfx803 64 "gfx803",
    Gfx900 64 "gfx900",
    Gfx906 64 "gfx906",
    Gfx908 64 "gfx908",
    Gfx90a 64 "gfx90a",
    Gfx942 64 "gfx942",
    Gfx950 64 "gfx950",
    Gfx1010 32 "gfx1010",
    Gfx1030 32 "gfx1030",
    Gfx1100 32 "gfx1100",
    Gfx1100 64 "gfx1100-wave64",
    Gfx1151 32 "gfx1151",
    Gfx1201 32 "gfx1201",
    Gfx1201 64 "gfx1201-wave64",
];

/// The machines whose code has `kernel`, of which there must be `count`.
pub fn machines_with(kernel: &str, count: usize) -> Vec<Machine> {
    let found =
        Vec::from_iter(machines().filter(|machine| machine.object.kernel(kernel).is_some()));
    assert_eq!(found.len(), count, "machines with {kernel}");
    found
}

/// A fresh machine for each target and wave size.
pub fn machines() -> impl Iterator<Item = Machine> {
    OBJECTS.iter().map(|&(target, wave_size, file)| {
        println!("{} wave{wave_size}", target.name());
        let object = CodeObject::parse(file).unwrap();
        let mut code = vec![0; object.image_size() as usize];
        object.write_image(&mut code, CODE, |_| None).unwrap();
        let memory = (KERNARG..END)
            .step_by(8)
            .map(|at| {
                AtomicU64::new(match at - KERNARG {
                    0 => BUFFER,
                    8 => SECOND_ARGUMENT,
                    _ => 0,
                })
            })
            .collect();
        Machine {
            target,
            wave_size,
            object,
            code,
            memory,
            wave_sync: Arc::default(),
            interrupts: Vec::new(),
        }
    })
}

impl Machine {
    /// 9 for gfx90a, 12 for gfx1201.
    pub fn generation(&self) -> u32 {
        self.object.target().processor().version().0
    }

    /// One wave of `kernel`, with 4 KiB of LDS and 64 bytes of scratch for each lane.
    pub fn dispatch(&self, kernel: &str) -> Dispatch {
        let offset = self.object.kernel(kernel).unwrap().offset;
        // S5.
        let (swizzle, flags) = match self.generation() {
            8 | 9 => (1 << 31, 0x00ea_4fac),
            10 => (1 << 31, 0x2181_4fac),
            _ => (1 << 30, 0x2081_4fac),
        };
        // S6 and V3.
        let (backing_address, shared_aperture, private_aperture) = match self.generation() {
            8 => (0x3_0000, 1 << 61, 1 << 61 | 1 << 32),
            _ => (SCRATCH, 1 << 48, 2 << 48),
        };
        Dispatch {
            target: self.target,
            has_sram_ecc: self.target == Target::Gfx906,
            descriptor: self.code[offset as usize..][..64].try_into().unwrap(),
            descriptor_address: CODE + offset,
            packet_address: 0,
            queue_address: 0,
            kernarg_address: KERNARG,
            dispatch_id: 0,
            grid: [self.wave_size, 1, 1],
            group: [self.wave_size, 1, 1],
            lds_bytes: 4096,
            private_bytes: 64,
            scratch: Scratch {
                descriptor: [
                    SCRATCH as u32,
                    (SCRATCH >> 32) as u32 | swizzle,
                    (END - SCRATCH) as u32,
                    flags,
                ],
                backing_address,
                wave_bytes: 64 * self.wave_size,
            },
            shared_aperture,
            private_aperture,
            trap_handler: None,
        }
    }

    pub fn address_of(&self, symbol: &str) -> u64 {
        CODE + self.object.symbol(symbol).unwrap().offset.unwrap()
    }

    /// The buffer's `index`th 64-bit word.
    pub fn word(&self, index: usize) -> &AtomicU64 {
        &self.memory[PAGE as usize / 8 + index]
    }

    pub fn read(&self, index: usize) -> u64 {
        self.word(index).load(Relaxed)
    }

    pub fn write(&self, index: usize, value: u64) {
        self.word(index).store(value, Relaxed);
    }

    pub fn resume(&mut self, group: &mut Workgroup) -> Status {
        group.run(self, &mut CodeCache::default(), 1_000_000)
    }

    pub fn run(&mut self, dispatch: Dispatch) -> Status {
        self.resume(&mut start(dispatch, [0; 3]))
    }

    pub fn run_kernel(&mut self, kernel: &str) -> Status {
        self.run(self.dispatch(kernel))
    }

    /// The interrupts' values since the last call.
    pub fn sent(&mut self) -> Vec<u32> {
        self.interrupts.drain(..).map(|(value, _)| value).collect()
    }
}

/// Group `id` of `dispatch`. Its scratch is not the first, so that the slot's offset matters.
pub fn start(dispatch: Dispatch, id: [u32; 3]) -> Workgroup {
    let mut group = Workgroup::default();
    group.start(&Launch::new(dispatch).unwrap(), id, 3);
    group
}

// SAFETY: each span is a page of `memory`, which is atomic and lives as long as the machine.
unsafe impl Bus for Machine {
    fn translate(&mut self, address: u64, _: Access) -> Option<Span> {
        let start = address / PAGE * PAGE;
        let host = self
            .memory
            .as_ptr()
            .cast::<u8>()
            .cast_mut()
            .wrapping_add(start.checked_sub(KERNARG)? as usize);
        (start < END).then_some(Span { start, len: PAGE, host })
    }

    fn fetch(&mut self, address: u64) -> Option<u32> {
        Some(u32::from_le_bytes(
            *self.code.get(address.checked_sub(CODE)? as usize..)?.first_chunk()?,
        ))
    }

    fn interrupt(&mut self, m0: u32, privileged: bool) {
        self.interrupts.push((m0, privileged));
    }

    fn doorbell_id(&mut self) -> u32 {
        DOORBELL
    }

    fn global_wave_sync(&mut self) -> Option<&GlobalWaveSync> {
        Some(&self.wave_sync)
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        if clock == Clock::RealTime { 0x1234 << 32 } else { 0 }
    }

    fn cache(&mut self, _: CacheOperation) {}
}
