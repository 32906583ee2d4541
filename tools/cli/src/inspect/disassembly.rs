//! Lists a code object's instructions, through the software GPU's decoder.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use hsa_loader::{CodeObject, Kernel};
use hsa_vgpu_shader::{Support, Target, disassemble};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, SymbolKind};

pub struct Disassembler<'a> {
    object: &'a CodeObject<'a>,
    elf: ElfFile64<'a, Endianness>,
    /// `None` for a chip that the software GPU lacks.
    target: Option<Target>,
    /// By their addresses, the kernels and every function that has a symbol.
    functions: BTreeMap<u64, Function<'a>>,
}

#[derive(Default)]
struct Function<'a> {
    name: &'a str,
    /// Assembly often leaves it 0.
    size: u64,
    is_kernel: bool,
}

fn start_of(object: &CodeObject<'_>, kernel: &Kernel<'_>) -> u64 {
    let descriptor = object.link_address().wrapping_add(kernel.offset);
    descriptor.wrapping_add_signed(kernel.descriptor.entry_offset)
}

impl<'a> Disassembler<'a> {
    pub fn new(object: &'a CodeObject<'a>) -> Result<Self> {
        let elf = ElfFile64::parse(object.bytes())?;
        let mut functions = BTreeMap::new();
        for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text && symbol.is_definition() {
                let (name, size) = (symbol.name().unwrap_or_default(), symbol.size());
                functions.insert(symbol.address(), Function { name, size, is_kernel: false });
            }
        }
        for kernel in object.kernels() {
            functions.entry(start_of(object, &kernel)).or_default().is_kernel = true;
        }
        // A family's code has only what all its members can decode.
        let processor = object.target().processor();
        let target =
            processor.members().chain([processor]).find_map(|it| Target::from_name(it.name()));
        Ok(Self { object, elf, target, functions })
    }

    pub fn kernel(&self, kernel: &Kernel<'_>) -> String {
        self.listing(start_of(self.object, kernel), kernel.descriptor.wavefront_size())
    }

    /// The symbol and the listing of each function that is no kernel.
    pub fn other_functions(&self) -> impl Iterator<Item = (&str, String)> {
        let wave_size =
            self.object.kernels().next().map_or(64, |it| it.descriptor.wavefront_size());
        let others = self.functions.iter().filter(|(_, function)| !function.is_kernel);
        others.map(move |(&start, function)| (function.name, self.listing(start, wave_size)))
    }

    /// It ends with its size, at the next function or with its segment, whichever comes first.
    fn words(&self, start: u64) -> Option<Vec<u32>> {
        let rest = self.elf.segments().find_map(|segment| {
            let offset = usize::try_from(start.checked_sub(segment.address())?).ok()?;
            segment.data().ok()?.get(offset..).filter(|rest| !rest.is_empty())
        })?;
        let size = Some(self.functions[&start].size).filter(|&size| size != 0);
        let next = self.functions.range(start..).nth(1).map(|(next, _)| next - start);
        let length = size.into_iter().chain(next).fold(rest.len() as u64, u64::min);
        let (words, _) = rest[..length as usize].as_chunks();
        Some(words.iter().copied().map(u32::from_le_bytes).collect())
    }

    fn listing(&self, start: u64, wave_size: u32) -> String {
        let Some(target) = self.target else {
            return format!(
                "    The instructions of {} cannot be decoded.\n",
                self.object.target()
            );
        };
        let (mut listing, mut address) = (String::new(), start);
        let words = self.words(start).unwrap_or_default();
        let mut rest = &words[..];
        while let [first, ..] = *rest {
            let (count, text) = match disassemble(target, wave_size, rest) {
                Some(it) if it.text.starts_with("s_waitcnt 0x") => {
                    (it.words, wait(first, self.object.target().processor().version().0))
                }
                Some(it) if it.support == Support::Implemented => (it.words, it.text),
                Some(it) if it.support == Support::Unsupported => {
                    (it.words, it.text + " ; its operands are not decoded")
                }
                _ => (1, format!(".long {first:#010x}")),
            };
            let (encoding, after) = rest.split_at(count.clamp(1, rest.len()));
            let encoding: Vec<String> = encoding.iter().map(|word| format!("{word:08x}")).collect();
            _ = write!(listing, "    {address:>6x}:  {:<26}  {text}", encoding.join(" "));
            address = address.wrapping_add(4 * encoding.len() as u64);
            if is_branch(&text) {
                _ = write!(
                    listing,
                    " ; to {:x}",
                    address.wrapping_add_signed(4 * i64::from(first as i16))
                );
            }
            listing.push('\n');
            rest = after;
        }
        listing
    }
}

/// Whether its operand is the distance in words to where it leads. Others of these names take registers.
fn is_branch(text: &str) -> bool {
    let (mnemonic, operand) = text.split_once(' ').unwrap_or_default();
    (mnemonic == "s_branch" || mnemonic.starts_with("s_cbranch_")) && operand.parse::<i32>().is_ok()
}

/// `s_waitcnt` with the counters that it waits for, where the decoder gives only their bits.
fn wait(word: u32, generation: u32) -> String {
    let counters = |word: u32| {
        let bits = |low: u32, count: u32| word >> low & ((1 << count) - 1);
        match generation {
            ..=8 => [bits(0, 4), bits(4, 3), bits(8, 4)],
            9 => [bits(0, 4) | bits(14, 2) << 4, bits(4, 3), bits(8, 4)],
            10 => [bits(0, 4) | bits(14, 2) << 4, bits(4, 3), bits(8, 6)],
            _ => [bits(10, 6), bits(0, 3), bits(4, 6)],
        }
    };
    // The largest count waits for nothing.
    let (counts, largest) = (counters(word), counters(u32::MAX));
    let shown = (0..3).filter(|&it| counts[it] != largest[it] || counts == largest);
    let names = ["vmcnt", "expcnt", "lgkmcnt"];
    shown.fold("s_waitcnt".to_owned(), |text, it| format!("{text} {}({})", names[it], counts[it]))
}
