//! Runs `llvm-mc` over many instructions at once.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{Seek, Write as _};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::samples::{Encoding, Machine, generation};

#[derive(Clone, Copy)]
pub struct Llvm<'a> {
    pub program: &'a Path,
    pub machine: Machine,
    /// Write halves of registers as `v1.l` and `v1.h`. Without this, LLVM refuses or misreads a high half.
    pub names_halves: bool,
}

impl Llvm<'_> {
    /// Returns the standard output, and the numbers of the input lines that LLVM complained about, from 0.
    fn run(self, mode: &str, input: &str) -> Result<(String, HashSet<usize>)> {
        let Self { program, machine, names_halves } = self;
        let sign = if names_halves { '+' } else { '-' };
        let mut file = tempfile::tempfile()?;
        file.write_all(input.as_bytes())?;
        file.rewind()?;
        let output = Command::new(program)
            .args(["-triple=amdgcn-amd-amdhsa", mode])
            .arg(format!("-mcpu={}", machine.target.name()))
            .arg(format!("-mattr={sign}real-true16,+wavefrontsize{}", machine.wave_size))
            .stdin(file)
            .output()
            .with_context(|| format!("cannot run {}", program.display()))?;
        ensure!(output.status.code().is_some(), "llvm-mc ended with {}", output.status);
        let complaints = String::from_utf8(output.stderr)?;
        ensure!(
            !complaints.contains("not a recognized processor"),
            "{} does not know {}; name a newer one with --llvm-mc",
            program.display(),
            machine.target.name()
        );
        let line_number =
            |line: &str| line.strip_prefix("<stdin>:")?.split(':').next()?.parse::<usize>().ok();
        // LLVM 21 says this of a `v_cmpx` with a destination, which gfx9 has.
        let refusals = complaints.lines().filter(|line| !line.contains("potentially undefined"));
        let refused = refusals.filter_map(line_number).map(|line| line - 1).collect();
        Ok((String::from_utf8(output.stdout)?, refused))
    }

    /// Each encoding's text, unless LLVM does not read it as exactly one instruction.
    pub fn disassemble(self, encodings: &[Encoding]) -> Result<Vec<Option<String>>> {
        // An `s_endpgm` with an operand that nothing uses marks the end of each.
        let marker = if generation(self.machine.target) >= 11 {
            "[0x39,0x30,0xb0,0xbf]"
        } else {
            "[0x39,0x30,0x81,0xbf]"
        };
        let mut input = String::new();
        for encoding in encodings {
            // LLVM 21 crashes if a literal is missing, so an `s_nop` follows that can be taken for one.
            let bytes = Vec::from_iter(encoding.bytes().chain([7, 0, 0x80, 0xbf]));
            writeln!(input, "{bytes:?} {marker}")?;
        }
        let (output, refused) = self.run("--disassemble", &input)?;
        let texts: Vec<_> =
            output.trim_start_matches("\t.text\n").split_terminator("\ts_endpgm 12345\n").collect();
        ensure!(
            texts.len() == encodings.len(),
            "LLVM gave {} answers for {} encodings",
            texts.len(),
            encodings.len()
        );
        let accept = |(line, text): (usize, &str)| {
            let text = text.strip_suffix("\ts_nop 7\n")?;
            (text.lines().count() == 1 && !refused.contains(&line)).then(|| text.trim().to_owned())
        };
        Ok(texts.into_iter().enumerate().map(accept).collect())
    }

    /// Each text's bytes, unless LLVM refuses it.
    pub fn assemble<'a>(
        self,
        texts: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let texts: Vec<_> = texts.collect();
        let (output, refused) = self.run("--show-encoding", &texts.join("\n"))?;
        let mut lists =
            output.lines().filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'));
        let mut next = || -> Result<Vec<u8>> {
            let list = lists.next().context("LLVM gave too few encodings")?;
            list.split(',')
                .map(|byte| Ok(u8::from_str_radix(byte.trim_start_matches("0x"), 16)?))
                .collect()
        };
        (0..texts.len())
            .map(|line| (!refused.contains(&line)).then(&mut next).transpose())
            .collect()
    }
}
