//! Runs `llvm-mc` over many instructions at once.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{Seek, Write as _};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hsa_vgpu_shader::Target;

use crate::samples::{Encoding, Machine};

/// Returns the standard output, and the numbers of the input lines that LLVM complained about, from 0.
fn run(machine: Machine, mode: &str, input: &str) -> Result<(String, HashSet<usize>)> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    let output = Command::new("llvm-mc-19")
        .args(["-triple=amdgcn-amd-amdhsa", mode])
        .arg(format!("-mcpu={}", machine.target.name()))
        .arg(format!("-mattr=+wavefrontsize{}", machine.wave_size))
        .stdin(file)
        .output()
        .context("cannot run llvm-mc-19")?;
    ensure!(output.status.code().is_some(), "llvm-mc-19 ended with {}", output.status);
    let line_number =
        |line: &str| line.strip_prefix("<stdin>:")?.split(':').next()?.parse::<usize>().ok();
    let refused = String::from_utf8(output.stderr)?
        .lines()
        .filter_map(line_number)
        .map(|line| line - 1)
        .collect();
    Ok((String::from_utf8(output.stdout)?, refused))
}

/// Each encoding's text, unless LLVM does not read it as exactly one instruction.
pub fn disassemble(machine: Machine, encodings: &[Encoding]) -> Result<Vec<Option<String>>> {
    // An `s_endpgm` with an operand that nothing uses marks the end of each.
    let marker = if machine.target == Target::Gfx1100 {
        "[0x39,0x30,0xb0,0xbf]"
    } else {
        "[0x39,0x30,0x81,0xbf]"
    };
    let mut input = String::new();
    for encoding in encodings {
        writeln!(input, "{:?} {marker}", Vec::from_iter(encoding.bytes()))?;
    }
    let (output, refused) = run(machine, "--disassemble", &input)?;
    let texts: Vec<_> =
        output.trim_start_matches("\t.text\n").split_terminator("\ts_endpgm 12345\n").collect();
    ensure!(
        texts.len() == encodings.len(),
        "LLVM gave {} answers for {} encodings",
        texts.len(),
        encodings.len()
    );
    let accept = |(line, text): (usize, &str)| {
        (text.lines().count() == 1 && !refused.contains(&line)).then(|| text.trim().to_owned())
    };
    Ok(texts.into_iter().enumerate().map(accept).collect())
}

/// Each text's bytes, unless LLVM refuses it.
pub fn assemble<'a>(
    machine: Machine,
    texts: impl Iterator<Item = &'a str>,
) -> Result<Vec<Option<Vec<u8>>>> {
    let texts: Vec<_> = texts.collect();
    let (output, refused) = run(machine, "--show-encoding", &texts.join("\n"))?;
    let mut lists =
        output.lines().filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'));
    let mut next = || -> Result<Vec<u8>> {
        let list = lists.next().context("LLVM gave too few encodings")?;
        list.split(',')
            .map(|byte| Ok(u8::from_str_radix(byte.trim_start_matches("0x"), 16)?))
            .collect()
    };
    (0..texts.len()).map(|line| (!refused.contains(&line)).then(&mut next).transpose()).collect()
}
