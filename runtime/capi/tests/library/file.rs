//! What the dynamic loader sees.

use std::collections::BTreeSet;

use object::NativeEndian as Native;
use object::elf;
use object::read::elf::{Dyn, ElfFile64, Sym};

use crate::client::{library_path, listed_symbols};

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

#[test]
fn it_exports_the_listed_symbols_at_rocr_1_and_nothing_else() {
    let data = std::fs::read(library_path()).unwrap();
    let file = ElfFile64::<Native>::parse(&*data).unwrap();
    let versions = file.elf_section_table().versions(Native, &*data).unwrap().unwrap();
    let table = file.elf_dynamic_symbol_table();
    let mut exported = BTreeSet::new();
    for (index, symbol) in table.enumerate().filter(|(_, symbol)| !symbol.is_undefined(Native)) {
        let name = text(table.symbol_name(Native, symbol).unwrap());
        let version = versions.version_index(Native, index);
        assert!(!version.is_hidden(), "{name}");
        let version = versions.version(version.index()).unwrap().map(|it| text(it.name()));
        assert_eq!(version, Some("ROCR_1"), "{name}");
        assert!(exported.insert(name), "{name}");
        assert!(name != "_amdgpu_r_debug" || symbol.st_size(Native) == 40);
    }
    assert_eq!(exported, listed_symbols().collect());
    assert_eq!(exported.len(), 255 + 32);
}

#[test]
fn it_has_rocrs_name_and_needs_only_the_c_library() {
    let data = std::fs::read(library_path()).unwrap();
    let file = ElfFile64::<Native>::parse(&*data).unwrap();
    let (entries, strings) = file.elf_section_table().dynamic(Native, &*data).unwrap().unwrap();
    let strings = file.elf_section_table().strings(Native, &*data, strings).unwrap();
    let tagged = |tag| {
        let entries = entries.iter().filter(move |entry| entry.tag(Native) == tag);
        entries.map(|entry| text(entry.string(Native, strings).unwrap())).collect::<Vec<_>>()
    };
    assert_eq!(tagged(elf::DT_SONAME), ["libhsa-runtime64.so.1"]);
    let needed = tagged(elf::DT_NEEDED);
    assert!(needed.contains(&"libc.so.6"));
    for name in needed {
        // Before glibc 2.34 the C library came in more files.
        let allowed = ["libc.", "libm.", "libgcc_s.", "ld-linux", "libpthread.", "libdl."];
        assert!(allowed.iter().any(|start| name.starts_with(start)), "{name}");
    }
}
