//! Collects distinct encodings, from files or at random.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result, bail};
use hsa_loader::{CodeObject, Embedded, EmbeddedCode};
use hsa_vgpu_shader::{Disassembly, Support, Target, disassemble};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use rustc_hash::FxHashSet;

/// The most words in an instruction: an image instruction with all its addresses.
const LONGEST: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Machine {
    pub target: Target,
    pub wave_size: u32,
}

/// Stored in place, since a library has tens of millions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Encoding {
    pub padded: [u32; LONGEST],
    length: u8,
}

impl Encoding {
    fn new(words: &[u32]) -> Self {
        let padded = std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
        Self { padded, length: words.len() as u8 }
    }

    pub fn words(&self) -> &[u32] {
        &self.padded[..self.length.into()]
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.words().iter().flat_map(|word| word.to_le_bytes())
    }
}

impl Borrow<[u32]> for Encoding {
    fn borrow(&self) -> &[u32] {
        self.words()
    }
}

impl Hash for Encoding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.words().hash(state);
    }
}

/// The code that was found for one machine.
#[derive(Default)]
pub struct Seen {
    pub instructions: u64,
    pub distinct: FxHashSet<Encoding>,
    /// The first encoding of each form, if those are wanted.
    pub forms: HashMap<Form, Encoding>,
}

/// What instructions have in common if they differ only in registers' numbers and in constants: the rest
/// of their text, their length, and whether they are implemented.
type Form = (String, usize, bool);

fn form(Disassembly { text, words, support, .. }: &Disassembly) -> Form {
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let mut in_number = false;
    let operands = operands.chars().filter(|letter| {
        in_number = letter.is_ascii_digit() || in_number && letter.is_ascii_alphanumeric();
        !in_number
    });
    (
        mnemonic.chars().chain([' ']).chain(operands).collect(),
        *words,
        *support == Support::Implemented,
    )
}

pub struct Samples {
    targets: Vec<Target>,
    finds_forms: bool,
    seen: HashMap<Machine, Seen>,
}

/// 9 for gfx90a, 12 for gfx1201.
pub fn generation(target: Target) -> u32 {
    let name = target.name();
    name[3..name.len() - 2].parse().expect("a name has the major version in decimal")
}

impl Samples {
    /// Code for other targets is ignored.
    pub fn new(targets: Vec<Target>, finds_forms: bool) -> Self {
        Self { targets, finds_forms, seen: HashMap::new() }
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        // SAFETY: nothing changes the libraries while they are checked.
        let file = unsafe { memmap2::Mmap::map(&File::open(path)?)? };
        for (_, code) in EmbeddedCode::find(&file)? {
            match code? {
                Embedded::Bundle(bundle) => {
                    for entry in bundle.entries().filter(|entry| entry.target.is_some()) {
                        self.add_object(&CodeObject::parse(entry.bytes)?)?;
                    }
                }
                Embedded::CodeObject(bytes) => self.add_object(&CodeObject::parse(bytes)?)?,
                _ => bail!("it has a new kind of GPU code"),
            }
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

        // Our own lengths find the instructions. LLVM checks those lengths afterwards.
        let seen = self.seen.entry(Machine { target, wave_size }).or_default();
        let mut code = &words[..];
        while !code.is_empty() {
            let is_known = |&length: &usize| seen.distinct.contains(&code[..length]);
            let length = match (1..=code.len().min(LONGEST)).find(is_known) {
                Some(length) => length,
                None => {
                    let ours = disassemble(target, wave_size, code)
                        .context("code ends within an instruction")?;
                    let encoding = Encoding::new(&code[..ours.words]);
                    seen.distinct.insert(encoding);
                    if self.finds_forms {
                        seen.forms.entry(form(&ours)).or_insert(encoding);
                    }
                    ours.words
                }
            };
            code = &code[length..];
            seen.instructions += 1;
        }
        Ok(())
    }

    pub fn add_random(&mut self, count: u64) {
        let mut random = fastrand::Rng::with_seed(1);
        for &target in &self.targets {
            let wave_size = if generation(target) < 10 { 64 } else { 32 };
            let seen = self.seen.entry(Machine { target, wave_size }).or_default();
            seen.instructions += count;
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
                seen.distinct.insert(Encoding::new(&words[..length]));
            }
        }
    }

    /// In a fixed order.
    pub fn into_machines(self) -> Vec<(Machine, Seen)> {
        let mut machines = Vec::from_iter(self.seen);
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
