//! Collects distinct encodings, from files or at random.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use hsa_loader::{Bundle, CodeObject};
use hsa_vgpu_shader::{Support, Target, disassemble};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

/// The most words in an instruction: an image instruction with all its addresses.
const LONGEST: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Machine {
    pub target: Target,
    pub wave_size: u32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Encoding(Box<[u32]>);

impl Encoding {
    pub fn words(&self) -> &[u32] {
        &self.0
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes())
    }

    pub fn padded(&self) -> [u32; LONGEST] {
        std::array::from_fn(|index| self.0.get(index).copied().unwrap_or(0))
    }
}

/// The number of instructions seen, and the distinct ones among them.
type Seen = (u64, HashSet<Box<[u32]>>);

pub struct Samples {
    targets: Vec<Target>,
    seen: HashMap<Machine, Seen>,
}

/// 9 for gfx90a, 12 for gfx1201.
pub fn generation(target: Target) -> u32 {
    let name = target.name();
    name[3..name.len() - 2].parse().expect("a name has the major version in decimal")
}

impl Samples {
    /// Code for other targets is ignored.
    pub fn new(targets: Vec<Target>) -> Self {
        Self { targets, seen: HashMap::new() }
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        // SAFETY: nothing changes the libraries while they are checked.
        let file = unsafe { memmap2::Mmap::map(&File::open(path)?)? };
        if let Ok(object) = CodeObject::parse(&file[..]) {
            return self.add_object(&object);
        }
        let elf = ElfFile64::<LittleEndian>::parse(&file[..]).ok();
        let section = elf.as_ref().and_then(|elf| elf.section_by_name(".hip_fatbin"));
        let mut rest = section.map_or(Ok(&file[..]), |section| section.data())?;
        // Bundles follow each other, padded with zeros.
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            let bundle = Bundle::parse(&rest[start..])?;
            for entry in bundle.entries().filter(|entry| entry.target.is_some()) {
                self.add_object(&CodeObject::parse(entry.bytes)?)?;
            }
            rest = &rest[start + bundle.file_size()..];
        }
        Ok(())
    }

    fn add_object(&mut self, object: &CodeObject) -> Result<()> {
        let name = object.target().processor().name();
        let (Some(&target), Some(kernel)) =
            (self.targets.iter().find(|target| target.name() == name), object.kernels().next())
        else {
            return Ok(());
        };
        let wave_size = kernel.descriptor.wavefront_size();
        let elf = ElfFile64::<LittleEndian>::parse(object.bytes())?;
        let text = elf.section_by_name(".text").context("a code object has no .text")?.data()?;
        let words: Vec<u32> =
            text.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();

        // Our own lengths find the instructions. LLVM checks each of those lengths afterwards.
        let (count, known) = self.seen.entry(Machine { target, wave_size }).or_default();
        let mut code = &words[..];
        while !code.is_empty() {
            let seen = (1..=code.len().min(3)).find(|&length| known.contains(&code[..length]));
            let length = match seen {
                Some(length) => length,
                None => {
                    let length = disassemble(target, wave_size, code)
                        .context("code ends within an instruction")?
                        .words;
                    known.insert(code[..length].into());
                    length
                }
            };
            code = &code[length..];
            *count += 1;
        }
        Ok(())
    }

    pub fn add_random(&mut self, count: u64) {
        let mut random = fastrand::Rng::with_seed(1);
        for &target in &self.targets {
            let wave_size = if generation(target) < 10 { 64 } else { 32 };
            let (total, known) = self.seen.entry(Machine { target, wave_size }).or_default();
            *total += count;
            for _ in 0..count {
                let words = random_words(&mut random);
                let Some(ours) = disassemble(target, wave_size, &words) else { continue };
                // LLVM 21 crashes on the reserved formats of the `f8f6f4` matrix instructions.
                if matches!(words[0] >> 16, 0xd3ad | 0xd3ae) && ours.support != Support::Implemented
                {
                    continue;
                }
                // What we take for illegal may be an instruction of any length.
                let length =
                    if ours.support == Support::Illegal { random.usize(1..=3) } else { ours.words };
                known.insert(words[..length].into());
            }
        }
    }

    /// Each machine with its number of instructions and its distinct encodings, in a fixed order.
    pub fn into_machines(self) -> Vec<(Machine, u64, Vec<Encoding>)> {
        let mut machines =
            Vec::from_iter(self.seen.into_iter().map(|(machine, (count, known))| {
                let mut encodings = Vec::from_iter(known.into_iter().map(Encoding));
                encodings.sort();
                (machine, count, encodings)
            }));
        machines.sort_by_key(|(machine, ..)| (machine.target as u32, machine.wave_size));
        machines
    }
}

/// Uniform bits are seldom an instruction, since unused fields must be zero. These favour zeros, the formats with
/// many opcodes, and the operand codes that change an instruction's length.
fn random_words(random: &mut fastrand::Rng) -> [u32; LONGEST] {
    const FORMATS: [(u32, u32); 17] = [
        (0, 0),
        (0x3f, 7),
        (0x3e, 7),
        (0b10, 2),
        (0x17d, 9),
        (0x17e, 9),
        (0x17f, 9),
        (0b11, 2),
        (0x34, 6),
        (0x35, 6),
        (0x36, 6),
        (0x37, 6),
        (0x31, 6),
        (0x3b, 6),
        (0x3d, 6),
        (0x1a7, 9),
        (0x198, 9),
    ];
    let mut words: [u32; LONGEST] = std::array::from_fn(|_| {
        let bits = (0..random.u32(0..3)).fold(random.u32(..), |bits, _| bits & random.u32(..));
        bits & u32::from_le_bytes(std::array::from_fn(
            |_| if random.u32(0..4) == 0 { 0 } else { 0xff },
        ))
    });
    let (prefix, width) = FORMATS[random.usize(..FORMATS.len())];
    let opcode_bits = match prefix {
        0x3f | 0x17d => 0xffff_ff00,
        0x31 | 0x3b | 0x3d if random.bool() => 0xff1f_e000,
        _ => 0xffff_0000,
    };
    words[0] = (random.u32(..) & opcode_bits | words[0] & !opcode_bits) & u32::MAX >> width
        | prefix.unbounded_shl(32 - width);
    if random.bool() {
        let word = &mut words[random.usize(0..2)];
        *word = *word & !0x1ff | [233, 234, 249, 250, 255, 256][random.usize(0..6)];
    }
    // LLVM 19 crashes on SDWA's reserved values.
    if words[0] & 0x8000_01ff == 249 {
        for reserved in [7 << 8, 3 << 11, 7 << 16, 7 << 24] {
            words[1] &= if words[1] & reserved == reserved { !reserved } else { u32::MAX };
        }
    }
    words
}
