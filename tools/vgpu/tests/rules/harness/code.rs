//! The kernels and the trap handler of `tests/kernels`.

use hsa_loader::CodeObject;
use kfd_sys::aql::{self, fence_scope, packet_type};

use super::*;

/// What the trap handler does.
#[derive(Clone, Copy)]
pub struct TrapOrders {
    /// Bytes to add to the program counter.
    pub step: u32,
    /// The interrupt's data, with the doorbell's id XORed in. With 0 there is no interrupt.
    pub report: u32,
    pub halts: bool,
    pub restores_status: bool,
}

impl TrapOrders {
    pub const RESUME: Self = Self { step: 4, report: 0, halts: false, restores_status: true };

    /// Reports an exception and halts (X5).
    pub fn report(code: u32) -> Self {
        Self { step: 0, report: 1 << (code - 1) << 10, halts: true, restores_status: true }
    }

    pub fn give(self, memory: Buffer) {
        let status_bits = u32::from(self.halts) << 13;
        memory.write(4, [self.report, status_bits, self.restores_status.into()]);
        memory.write(0, self.step);
    }
}

pub struct Code<'a> {
    process: &'a Process,
    object: CodeObject<'static>,
    pub image: Buffer,
}

impl<'a> Code<'a> {
    /// Allocates memory for the code of one generation, and leaves it unwritten.
    pub fn place(process: &'a Process, generation: u32, flags: AllocFlags) -> Self {
        let file: &[u8] = match generation {
            8 => include_bytes!("../../kernels/gfx803.hsaco"),
            9 if process.property("gfx_target_version") >= 90400 && process.generation() == 9 => {
                include_bytes!("../../kernels/gfx942.hsaco")
            }
            9 => include_bytes!("../../kernels/gfx906.hsaco"),
            10 => include_bytes!("../../kernels/gfx1030.hsaco"),
            11 => include_bytes!("../../kernels/gfx1100.hsaco"),
            _ => include_bytes!("../../kernels/gfx1201.hsaco"),
        };
        Self::of(process, file, flags)
    }

    /// The same for any code object.
    pub fn of(process: &'a Process, file: &'static [u8], flags: AllocFlags) -> Self {
        let object = CodeObject::parse(file).unwrap();
        let image = process.buffer(flags, object.image_size().next_multiple_of(PAGE));
        Self { process, object, image }
    }

    /// Writes the image to `target`, relocated for `address`.
    pub fn write(&self, target: Buffer, address: u64) {
        let mut bytes = vec![0; self.object.image_size() as usize];
        self.object.write_image(&mut bytes, address, |_| None).unwrap();
        bytes.resize(bytes.len().next_multiple_of(PAGE as usize), 0);
        for (page, &content) in (0..).zip(bytes.as_chunks::<{ PAGE as usize }>().0) {
            target.write(page * PAGE, content);
        }
    }

    pub fn load(process: &'a Process, generation: u32, flags: AllocFlags) -> Self {
        let code = Self::place(process, generation, flags);
        code.write(code.image, code.image.address);
        code
    }

    pub fn symbol(&self, name: &str) -> Buffer {
        self.image.from(self.object.symbol(name).unwrap().offset.unwrap())
    }

    /// A dispatch of one work-item, with the barrier bit and system-scope fences.
    pub fn dispatch(&self, name: &str, arguments: &[u64]) -> aql::Dispatch {
        let (kernel, kernargs) =
            (self.object.kernel(name).unwrap(), self.process.buffer(SYSTEM, PAGE));
        (0..).zip(arguments).for_each(|(place, &value)| kernargs.write(8 * place, value));
        aql::Dispatch {
            header: header(packet_type::KERNEL_DISPATCH, fence_scope::SYSTEM, fence_scope::SYSTEM),
            setup: 1,
            workgroup_size: [1; 3],
            grid_size: [1; 3],
            private_segment_size: kernel.descriptor.private_segment_size,
            kernel_object: self.image.address + kernel.offset,
            kernarg_address: kernargs.address,
            ..Default::default()
        }
    }

    /// Installs the trap handler, and returns its memory.
    pub fn install_trap_handler(&self, orders: TrapOrders) -> Buffer {
        let (process, memory) = (self.process, self.process.buffer(SYSTEM, PAGE));
        orders.give(memory);
        let (tba_addr, tma_addr) = (self.symbol("trap_handler").address, memory.address);
        let gpu_id = process.gpus[0].id;
        process.call(kfd::SetTrapHandler { tba_addr, tma_addr, gpu_id, pad: 0 }).unwrap();
        memory
    }
}

impl Process {
    pub fn code(&self) -> Code<'_> {
        Code::load(self, self.generation(), COARSE)
    }

    /// What comes of a kernel that stores `value` at `address`, on a queue of its own.
    #[track_caller]
    pub fn gpu_store(&self, address: u64, value: u64) -> Outcome {
        self.queue().run(self.code().dispatch("store", &[address, value]))
    }

    /// Asserts that a kernel's store to the GPU address `address` arrives in `buffer`.
    #[track_caller]
    pub fn assert_reaches(&self, address: u64, buffer: Buffer) {
        let value = !buffer.read::<u64>(0);
        assert_eq!(self.gpu_store(address, value), Done);
        assert_eq!(buffer.read::<u64>(0), value);
    }

    #[track_caller]
    pub fn assert_writable(&self, buffer: Buffer) {
        self.assert_reaches(buffer.address, buffer);
    }
}
