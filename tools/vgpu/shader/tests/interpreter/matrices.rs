//! Every matrix instruction against a plain product, with the layouts as AMD's manuals and calculator state them.

use fastrand::Rng;
use hsa_vgpu_shader::{Target, disassemble};

use crate::machine::Machine;
use crate::registers::{ACCUMULATORS, Registers, VGPR, bits, encode, machine, matrix_machines};

/// The first registers of the operands.
const A: usize = 16;
const B: usize = 24;
const C: usize = 32;
const D: usize = 64;
const INDICES: usize = 96;
const SCALES: [usize; 2] = [97, 98];

/// An instruction, and the fields that a case sets in it.
#[derive(Clone, Default)]
struct Product {
    opcode: u32,
    name: String,
    size: usize,
    depth: usize,
    blocks: usize,
    is_sparse: bool,
    /// Of A, B and the result.
    formats: [String; 3],
    /// For A, B and the result.
    in_accumulators: [bool; 3],
    /// Bits 8 to 10, 11 to 14 and 61 to 63: `cbsz`, `abid` and `blgp`, or `neg_hi`, `op_sel` and `neg_lo`.
    fields: [usize; 3],
    scale_bytes: Option<[usize; 2]>,
}

fn products(machine: &Machine) -> Vec<Product> {
    let parse = |opcode| {
        let text =
            machine.disassemble(&Product { opcode, ..Product::default() }.words(machine)).text;
        let name = text.split(' ').next()?.to_owned();
        let words: Vec<&str> = name.splitn(4, '_').collect();
        let ["v", unit @ ("mfma" | "smfmac" | "wmma" | "swmmac"), result, rest] = words[..] else {
            return None;
        };
        let [size, _, rest] = rest.splitn(3, 'x').collect::<Vec<_>>()[..] else { return None };
        let (depth, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        let (size, depth): (usize, usize) = (size.parse().ok()?, depth.parse().ok()?);
        let names: Vec<&str> =
            rest.split('_').filter(|word| word.starts_with(char::is_alphabetic)).collect();
        let formats = [names[0], names[names.len() - 1], result].map(|name| match name {
            "f8f6f4" => "fp8".to_owned(),
            "fp8" | "bf8" if machine.target == Target::Gfx942 => format!("{name}z"),
            _ => name.to_owned(),
        });
        // Blocks fill the lanes that one product would leave without a term.
        let least_in_lane = match names[0] {
            "f32" | "f64" => 1,
            "bf16" if !rest.contains('_') => 2,
            _ => 4,
        };
        let blocks = if unit == "mfma" { (64 * least_in_lane / (size * depth)).max(1) } else { 1 };
        let blocks = if names[0] == "xf32" { 1 } else { blocks };
        let (is_sparse, name) = (unit.starts_with('s'), name.clone());
        let in_accumulators = [false, false, machine.target == Target::Gfx908];
        Some(Product {
            opcode,
            name,
            size,
            depth,
            blocks,
            is_sparse,
            formats,
            in_accumulators,
            ..Product::default()
        })
    };
    (0..128).filter_map(parse).collect()
}

fn product(machine: &Machine, name: &str) -> Product {
    products(machine).into_iter().find(|product| product.name == name).unwrap()
}

impl Product {
    fn words(&self, machine: &Machine) -> Vec<u32> {
        let [a, b, result] = self.in_accumulators.map(u32::from);
        let [low, middle, high] = self.fields.map(|field| field as u32);
        let third = if self.is_sparse { INDICES } else { C };
        let sources = |[a, b, c]: [usize; 3]| (a | b << 9 | c << 18) as u32 | VGPR | VGPR << 9;
        let format =
            if machine.generation() == 9 { 0xd380_0000 | result << 15 } else { 0xcc00_0000 };
        let mut words = vec![
            format | self.opcode << 16 | middle << 11 | low << 8 | D as u32,
            high << 29 | b << 28 | a << 27 | VGPR << 18 | sources([A, B, third]),
        ];
        if let Some([a, b]) = self.scale_bytes.map(|bytes| bytes.map(|byte| byte as u32)) {
            words[0] |= 1 << 11;
            let selects = [(a & 1) << 11 | (b & 1) << 12, (a >> 1) << 27 | (b >> 1) << 28];
            words.splice(
                ..0,
                [0xd3ac_0000 | selects[0], selects[1] | sources([SCALES[0], SCALES[1], 0])],
            );
        }
        words
    }

    fn first(&self, operand: usize, register: usize) -> usize {
        register + ACCUMULATORS * usize::from(self.in_accumulators[operand])
    }

    /// The lane and slot of term `k` of row or column `i`, in A or B. In a sparse A, `k` counts stored terms.
    fn factor_place(
        &self,
        machine: &Machine,
        operand: usize,
        [block, i, k]: [usize; 3],
    ) -> (usize, usize) {
        let width = bits(&self.formats[operand]);
        let depth = if self.is_sparse && operand == 0 { self.depth / 2 } else { self.depth };
        match machine.generation() {
            9 => {
                let groups = 64 / (self.size * self.blocks);
                let run = (depth / groups).min(if width == 6 { 32 } else { 128 / width });
                (
                    i + self.size * (block + self.blocks * (k / run % groups)),
                    k % run + k / (run * groups) * run,
                )
            }
            11 => (i, k),
            _ => {
                // In a wave of 32, runs of terms go to the two groups of 16 lanes in turn.
                let run = if width == 16 { depth / 4 } else { depth / 2 };
                let (lane, slot) = (i + 16 * (k / run % 2), k % run + k / (2 * run) * run);
                // A wave of 64 has each lane's later slots 32 lanes up, if they fill a register.
                let kept =
                    if machine.wave_size == 64 { (depth / 4).max(32 / width) } else { depth };
                (lane + 32 * (slot / kept), slot % kept)
            }
        }
    }

    fn result_place(&self, machine: &Machine, [block, i, j]: [usize; 3]) -> (usize, usize) {
        let (size, groups, width) =
            (self.size, machine.wave_size as usize / 16, bits(&self.formats[2]));
        match machine.generation() {
            9 => {
                let height = if width == 64 { 1 } else { 4 };
                let blocks_across = 64usize.div_ceil(size * size / height);
                let rows_across = 64 / blocks_across / size;
                let rounds = size / (height * rows_across);
                (
                    j + size * (block % blocks_across + blocks_across * (i / height % rows_across)),
                    i % height
                        + height * (i / (height * rows_across) + rounds * (block / blocks_across)),
                )
            }
            11 => (j + 16 * (i % groups), i / groups * (32 / width) + self.fields[1] / 4),
            _ if groups == 2 => (j + 16 * (i / 8), i % 8),
            _ => (j + 16 * (i / 8) + 32 * (i / 4 % 2), i % 4),
        }
    }

    /// The sign that the fields give to a slot of A, B or C.
    fn sign(&self, machine: &Machine, operand: usize, slot: usize) -> f64 {
        let negates = match (machine.generation(), &*self.formats[2]) {
            (9, "f64") => self.fields[2],
            (9, _) | (_, "i32") => 0,
            _ if operand < 2 && slot % 2 == 1 => self.fields[0],
            _ => self.fields[2],
        };
        if negates >> operand & 1 != 0 { -1.0 } else { 1.0 }
    }

    /// Gives every slot of A or B a random value. Returns them by lane and slot.
    fn fill_factor(
        &self,
        machine: &Machine,
        operand: usize,
        registers: &mut Registers,
        random: &mut Rng,
    ) -> Vec<Vec<f64>> {
        let (format, first) = (&self.formats[operand], self.first(operand, [A, B][operand]));
        let is_unsigned = format.starts_with("iu") && self.fields[2] >> operand & 1 == 0;
        let mut draw = || {
            f64::from(if is_unsigned {
                random.i32(0..1 << bits(format))
            } else {
                random.i32(-3..=3)
            })
        };
        let mut values: Vec<Vec<f64>> =
            (0..64).map(|_| (0..256 / bits(format)).map(|_| draw()).collect()).collect();
        for lane in 0..machine.wave_size as usize {
            if machine.generation() == 11 {
                values[lane] = values[lane % 16].clone();
            }
            for (slot, &value) in values[lane].iter().enumerate() {
                registers.set(first, lane, slot, bits(format), encode(format, value));
            }
        }
        values
    }

    /// The column of a sparse A's stored term `k`, which is at this place.
    fn sparse_column(
        &self,
        machine: &Machine,
        registers: &Registers,
        k: usize,
        (lane, slot): (usize, usize),
    ) -> usize {
        let slots = 1 + self.factor_place(machine, 0, [0, 0, self.depth / 2 - 1]).1;
        let set = if machine.generation() == 9 && self.fields[0] != 0 { 0 } else { self.fields[1] };
        k / 2 * 4 + registers.get(INDICES, lane, (set * slots + slot) % 16, 2) as usize
    }

    fn check(&self, machine: &mut Machine, random: &mut Rng) {
        let mut before = Registers::random(random);
        // The mask must make no difference.
        before.exec = random.u64(..);
        let [a, b] = [0, 1].map(|operand| self.fill_factor(machine, operand, &mut before, random));
        for (register, lane) in
            SCALES.into_iter().flat_map(|register| (0..64).map(move |lane| (register, lane)))
        {
            (0..4).for_each(|byte| before.set(register, lane, byte, 8, random.u64(125..130)));
        }
        let is_dense_mfma = machine.generation() == 9 && !self.is_sparse;
        let permutes = is_dense_mfma && self.formats[2] != "f64" && !self.name.ends_with("f8f6f4");
        let [cbsz, abid, blgp] = if permutes { self.fields } else { [0; 3] };
        let (format, mut results) = (&self.formats[2], Vec::new());
        for index in 0..self.blocks * self.size * self.size {
            let (block, i, j) =
                (index / (self.size * self.size), index / self.size % self.size, index % self.size);
            let (lane, slot) = self.result_place(machine, [block, i, j]);
            let addend = f64::from(random.i32(1..=9) * [1, -1][random.usize(..2)]);
            before.set(
                self.first(2, if self.is_sparse { D } else { C }),
                lane,
                slot,
                bits(format),
                encode(format, addend),
            );
            let takes_abs = machine.generation() > 9 && self.fields[0] & 4 != 0;
            let mut sum = if takes_abs { addend.abs() } else { addend } * self.sign(machine, 2, 0);
            for term in 0..self.depth >> u8::from(self.is_sparse) {
                let (a_lane, a_slot) =
                    self.factor_place(machine, 0, [block - block % (1 << cbsz) + abid, i, term]);
                let k = if self.is_sparse {
                    self.sparse_column(machine, &before, term, (a_lane, a_slot))
                } else {
                    term
                };
                let (b_lane, b_slot) = self.factor_place(machine, 1, [block, j, k]);
                let b_lane = match blgp {
                    0 => b_lane,
                    1 | 2 => b_lane % 32 + 32 * (blgp - 1),
                    3 => (b_lane + 16) % 64,
                    _ => b_lane % 16 + 16 * (blgp - 4),
                };
                let scale = |operand: usize, at| match self.scale_bytes {
                    Some(bytes) => 2f64.powi(
                        before.get(SCALES[operand], at + k / 32 * self.size, bytes[operand], 8)
                            as i32
                            - 127,
                    ),
                    None => 1.0,
                };
                let signs = self.sign(machine, 0, a_slot) * self.sign(machine, 1, b_slot);
                sum += a[a_lane][a_slot] * b[b_lane][b_slot] * signs * scale(0, i) * scale(1, j);
            }
            results.push((lane, slot, sum));
        }
        let mut expected = before.clone();
        for (lane, slot, sum) in results {
            expected.set(self.first(2, D), lane, slot, bits(format), encode(format, sum));
        }
        machine.check_instruction(&self.words(machine), &before, &expected);
    }

    /// The same instruction, with random values in the fields that it has.
    fn varied(&self, machine: &Machine, random: &mut Rng) -> Self {
        const FORMATS: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];
        let mut varied = self.clone();
        let mut below = |end: usize| random.usize(..end);
        varied.fields = match machine.generation() {
            9 if self.is_sparse => [below(4) / 3, below(4), 0],
            9 if self.formats[2] == "f64" => {
                [0, 0, if machine.target == Target::Gfx90a { 0 } else { below(8) }]
            }
            9 if self.name.ends_with("f8f6f4") => {
                let [a, b] = [below(5), below(5)];
                (varied.formats[0], varied.formats[1]) = (FORMATS[a].into(), FORMATS[b].into());
                varied.scale_bytes = (below(4) > 0).then(|| [below(4), below(4)]);
                [a, 0, b]
            }
            9 => {
                let cbsz = below(self.blocks.ilog2() as usize + 1);
                [cbsz, below(1 << cbsz), below(8)]
            }
            generation => {
                let is_integer = self.formats[2] == "i32";
                let negatable = 3 * usize::from(bits(&self.formats[0]) == 16)
                    + 4 * usize::from(!is_integer && !self.is_sparse);
                let has_halves = generation == 11 && bits(&self.formats[2]) == 16;
                let select =
                    if self.is_sparse { below(4) } else { 4 * below(1 + usize::from(has_halves)) };
                [
                    below(8) & negatable,
                    select,
                    if is_integer {
                        below(if self.is_sparse { 4 } else { 8 })
                    } else {
                        below(8) & negatable
                    },
                ]
            }
        };
        if machine.generation() == 9 {
            varied.in_accumulators =
                [random.bool(), random.bool(), random.bool() || self.in_accumulators[2]];
        }
        varied
    }
}

#[test]
fn every_product_is_right_with_and_without_modifiers() {
    let mut random = Rng::with_seed(1);
    let counts = matrix_machines().into_iter().map(|mut machine| {
        let products = products(&machine);
        for product in &products {
            product.check(&mut machine, &mut random);
            for _ in 0..if product.name.ends_with("f8f6f4") { 16 } else { 2 } {
                product.varied(&machine, &mut random).check(&mut machine, &mut random);
            }
        }
        products.len()
    });
    assert_eq!(Vec::from_iter(counts), [20, 27, 46, 66, 6, 6, 6, 22, 22]);
}

/// The first word of the result, where every register of A, of B and of C has the given word.
fn uniform_result(machine: &mut Machine, words: &[u32], [a, b, c]: [u32; 3]) -> u32 {
    let mut registers = Registers::random(&mut Rng::with_seed(1));
    registers.fill(A, &[a; 8]);
    registers.fill(B, &[b; 8]);
    registers.fill(C, &[c; 32]);
    machine.try_instruction(words, &registers).unwrap().get(D, 0, 0, 32) as u32
}

#[test]
fn an_addend_can_be_a_constant() {
    const TWO: u32 = 244;
    let cases = [
        (Target::Gfx942, 64, "v_mfma_f32_16x16x16_f16", 18f32.to_bits()),
        (Target::Gfx1100, 32, "v_wmma_f32_16x16x16_f16", 18f32.to_bits()),
        (Target::Gfx1201, 32, "v_wmma_f16_16x16x16_f16", 0x4c80_4c80),
    ];
    for (target, wave_size, name, expected) in cases {
        let mut machine = machine(target, wave_size);
        let mut words = product(&machine, name).words(&machine);
        words[1] = words[1] & !(0x1ff << 18) | TWO << 18;
        assert_eq!(
            uniform_result(&mut machine, &words, [0x3c00_3c00, 0x3c00_3c00, 0]),
            expected,
            "{name}"
        );
    }
}

#[test]
fn an_integer_sum_wraps_unless_it_is_clamped() {
    let mut machine = machine(Target::Gfx1100, 32);
    let mut words = product(&machine, "v_wmma_i32_16x16x16_iu8").words(&machine);
    let operands = [0x0101_0101, 0x0101_0101, 0x7fff_fffe];
    assert_eq!(uniform_result(&mut machine, &words, operands), 0x8000_000e);
    words[0] |= 1 << 15;
    assert_eq!(uniform_result(&mut machine, &words, operands), 0x7fff_ffff);
}

#[test]
fn only_gfx90a_takes_denormal_halves_for_zero() {
    let sum = 16.0 * 2f32.powi(-24);
    for (target, name, expected) in [
        (Target::Gfx90a, "v_mfma_f32_16x16x16f16", 0.0),
        (Target::Gfx942, "v_mfma_f32_16x16x16_f16", sum),
    ] {
        let mut machine = machine(target, 64);
        let words = product(&machine, name).words(&machine);
        assert_eq!(
            uniform_result(&mut machine, &words, [0x0001_0001, 0x3c00_3c00, 0]),
            expected.to_bits()
        );
    }
}

#[test]
fn xf32_ignores_the_end_of_the_fraction() {
    let mut machine = machine(Target::Gfx942, 64);
    let words = product(&machine, "v_mfma_f32_16x16x8_xf32").words(&machine);
    assert_eq!(uniform_result(&mut machine, &words, [0x3f80_3fff, 1f32.to_bits(), 0]), 0x4100_2000);
}

#[test]
fn a_constant_scale_counts_by_its_exponent() {
    const FOUR: u32 = 246;
    const HALF: u32 = 240;
    let mut machine = machine(Target::Gfx950, 64);
    let scaled =
        Product { scale_bytes: Some([0; 2]), ..product(&machine, "v_mfma_f32_16x16x128_f8f6f4") };
    let mut words = scaled.words(&machine);
    words[1] = FOUR | HALF << 9;
    assert_eq!(
        uniform_result(&mut machine, &words, [0x3838_3838, 0x3838_3838, 0]),
        256f32.to_bits()
    );
}

#[test]
fn undescribed_fields_and_missing_registers_are_objections() {
    let registers = Registers::random(&mut Rng::with_seed(1));
    let mut cdna = machine(Target::Gfx942, 64);
    let two_blocks = product(&cdna, "v_mfma_f32_32x32x1_2b_f32");
    for fields in [[2, 0, 0], [1, 2, 0]] {
        let words = Product { fields, ..two_blocks.clone() }.words(&cdna);
        cdna.expect_objection(&words, &registers, "does not implement");
    }
    let mut words = Product { in_accumulators: [true; 3], ..two_blocks }.words(&cdna);
    words[0] += 18;
    cdna.expect_objection(&words, &registers, "uses a113");

    // v[116:119] exist, but a wave of 32 needs four more.
    let mut rdna = machine(Target::Gfx1201, 32);
    let mut words = product(&rdna, "v_wmma_f32_16x16x16_f16").words(&rdna);
    words[0] += 116 - D as u32;
    rdna.expect_objection(
        &words,
        &registers,
        "`v_wmma_f32_16x16x16_f16 v[116:123], v[16:19], v[24:27], v[32:39]`",
    );
}

#[test]
fn gfx1170_has_the_operands_of_gfx12() {
    let machine = machine(Target::Gfx1201, 32);
    for product in products(&machine) {
        let words = product.words(&machine);
        assert_eq!(disassemble(Target::Gfx1170, 32, &words), Some(machine.disassemble(&words)));
    }
}
