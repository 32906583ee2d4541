//! Deletes a wait from compiled code, at seeded places, and expects a finding.

use anyhow::Result;
use fastrand::Rng;
use hsa_loader::{CodeObject, Processor};
use hsa_vgpu::FindingKind;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::suite;

const NOP: u32 = 0xbf80_0000;

/// Returns 1 unless 95 in 100 are reported.
pub(super) fn run(file: &[u8], target: Processor, count: usize) -> Result<usize> {
    let mut waits = needed_waits(file, target)?;
    Rng::with_seed(1).shuffle(&mut waits);
    waits.truncate(count);
    let mut reported = 0;
    for (kernel, offset) in &waits {
        let mut changed = file.to_vec();
        changed[*offset..][..4].copy_from_slice(&NOP.to_le_bytes());
        let findings = suite::findings(&changed, Some(kernel))?;
        match findings.iter().any(|finding| finding.kind == FindingKind::MissingWait) {
            true => reported += 1,
            false => println!("missed the wait at {offset:#x} in {kernel}, on {target}"),
        }
    }
    println!("{target}: {reported} of {} deleted waits are reported", waits.len());
    Ok((100 * reported < 95 * waits.len() || waits.is_empty()).into())
}

/// The kernel and the offset in the file of each wait that the text of the code shows to be needed: since the last
/// wait or branch, a load has named a register that the instruction after the wait names too.
fn needed_waits(file: &[u8], target: Processor) -> Result<Vec<(String, usize)>> {
    let (elf, object) = (object::File::parse(file)?, CodeObject::parse(file)?);
    let chip = hsa_vgpu_shader::Target::from_name(target.name()).expect("an emulated target");
    let mut waits = Vec::new();
    for symbol in
        elf.dynamic_symbols().filter(|it| it.name().is_ok_and(|it| object.kernel(it).is_some()))
    {
        let section = elf.section_by_index(symbol.section_index().expect("a kernel's section"))?;
        let start =
            (symbol.address() - section.address() + section.file_range().expect("code").0) as usize;
        let bytes = file[start..][..symbol.size() as usize].as_chunks().0;
        let words: Vec<_> = bytes.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let lanes = if target.version().0 < 10 { 64 } else { 32 };
        let (mut at, mut loaded, mut wait) = (0, Vec::new(), None::<(usize, Vec<(char, u32)>)>);
        while let Some(line) = hsa_vgpu_shader::disassemble(chip, lanes, &words[at..]) {
            let (name, operands) = line.text.split_once(' ').unwrap_or((&line.text, ""));
            let named: Vec<_> =
                operands.split([',', ' ']).map(registers).filter(|it| !it.is_empty()).collect();
            if let Some((offset, loaded)) = wait.take()
                && named.concat().iter().any(|register| loaded.contains(register))
            {
                waits.push((symbol.name()?.to_owned(), offset));
            }
            if name.starts_with("s_wait") && name.contains("cnt") {
                wait = Some((start + 4 * at, std::mem::take(&mut loaded)));
            } else if name.contains("branch") || name.contains("pc_b64") {
                loaded.clear();
            } else if name.contains("_load") || name.contains("ds_read") {
                loaded.extend(named.into_iter().next().unwrap_or_default());
            }
            at += line.words;
        }
    }
    Ok(waits)
}

/// Those of an operand such as `v3` or `s[4:7]`.
fn registers(operand: &str) -> Vec<(char, u32)> {
    let parse = || {
        let kind = operand.chars().next().filter(|kind| "sv".contains(*kind))?;
        let numbers = operand[1..].trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        Some((first.parse().ok()?..=last.parse().ok()?).map(|number| (kind, number)).collect())
    };
    parse().unwrap_or_default()
}
