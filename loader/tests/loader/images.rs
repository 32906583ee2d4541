use hsa_loader::{CodeObject, ElfLength, Error, SymbolKind, elf_length};

use crate::support::*;

const EXTERNAL: u64 = 0x1122_3344_5566_7700;

fn offset(object: &CodeObject<'_>, name: &str) -> usize {
    object.symbol(name).unwrap().offset.unwrap() as usize
}

fn without_sections(file: &[u8]) -> Vec<u8> {
    let last = *CodeObject::parse(file).unwrap().segments().last().unwrap();
    let file = &file[..(last.file_offset + last.file_size) as usize];
    patched(&patched(file, 40, &[0; 8]), 58, &[0; 6])
}

#[test]
fn variables_are_initialised_relocated_and_zeroed() {
    for file in [SAMPLE_V4, SAMPLE_V5, &without_sections(SAMPLE_V5)] {
        let object = CodeObject::parse(file).unwrap();
        let image = image(&object, 0);
        let counter = offset(&object, "counter");
        assert_eq!(image[counter..][..4], 7u32.to_le_bytes());
        assert_eq!(
            u64_at(&image, offset(&object, "counter_address")),
            LOAD_ADDRESS + counter as u64
        );
        assert_eq!(image[offset(&object, "zeroed")..][..4000], [0; 4000]);
        let [first, second, ..] = object.segments() else { panic!("too few segments") };
        assert!(image[first.size as usize..second.offset as usize].iter().all(|&byte| byte == 0));
        assert_eq!(object.kernel_metadata("scale").unwrap().arguments[2].offset, 16);
    }
}

#[test]
fn symbols_have_kind_size_and_place() {
    let object = CodeObject::parse(SAMPLE_V5).unwrap();
    for (name, kind, size, writable) in [
        ("scale.kd", SymbolKind::Kernel, 64, false),
        ("draw", SymbolKind::Function, 4, false),
        ("primes", SymbolKind::Variable, 16, false),
        ("zeroed", SymbolKind::Variable, 4000, true),
    ] {
        let symbol = object.symbol(name).unwrap();
        assert_eq!((symbol.kind, symbol.size, symbol.writable), (kind, size, writable), "{name}");
    }
}

#[test]
fn lookup_agrees_with_iteration_for_each_hash_style() {
    for file in OBJECTS {
        let object = CodeObject::parse(file).unwrap();
        assert!(object.symbols().count() >= 2);
        for symbol in object.symbols() {
            assert_eq!(object.symbol(symbol.name), symbol.defined.then_some(symbol));
            assert_eq!(object.symbol_at(symbol.index), Some(symbol));
        }
        assert_eq!(object.symbol("absent"), None);
        assert_eq!(object.symbol(""), None);
    }
}

#[test]
fn descriptors_agree_with_symbols_and_source() {
    for (file, lanes) in [(SAMPLE_V4, 64), (SAMPLE_V5, 32)] {
        let object = CodeObject::parse(file).unwrap();
        let mut names: Vec<_> = object.kernels().map(|kernel| kernel.name).collect();
        names.sort_unstable();
        assert_eq!(names, ["draw", "print", "scale"]);
        let kernel = object.kernel("scale").unwrap();
        assert_eq!(object.kernel("scale.kd"), Some(kernel));
        assert_eq!(object.kernel("counter"), None);
        let descriptor = kernel.descriptor;
        assert_eq!((descriptor.group_segment_size, descriptor.kernarg_size), (512, 64));
        assert_eq!(descriptor.wavefront_size(), lanes);
        assert!(!descriptor.uses_dynamic_stack());
        assert_eq!(kernel.offset as i64 + descriptor.entry_offset, offset(&object, "scale") as i64);
    }
    let init = CodeObject::parse(TWO_NOTES).unwrap();
    assert!(init.kernel("amdgcn.device.init").unwrap().descriptor.uses_dynamic_stack());
}

#[test]
fn relocations_follow_the_load_address_and_the_resolver() {
    let object = CodeObject::parse(LINKING).unwrap();
    assert_eq!((object.link_address(), object.image_alignment()), (0x30000, 0x1000));
    let mut asked = Vec::new();
    let mut image = vec![0xcc; object.image_size() as usize];
    let resolve = |name: &str| {
        asked.push(name.to_owned());
        (name == "external").then_some(EXTERNAL)
    };
    object.write_image(&mut image, LOAD_ADDRESS, resolve).unwrap();
    assert_eq!(asked, ["external", "optional"]);
    assert_eq!(object.imports().map(|symbol| symbol.name).collect::<Vec<_>>(), asked);
    assert!(object.symbols().any(|symbol| symbol.name == "unused" && !symbol.defined));
    assert_eq!(
        [0, 8, 16, 24].map(|at| u64_at(&image, offset(&object, "words") + at)),
        [LOAD_ADDRESS + 0x341c, LOAD_ADDRESS + 0x3420 + 8, EXTERNAL + 16, 0]
    );
}

#[test]
fn narrow_relocations_store_one_half() {
    // lld resolves or refuses these types itself, so one is made from the ABS64 of `external`.
    for (kind, expected) in [(1, 0x5566_7710), (2, 0x1122_3344), (6, 0x5566_7710)] {
        let file = patched(LINKING, LINKING_RELOCATIONS + 2 * 24 + 8, &[kind]);
        let object = CodeObject::parse(file).unwrap();
        assert_eq!(u64_at(&image(&object, EXTERNAL), offset(&object, "words") + 16), expected);
    }
}

#[test]
fn a_needed_symbol_is_named_with_control_characters_escaped() {
    let file = patched(LINKING, position(LINKING, b"external"), b"\x1b");
    let object = CodeObject::parse(file).unwrap();
    let error = object.write_image(&mut [0; 0x4000], LOAD_ADDRESS, |_| None).unwrap_err();
    assert_eq!(error, Error::UndefinedSymbol("\x1bxternal".into()));
    assert!(error.to_string().contains(r#""\u{1b}xternal""#));
}

#[test]
fn placement_is_checked() {
    let object = CodeObject::parse(SAMPLE_V5).unwrap().into_owned();
    let needed = object.initialized_size() as usize;
    assert_eq!(object.image_size() - needed as u64, 4000);
    let write = |size, address| object.write_image(&mut vec![0; size], address, |_| None);
    assert_eq!(write(needed, LOAD_ADDRESS), Ok(()));
    for (size, address) in [(needed - 1, LOAD_ADDRESS), (needed, 0x100), (needed, !0xfff)] {
        assert!(matches!(write(size, address), Err(Error::Placement(_))));
    }
}

#[test]
fn length_is_found_in_a_few_steps_without_reading_past_the_end() {
    for file in OBJECTS.into_iter().chain([&without_sections(SAMPLE_V5)[..]]) {
        let steps = std::iter::successors(Some(ElfLength::AtLeast(0)), |step| match *step {
            ElfLength::AtLeast(count) => Some(elf_length(&file[..count]).unwrap()),
            ElfLength::Exactly(_) => None,
        });
        assert_eq!(steps.take(8).last(), Some(ElfLength::Exactly(file.len())));
    }
    assert!(matches!(elf_length(b"text"), Err(Error::WrongFormat(_))));
    let far = patched(SAMPLE_V5, 40, &u64::MAX.to_le_bytes());
    assert!(matches!(elf_length(&far), Err(Error::Limit { .. })));
}

#[test]
fn parsing_allocates_only_the_lists_of_segments_and_notes() {
    let (blocks, _) = allocations(|| {
        let object = CodeObject::parse(SAMPLE_V5).unwrap();
        assert_eq!(object.kernels().count(), 3);
        assert!(object.kernel("scale.kd").is_some());
    });
    assert_eq!(blocks, 2);
}

#[test]
fn two_local_symbols_of_one_name_stay_apart() {
    let object = CodeObject::parse(&include_bytes!("../objects/twins.hsaco")[..]).unwrap();
    let image = image(&object, 0);
    for (pointer, value) in [("first", 1_u32), ("second", 2)] {
        let twin = (u64_at(&image, offset(&object, pointer)) - LOAD_ADDRESS) as usize;
        assert_eq!(image[twin..][..4], value.to_le_bytes());
    }
    assert_eq!(object.symbol("twin"), None);
}
