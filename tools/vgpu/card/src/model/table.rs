//! The models. Each gives what sets it apart from the relative that ends its row.

use super::Firmware::{Compute, Graphics, Mes, PowerController, RunListController, Sdma};
use super::{Block, Hub, MesLayout, Model, PageTableFormat, SdmaEngine, SdmaLayout};

pub const MODELS: &[Model] = &[GFX906, GFX90A, GFX942, GFX1030, GFX1100, GFX1201];

/// The common block, memory, interrupts, graphics and copies. The driver refuses a discovery table
/// without video engines, so they are listed and left out here.
const COMPUTE_BLOCKS: u32 = 0x1f;

/// The same, with power management and MES. Newer kernels cannot start RDNA without the former.
const RDNA_BLOCKS: u32 = 0x13f;

/// The power manager's firmware runs, and each message succeeds. It has no features to turn on.
const POWER_MANAGER_RUNS: (u32, u32) = (0xec_4009, 1);
const GRAPHICS_HAS_POWER: (u32, u32) = (0xe0bc, 0x1f);
const MESSAGE_SUCCEEDS: (u32, u32) = (0x1629a, 1);

/// What an instruction cache says once it is invalidated and primed, and a data cache once invalidated.
const CODE_CACHE_READY: u32 = 0x22;
const DATA_CACHE_READY: u32 = 2;

/// A strap that gives the silicon's revision. Linux 6.12 takes the first gfx942 for gfx941.
const SECOND_REVISION: u32 = 1 << 24;

const fn engine(registers: u32, client: u32) -> SdmaEngine {
    SdmaEngine { registers, client, die: 0 }
}

const fn block(hardware_id: u16, version: [u8; 3], bases: &'static [u32]) -> Block {
    Block { hardware_id, version, bases, instances: 1 }
}

macro_rules! blocks {
    ($($name:ident: $id:literal at $bases:expr;)*) => {$(
        const fn $name(version: [u8; 3]) -> Block {
            block($id, version, &$bases)
        }
    )*};
}

// The ids are those of `soc15_hw_ip.h`, and the bases those that real chips have.
blocks! {
    mp1: 1 at [0x16000, 0x16200, 0xe0_0000, 0xe4_0000];
    thm: 3 at [0x16600, 0x240_0c00];
    smuio: 4 at [0x16800, 0x16a00, 0x44_0000];
    gc: 11 at [0x1260, 0xa000, 0x1c000, 0x240_2c00];
    vcn: 12 at [0x7800, 0x7e00, 0x240_3000];
    mmhub: 34 at [0x1a000, 0x240_8800];
    athub: 35 at [0xc00, 0x240_8c00];
    osssys: 40 at [0x10a0, 0x240_a000];
    hdp: 41 at [0xf20, 0x240_a400];
    df: 46 at [0x7000, 0x240_b800];
    nbio: 108 at [0, 0x14, 0xd20, 0x10400, 0x241_b000, 0x404_0000];
    mp0: 255 at [0x16000, 0xdc_0000, 0xe0_0000, 0xe4_0000];
}

#[rustfmt::skip]
const GFX906: Model = Model {
    name: "gfx906",
    // A display comes before the graphics block here.
    block_mask: 0x37,
    blocks: &[],
    sdma_version: [4, 2, 0],
    firmware: &[
        ("vega20_pfp", Graphics), ("vega20_me", Graphics), ("vega20_ce", Graphics),
        ("vega20_mec", Compute), ("vega20_mec2", Compute), ("vega20_rlc", RunListController),
        ("vega20_sdma", Sdma), ("vega20_sdma1", Sdma),
    ],
    graphics_hub: Hub { first_semaphore: 0x2891, frame_buffer: 0x2980 },
    memory_hub: Hub { first_semaphore: 0x1a6d1, frame_buffer: 0x1a82c },
    page_tables: PageTableFormat {
        memory_type_bit: 57, page_bit: 54, coherent_types: 0b1100, host_is_coherent: false,
    },
    hive_registers: Some(0x2977),
    queue_registers: 0x3245,
    safe_mode: 0xec05,
    clock: [0xec24, 0xec25],
    interrupt_ring_base: 1,
    answers: &[(0xd31, SECOND_REVISION)],
    sdma_engines: &[engine(0x1260, 8), engine(0x1860, 9)],
    sdma: SdmaLayout {
        status: 0x25, rings: &[0x80, 0xe0], read_pointer_registers: [9, 8], doorbell_register: 0x2b,
        read_pointer_words: [9, 8], write_pointer_words: [29, 28], register_scale: 1,
    },
    mes: None,
};

#[rustfmt::skip]
const GFX90A: Model = Model {
    name: "gfx90a",
    block_mask: COMPUTE_BLOCKS,
    sdma_version: [4, 4, 0],
    firmware: &[
        ("aldebaran_mec", Compute), ("aldebaran_mec2", Compute),
        ("aldebaran_rlc", RunListController), ("aldebaran_sdma", Sdma),
    ],
    memory_hub: Hub { first_semaphore: 0x1abd1, frame_buffer: 0x1acc0 },
    hive_registers: Some(0x2978),
    // The fabric poisons bad data, as the driver takes the memory controllers to do.
    answers: &[(0xd35, SECOND_REVISION), (0x767e, u32::MAX), (0x767f, u32::MAX)],
    sdma_engines: &[
        engine(0x1260, 8), engine(0x1860, 9), engine(0x1e000, 1), engine(0x1e400, 4), engine(0x1e800, 5),
    ],
    ..GFX906
};

/// Four on each of four dies. Real ones lie beyond the register BAR.
const GFX942_SDMA: [SdmaEngine; 16] = {
    let mut engines = [const { engine(0, 0) }; 16];
    let mut index = 0;
    while index < 16 {
        let (registers, die) = (0x1c000 + 0x400 * index as u32, index as u32 / 4);
        engines[index] = SdmaEngine { registers, client: [8, 9, 1, 4][index % 4], die };
        index += 1;
    }
    engines
};

#[rustfmt::skip]
const GFX942: Model = Model {
    name: "gfx942",
    blocks: &[
        Block { instances: 8, bases: &[0x2000, 0xa000, 0x240_2c00], ..gc([9, 4, 3]) },
        Block { instances: 4, ..mmhub([1, 8, 0]) }, Block { instances: 4, ..vcn([4, 0, 3]) },
        Block { instances: 4, ..nbio([7, 9, 0]) },
        athub([1, 8, 0]), osssys([4, 4, 2]), hdp([4, 4, 2]), df([4, 6, 2]),
        mp0([13, 0, 6]), mp1([13, 0, 6]), thm([13, 0, 6]), smuio([13, 0, 3]),
    ],
    sdma_version: [4, 4, 2],
    firmware: &[("gc_9_4_3_mec", Compute), ("gc_9_4_3_rlc", RunListController), ("sdma_4_4_2", Sdma)],
    graphics_hub: Hub { first_semaphore: 0x2871, frame_buffer: 0x295c },
    memory_hub: Hub { first_semaphore: 0x1abb1, frame_buffer: 0x1ac9c },
    // The driver gives fine-grained and coarse-grained VRAM the same type, which probes keep coherent.
    page_tables: PageTableFormat { coherent_types: 0b1110, host_is_coherent: true, ..GFX906.page_tables },
    hive_registers: Some(0x2957),
    // Its memory can be one partition, and is.
    answers: &[(0xd36, SECOND_REVISION), (0xe82, 1), (0xe84, 0x10)],
    sdma_engines: &GFX942_SDMA,
    sdma: SdmaLayout { rings: &[0x80, 0xd8], ..GFX906.sdma },
    ..GFX90A
};

#[rustfmt::skip]
const GFX1030: Model = Model {
    name: "gfx1030",
    block_mask: RDNA_BLOCKS,
    blocks: &[
        gc([10, 3, 0]), mmhub([2, 1, 0]), athub([2, 1, 0]), osssys([5, 0, 0]), hdp([5, 0, 0]),
        df([3, 7, 0]), nbio([3, 3, 0]), mp0([11, 0, 7]), mp1([11, 0, 7]), thm([11, 0, 5]),
        smuio([11, 0, 6]), vcn([3, 0, 0]),
    ],
    sdma_version: [5, 2, 0],
    firmware: &[
        ("sienna_cichlid_pfp", Graphics), ("sienna_cichlid_me", Graphics), ("sienna_cichlid_ce", Graphics),
        ("sienna_cichlid_mec", Compute), ("sienna_cichlid_mec2", Compute),
        ("sienna_cichlid_rlc", RunListController), ("sienna_cichlid_sdma", Sdma),
        ("sienna_cichlid_smc", PowerController),
    ],
    graphics_hub: Hub { first_semaphore: 0x286d, frame_buffer: 0x295c },
    memory_hub: Hub { first_semaphore: 0x1a6d1, frame_buffer: 0x1a86c },
    page_tables: PageTableFormat { memory_type_bit: 48, ..GFX906.page_tables },
    hive_registers: None,
    queue_registers: 0x3209,
    safe_mode: 0xeca0,
    clock: [0x16b03, 0x16b02],
    answers: &[
        (0xf843, CODE_CACHE_READY), (0xf847, CODE_CACHE_READY), (0xf84b, CODE_CACHE_READY),
        (0xf84f, CODE_CACHE_READY), (0xd31, SECOND_REVISION), POWER_MANAGER_RUNS, MESSAGE_SUCCEEDS,
    ],
    sdma_engines: &[engine(0x1260, 8), engine(0x1860, 9), engine(0x1c000, 1), engine(0x1c400, 5)],
    sdma: SdmaLayout { rings: &[0x80], ..GFX906.sdma },
    ..GFX90A
};

#[rustfmt::skip]
const GFX1100: Model = Model {
    name: "gfx1100",
    blocks: &[
        gc([11, 0, 0]), mmhub([3, 0, 0]), athub([3, 0, 0]), osssys([6, 0, 0]), hdp([6, 0, 0]),
        df([4, 3, 0]), nbio([4, 3, 0]), mp0([13, 0, 0]), mp1([13, 0, 0]), thm([13, 0, 3]),
        smuio([13, 0, 6]), vcn([4, 0, 0]),
    ],
    sdma_version: [6, 0, 0],
    firmware: &[
        ("gc_11_0_0_pfp", Graphics), ("gc_11_0_0_me", Graphics), ("gc_11_0_0_mec", Compute),
        ("gc_11_0_0_rlc", RunListController), ("gc_11_0_0_imu", PowerController),
        ("gc_11_0_0_mes_2", Mes), ("gc_11_0_0_mes1", Mes), ("sdma_6_0_0", Sdma),
        ("smu_13_0_0", PowerController),
    ],
    graphics_hub: Hub { first_semaphore: 0x28f9, frame_buffer: 0x28d8 },
    memory_hub: Hub { first_semaphore: 0x1a751, frame_buffer: 0x1a8ec },
    safe_mode: 0xa980,
    clock: [0x16a2e, 0x16a2d],
    answers: &[
        (0xf843, CODE_CACHE_READY), (0xf847, CODE_CACHE_READY), (0xc97a, CODE_CACHE_READY),
        (0xca09, DATA_CACHE_READY), (0xc90c, DATA_CACHE_READY),
        POWER_MANAGER_RUNS, MESSAGE_SUCCEEDS, GRAPHICS_HAS_POWER,
    ],
    sdma_engines: &[engine(0x1260, 0xa), engine(0x1860, 0xa)],
    sdma: SdmaLayout { read_pointer_words: [8, 7], write_pointer_words: [27, 26], ..GFX1030.sdma },
    mes: Some(MesLayout {
        version: 0x80, is_unified: false, descriptor: 19, pipe: 48, read_target: 7,
        completions: &[(0, 50), (2, 37), (3, 5), (6, 7), (7, 4), (8, 24), (11, 2), (14, 2), (19, 1)],
    }),
    ..GFX1030
};

#[rustfmt::skip]
const GFX1201: Model = Model {
    name: "gfx1201",
    blocks: &[
        gc([12, 0, 1]), mmhub([4, 1, 0]), athub([4, 1, 0]), osssys([7, 0, 0]), hdp([7, 0, 0]),
        df([4, 15, 0]), nbio([6, 3, 1]), mp0([14, 0, 3]), mp1([14, 0, 3]), thm([14, 0, 2]),
        smuio([14, 0, 2]), vcn([5, 0, 0]),
    ],
    sdma_version: [7, 0, 1],
    firmware: &[
        ("gc_12_0_1_pfp", Graphics), ("gc_12_0_1_me", Graphics), ("gc_12_0_1_mec", Compute),
        ("gc_12_0_1_rlc", RunListController), ("gc_12_0_1_imu", PowerController),
        ("gc_12_0_1_uni_mes", Mes), ("sdma_7_0_1", Sdma), ("smu_14_0_3", PowerController),
    ],
    graphics_hub: Hub { first_semaphore: 0x2895, frame_buffer: 0x2874 },
    memory_hub: Hub { first_semaphore: 0x1a575, frame_buffer: 0x1a554 },
    page_tables: PageTableFormat {
        memory_type_bit: 54, page_bit: 63, host_is_coherent: true, ..GFX906.page_tables
    },
    interrupt_ring_base: 3,
    answers: &[
        (0xf843, CODE_CACHE_READY), (0xf847, CODE_CACHE_READY), (0xc97a, CODE_CACHE_READY),
        (0xf892, CODE_CACHE_READY), (0xf8b2, CODE_CACHE_READY),
        (0xca09, DATA_CACHE_READY), (0xc90c, DATA_CACHE_READY),
        POWER_MANAGER_RUNS, MESSAGE_SUCCEEDS, GRAPHICS_HAS_POWER,
    ],
    sdma: SdmaLayout {
        status: 0x24, read_pointer_registers: [7, 8], doorbell_register: 0x11,
        read_pointer_words: [7, 8], write_pointer_words: [24, 25], register_scale: 4, ..GFX1100.sdma
    },
    mes: Some(MesLayout {
        version: 0x85, is_unified: true, descriptor: 20, pipe: 50, read_target: 8,
        completions: &[(0, 50), (2, 38), (3, 6), (6, 8), (7, 4), (8, 28), (11, 2), (14, 2), (19, 2), (20, 2)],
    }),
    ..GFX1100
};
