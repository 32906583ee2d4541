//! Finds a kernel's name for an objection or a finding.
//!
//! A packet has only the address of the kernel's descriptor. But every runtime loads a code object's
//! headers and dynamic symbols along with its code, so the name lies in GPU memory, before the descriptor.

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::{LittleEndian as Le, Pod};

use crate::device::gpu::Gpu;
use crate::device::memory::AddressSpace;
use crate::report::Stop;

/// A loaded image is at least as aligned as its code.
const IMAGE_ALIGNMENT: usize = 256;
const LONGEST_NAME: usize = 4096;

/// Makes an objection say that it is about the kernel whose descriptor is at `descriptor`.
///
/// The caller must not hold the GPU's address space.
pub(super) fn blame(stop: Stop, gpu: &Gpu, descriptor: u64) -> Stop {
    let Stop::Objection { rule, message } = stop else { return stop };
    let kernel = match kernel_name(&gpu.space.read(), descriptor) {
        Some(name) => format!("kernel `{}`", name.escape_debug()),
        None => format!("the kernel at {descriptor:#x}"),
    };
    Stop::Objection { rule, message: format!("{message}, in {kernel}") }
}

pub(crate) fn kernel_name(space: &AddressSpace, descriptor: u64) -> Option<String> {
    let starts = (0..=descriptor & !(IMAGE_ALIGNMENT as u64 - 1)).rev().step_by(IMAGE_ALIGNMENT);
    let (base, header) = starts
        .map_while(|start| Some((start, read::<FileHeader64<Le>>(space, start)?)))
        .find(|(_, header)| header.e_ident.magic == elf::ELFMAG)?;
    let at = |offset: u64| base.wrapping_add(offset);

    let dynamic = table::<ProgramHeader64<Le>>(space, at(header.e_phoff.get(Le)))
        .take(header.e_phnum.get(Le).into())
        .find(|segment| segment.p_type.get(Le) == elf::PT_DYNAMIC)?;
    let address_of = |tag| {
        table::<Dyn64<Le>>(space, at(dynamic.p_vaddr.get(Le)))
            .take_while(|entry| entry.d_tag.get(Le) != elf::DT_NULL)
            .find(|entry| entry.d_tag.get(Le) == tag)
            .map(|entry| at(entry.d_val.get(Le)))
    };
    // The linker puts the symbols before their names.
    let (symbols, names) = (address_of(elf::DT_SYMTAB)?, address_of(elf::DT_STRTAB)?);
    table::<Sym64<Le>>(space, symbols)
        .take(names.checked_sub(symbols)? as usize / size_of::<Sym64<Le>>())
        .filter(|symbol| at(symbol.st_value.get(Le)) == descriptor)
        .find_map(|symbol| {
            let name: Vec<u8> = table(space, names.wrapping_add(symbol.st_name.get(Le).into()))
                .take(LONGEST_NAME)
                .take_while(|&byte| byte != 0)
                .collect();
            Some(String::from_utf8_lossy(name.strip_suffix(b".kd")?).into_owned())
        })
}

/// The records from `start` to the end of what is mapped.
fn table<T: Pod>(space: &AddressSpace, start: u64) -> impl Iterator<Item = T> {
    (start..u64::MAX / 2).step_by(size_of::<T>()).map_while(|address| read(space, address))
}

fn read<T: Pod>(space: &AddressSpace, address: u64) -> Option<T> {
    let mut bytes = vec![0; size_of::<T>()];
    space.read_into(address, &mut bytes).ok()?;
    object::from_bytes(&bytes).ok().map(|(&record, _)| record)
}
