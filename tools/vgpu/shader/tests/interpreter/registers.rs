//! Runs one instruction on given registers, with the kernel of `registers.S`.

use fastrand::Rng;
use hsa_vgpu_shader::{Disassembly, Status, Target, disassemble};

use crate::machine::{CODE, Machine, machines_with};

/// The kernel loads and stores this many registers of each kind, from this one on.
const FIRST: usize = 16;
const COUNT: usize = 96;
/// Added to an accumulation register's number.
pub const ACCUMULATORS: usize = COUNT;
/// The code of `v0` as a source.
pub const VGPR: u32 = 256;

pub const SATURATES: u64 = 1 << 23;
pub const INDEXES_REGISTERS: u64 = 1 << 27;

#[derive(Clone)]
pub struct Registers {
    lanes: Vec<[u32; 2 * COUNT]>,
    pub exec: u64,
    pub mode: u64,
}

/// Every chip that has matrix instructions, in each size of wave.
pub fn matrix_machines() -> Vec<Machine> {
    machines_with("registers", 9)
}

pub fn machine(target: Target, wave_size: u32) -> Machine {
    let is_wanted = |machine: &Machine| (machine.target, machine.wave_size) == (target, wave_size);
    matrix_machines().into_iter().find(is_wanted).unwrap()
}

impl Registers {
    pub fn random(random: &mut Rng) -> Self {
        let lanes = (0..64).map(|_| std::array::from_fn(|_| random.u32(..))).collect();
        Self { lanes, exec: u64::MAX, mode: 0 }
    }

    /// An element of the operand that starts at `register`, whose elements have `bits` each.
    pub fn get(&self, register: usize, lane: usize, slot: usize, bits: usize) -> u64 {
        let low = (register - FIRST) * 32 + slot * bits;
        let bit = |at: usize| u64::from(self.lanes[lane][at / 32] >> (at % 32) & 1);
        (0..bits).map(|index| bit(low + index) << index).sum()
    }

    pub fn set(&mut self, register: usize, lane: usize, slot: usize, bits: usize, value: u64) {
        for index in 0..bits {
            let at = (register - FIRST) * 32 + slot * bits + index;
            let word = &mut self.lanes[lane][at / 32];
            *word = *word & !(1 << (at % 32)) | ((value >> index & 1) as u32) << (at % 32);
        }
    }

    /// Gives every lane these words, from `register` on.
    pub fn fill(&mut self, register: usize, words: &[u32]) {
        for lane in &mut self.lanes {
            lane[register - FIRST..][..words.len()].copy_from_slice(words);
        }
    }

    #[track_caller]
    pub fn assert_same(&self, expected: &Self, what: &str) {
        for (lane, (found, expected)) in self.lanes.iter().zip(&expected.lanes).enumerate() {
            for (register, (found, expected)) in (FIRST..).zip(found.iter().zip(expected)) {
                assert!(
                    found == expected,
                    "{what}: register {register} of lane {lane} is {found:#x}, not {expected:#x}"
                );
            }
        }
    }
}

impl Machine {
    pub fn disassemble(&self, words: &[u32]) -> Disassembly {
        disassemble(self.target, self.wave_size, &[words, &[0; 3]].concat()).unwrap()
    }

    pub fn try_instruction(
        &mut self,
        words: &[u32],
        before: &Registers,
    ) -> Result<Registers, Status> {
        const NOP: u32 = 0xbf80_0000;
        let at = (self.address_of("chosen_instruction") - CODE) as usize;
        for (index, bytes) in self.code[at..][..16].as_chunks_mut::<4>().0.iter_mut().enumerate() {
            *bytes = words.get(index).unwrap_or(&NOP).to_le_bytes();
        }
        let pairs = before.lanes.as_flattened().as_chunks::<2>().0.iter();
        let pairs = pairs.map(|&[low, high]| u64::from(low) | u64::from(high) << 32);
        pairs
            .chain([before.exec, before.mode >> 23])
            .enumerate()
            .for_each(|(index, pair)| self.write(index, pair));
        let status = self.run_kernel("registers");
        let mut after = before.clone();
        for (index, word) in after.lanes.as_flattened_mut().iter_mut().enumerate() {
            *word = (self.read(index / 2) >> (index % 2 * 32)) as u32;
        }
        if status == Status::Finished { Ok(after) } else { Err(status) }
    }

    /// The instruction must turn `before` into `expected`, and so change no other register.
    #[track_caller]
    pub fn check_instruction(&mut self, words: &[u32], before: &Registers, expected: &Registers) {
        let what = format!(
            "`{}` on {:?} wave{}",
            self.disassemble(words).text,
            self.target,
            self.wave_size
        );
        match self.try_instruction(words, before) {
            Ok(after) => after.assert_same(expected, &what),
            Err(status) => panic!("{what}: {status:?}"),
        }
    }

    #[track_caller]
    pub fn expect_objection(&mut self, words: &[u32], before: &Registers, message: &str) {
        match self.try_instruction(words, before).err() {
            Some(Status::Objected(objection)) => {
                assert!(objection.message.contains(message), "{objection}")
            }
            other => panic!("`{}` gave {other:?}", self.disassemble(words).text),
        }
    }
}

/// The bits of a small whole `value`, or of one half, in the format that mnemonics call `name`.
pub fn encode(name: &str, value: f64) -> u64 {
    let (fraction, bias) = match name {
        "f64" => return value.to_bits(),
        "f32" | "xf32" => (23, 127),
        "f16" => (10, 15),
        "bf16" => (7, 127),
        "fp8" => (3, 7),
        "bf8" => (2, 15),
        "fp8z" => (3, 8),
        "bf8z" => (2, 16),
        "fp6" => (3, 1),
        "bf6" => (2, 3),
        "fp4" => (1, 1),
        _ => return value as i64 as u64,
    };
    let exponent = (value.abs().log2().floor() as i32).max(1 - bias);
    let units = value.abs() * 2f64.powi(fraction - exponent);
    assert_eq!(units.fract(), 0.0, "{name} cannot hold {value}");
    let magnitude = (((exponent + bias - 1) as u64) << fraction) + units as u64;
    u64::from(value.is_sign_negative()) << (bits(name) - 1) | magnitude
}

/// The width of the format called `name`.
pub fn bits(name: &str) -> usize {
    name.trim_matches(char::is_alphabetic).parse().unwrap()
}
