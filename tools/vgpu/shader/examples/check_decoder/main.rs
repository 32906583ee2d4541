//! Compares the decoder with LLVM's.

mod halves;
mod llvm;
mod samples;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hsa_vgpu_shader::{Disassembly, Support, Target, disassemble};

use crate::llvm::Llvm;
use crate::samples::{Encoding, Samples};

/// Encodings for each run of LLVM, which bounds memory.
const BATCH: usize = 200_000;

/// Compares the decoder with LLVM's.
#[derive(Parser)]
struct Arguments {
    /// Code objects, or libraries or programs with offload bundles. Every instruction in them must decode as
    /// LLVM decodes it, and be implemented
    #[arg(required_unless_present = "random", conflicts_with = "random")]
    files: Vec<PathBuf>,
    /// Try this many random encodings for each target. Those that LLVM both reads and writes must decode as it
    /// decodes them, and those that are not implemented are listed
    #[arg(long, value_name = "COUNT")]
    random: Option<u64>,
    /// Give LLVM only one of the encodings that differ in nothing but registers' numbers and constants. Each
    /// must still be implemented
    #[arg(long, conflicts_with = "random")]
    forms: bool,
    /// The chips to check [default: all]
    #[arg(long, value_delimiter = ',', value_parser = |name: &str| Target::from_name(name).ok_or("unknown chip"))]
    targets: Vec<Target>,
    /// LLVM's assembler, version 19 to 21. gfx950 and gfx1153 need more than 19
    #[arg(long, default_value = "llvm-mc-19", value_name = "PROGRAM")]
    llvm_mc: PathBuf,
}

#[derive(Default)]
struct Tally {
    agreed: usize,
    mnemonics: BTreeSet<String>,
    /// One example of each mnemonic.
    unsupported: BTreeMap<String, String>,
    /// How many of each mnemonic differ, and one example.
    differences: BTreeMap<String, (usize, String)>,
}

fn main() -> Result<ExitCode> {
    let Arguments { files, random, forms, targets, llvm_mc } = Arguments::parse();
    let is_random = random.is_some();
    let targets = if targets.is_empty() { Target::ALL.into() } else { targets };
    let mut samples = Samples::new(targets, forms);
    random.inspect(|&count| samples.add_random(count));
    for path in &files {
        samples.add_file(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    let machines = samples.into_machines();
    ensure!(!machines.is_empty(), "found no code for a known target");

    let mut passed = true;
    for (machine, seen) in machines {
        let (instructions, distinct) = (seen.instructions, seen.distinct.len());
        let mut encodings: Vec<_> = if forms {
            seen.forms.into_values().collect()
        } else {
            seen.distinct.into_iter().collect()
        };
        encodings.sort();
        let mut tally = Tally::default();
        for batch in encodings.chunks(BATCH) {
            tally.compare(
                Llvm { program: &llvm_mc, machine, names_halves: false },
                batch,
                is_random,
            )?;
        }
        let differing: usize = tally.differences.values().map(|(count, _)| count).sum();
        println!(
            "{} wave{}: {instructions} instructions, {distinct} distinct; {} agree, with {} mnemonics; {differing} differ",
            machine.target.name(),
            machine.wave_size,
            tally.agreed,
            tally.mnemonics.len(),
        );
        tally
            .differences
            .values()
            .for_each(|(count, example)| println!("  {count} like {example}"));
        // Random encodings give implemented instructions operands that only graphics has.
        tally.unsupported.retain(|name, _| !(is_random && tally.mnemonics.contains(name)));
        tally.unsupported.values().for_each(|example| println!("  not implemented: {example}"));
        passed &= tally.agreed > 0 && differing == 0 && (is_random || tally.unsupported.is_empty());
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// LLVM leaves out these suffixes where an instruction has only one encoding.
fn without_suffix(text: &str) -> String {
    text.replacen("_e32 ", " ", 1).replacen("_e64 ", " ", 1)
}

/// LLVM also reads wave state as a destination, and spells the negation of an integer in several ways.
fn is_meaningless(ours: &Disassembly, theirs: &str) -> bool {
    let extends_sign = |text: &str| text.contains("sext(") && !text.contains("_sdwa");
    ours.support == Support::Illegal && theirs.contains(" src_")
        || extends_sign(theirs)
        || extends_sign(&ours.text)
}

fn mnemonic(text: &str) -> String {
    let first = text.split(' ').next().unwrap_or_default();
    ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(first, |name, suffix| name.trim_end_matches(suffix))
        .to_owned()
}

impl Tally {
    /// Two texts agree if they are equal, or if they have one mnemonic and LLVM assembles them to the same bytes.
    /// The second covers what LLVM spells symbolically, such as `s_waitcnt vmcnt(0)`.
    fn compare(&mut self, llvm: Llvm<'_>, encodings: &[Encoding], is_random: bool) -> Result<()> {
        let machine = llvm.machine;
        let (mut unequal, mut differing) = (Vec::new(), Vec::new());
        for (encoding, theirs) in encodings.iter().zip(llvm.disassemble(encodings)?) {
            let ours = disassemble(machine.target, machine.wave_size, &encoding.padded)
                .context("too long")?;
            match theirs {
                None if is_random => {}
                Some(theirs) if is_random && is_meaningless(&ours, &theirs) => {}
                None => {
                    differing.push((encoding, ours.text, "no instruction of this length".into()))
                }
                Some(theirs) if ours.support == Support::Unsupported => {
                    self.unsupported
                        .entry(mnemonic(&theirs))
                        .or_insert(format!("{:08x?}: `{theirs}`", encoding.words()));
                }
                Some(theirs) if without_suffix(&theirs) == without_suffix(&ours.text) => {
                    self.agree(&theirs)
                }
                Some(theirs) => unequal.push((encoding, ours.text, theirs)),
            }
        }
        let our_bytes = llvm.assemble(unequal.iter().map(|(_, ours, _)| ours.as_str()))?;
        let their_bytes = llvm.assemble(unequal.iter().map(|(_, _, theirs)| theirs.as_str()))?;
        for (((encoding, ours, theirs), our_bytes), their_bytes) in
            unequal.into_iter().zip(our_bytes).zip(their_bytes)
        {
            if our_bytes.is_some()
                && our_bytes == their_bytes
                && mnemonic(&ours) == mnemonic(&theirs)
            {
                self.agree(&theirs);
            } else if !is_random || their_bytes == Some(encoding.bytes().collect()) {
                differing.push((encoding, ours, theirs));
            }
        }
        let encodings = Vec::from_iter(differing.iter().map(|(encoding, ..)| **encoding));
        let with_halves = Llvm { names_halves: true, ..llvm }.disassemble(&encodings)?;
        for ((encoding, ours, theirs), with_halves) in differing.iter().zip(with_halves) {
            match with_halves {
                Some(theirs)
                    if mnemonic(ours) == mnemonic(&theirs) && halves::agree(ours, &theirs) =>
                {
                    self.agree(&theirs)
                }
                other => self.differ(encoding, ours, other.as_ref().unwrap_or(theirs)),
            }
        }
        Ok(())
    }

    fn agree(&mut self, text: &str) {
        self.agreed += 1;
        self.mnemonics.insert(mnemonic(text));
    }

    fn differ(&mut self, encoding: &Encoding, ours: &str, theirs: &str) {
        let example =
            || (0, format!("{:08x?}: `{ours}`, but LLVM has `{theirs}`", encoding.words()));
        self.differences.entry(mnemonic(theirs)).or_insert_with(example).0 += 1;
    }
}
