use hsa_loader::{Access, AddressSpace, CodeObject, Error, KernelKind, ValueKind};

use crate::support::*;

/// `SAMPLE_V5` with the start of its metadata replaced.
fn with_document(document: &[u8]) -> CodeObject<'static> {
    let start = position(SAMPLE_V5, b"AMDGPU\0") + 8;
    CodeObject::parse(patched(SAMPLE_V5, start, document)).unwrap()
}

/// `SAMPLE_V5` with the byte after the first `key` replaced.
fn with_value(key: &[u8], value: u8) -> CodeObject<'static> {
    CodeObject::parse(patched(SAMPLE_V5, position(SAMPLE_V5, key) + key.len(), &[value])).unwrap()
}

#[test]
fn explicit_arguments_match_the_source() {
    use {AddressSpace::*, ValueKind::*};
    for file in [SAMPLE_V4, SAMPLE_V5] {
        let kernel = CodeObject::parse(file).unwrap().kernel_metadata("scale").unwrap();
        let arguments: Vec<_> = (kernel.explicit_arguments())
            .map(|a| {
                (
                    a.name.as_deref().unwrap(),
                    a.offset,
                    a.size,
                    a.kind,
                    a.address_space,
                    a.is_read_only(),
                )
            })
            .collect();
        assert_eq!(
            arguments,
            [
                ("out", 0, 8, GlobalBuffer, Some(Global), false),
                ("in", 8, 8, GlobalBuffer, Some(Global), true),
                ("factor", 16, 4, ByValue, None, false),
                ("shape", 24, 16, ByValue, None, false),
                ("shared", 40, 4, DynamicSharedPointer, Some(Local), false),
                ("table", 48, 8, GlobalBuffer, Some(Constant), true),
                ("flag", 56, 8, GlobalBuffer, Some(Global), false),
            ]
        );
        let [out, _, _, shape, shared, _, flag] = &kernel.arguments[..] else { panic!("count") };
        assert!(out.is_restrict && flag.is_volatile && !out.is_volatile && !flag.is_restrict);
        assert_eq!(out.actual_access, Some(Access::WriteOnly));
        assert_eq!(shape.type_name.as_deref(), Some("Shape"));
        assert_eq!(shared.pointee_align, Some(8));
    }
}

#[test]
fn kernel_properties_match_llvm_readelf() {
    let object = CodeObject::parse(SAMPLE_V5).unwrap();
    let k = object.kernel_metadata("scale.kd").unwrap();
    assert_eq!(
        (&*k.name, &*k.symbol, k.language.as_deref()),
        ("scale", "scale.kd", Some("OpenCL C"))
    );
    assert_eq!((k.kernarg_segment_size, k.kernarg_segment_align), (64, 8));
    assert_eq!((k.group_segment_size, k.private_segment_size), (512, 0));
    assert_eq!((k.wavefront_size, k.sgpr_count, k.vgpr_count), (32, 11, 8));
    assert_eq!((k.max_flat_workgroup_size, k.required_workgroup_size), (128, Some([64, 2, 1])));
    assert!(k.workgroup_processor_mode && !k.uses_dynamic_stack && !k.uniform_workgroup_size);

    let draw = object.kernel_metadata("draw").unwrap();
    assert_eq!(
        draw.arguments.iter().map(|a| (a.kind, a.access)).collect::<Vec<_>>(),
        [
            (ValueKind::Image, Some(Access::ReadOnly)),
            (ValueKind::Image, Some(Access::WriteOnly)),
            (ValueKind::Sampler, None),
        ]
    );

    let all = object.metadata().unwrap();
    assert_eq!(all.version, Some([1, 2]));
    assert_eq!(all.target.as_deref(), Some("amdgcn-amd-amdhsa--gfx1100"));
    assert_eq!(all.printf, [r"1:1:4:value %d\n"]);
    assert_eq!(all.kernels[0], k);
    assert_eq!(object.kernel_metadata("scael"), Err(Error::NoKernelMetadata("scael".into())));
}

#[test]
fn an_object_whose_note_was_removed_has_kernels_without_metadata() {
    let start = position(SAMPLE_V5, b"AMDGPU\0") - 12;
    let described = u32::from_le_bytes(SAMPLE_V5[start + 4..][..4].try_into().unwrap()) as usize;
    let zeros = vec![0; 20 + described.next_multiple_of(4)];
    let object = CodeObject::parse(patched(SAMPLE_V5, start, &zeros)).unwrap();
    assert!(object.kernel("scale").is_some());
    assert_eq!(object.kernel_metadata("scale"), Err(Error::NoKernelMetadata("scale".into())));
}

#[test]
fn notes_of_linked_objects_are_joined() {
    let object = CodeObject::parse(TWO_NOTES).unwrap();
    let kernels = object.metadata().unwrap().kernels;
    let kinds: Vec<_> = kernels.iter().map(|kernel| kernel.kind).collect();
    assert_eq!(kinds, [KernelKind::Normal, KernelKind::Init, KernelKind::Fini]);
    let init = object.kernel_metadata("amdgcn.device.init").unwrap();
    assert!(init.uses_dynamic_stack);
    assert!(
        init.arguments.iter().all(|a| a.kind.is_hidden() && a.kind != ValueKind::HiddenUnknown)
    );
    let dims = init.arguments.iter().find(|a| a.kind == ValueKind::HiddenGridDims).unwrap();
    assert_eq!((dims.offset, dims.size), (64, 2));
}

#[test]
fn an_object_may_have_no_metadata() {
    assert!(CodeObject::parse(LINKING).unwrap().metadata().unwrap().kernels.is_empty());
}

#[test]
fn kinds_from_a_newer_compiler_stay_hidden_or_explicit() {
    let first_kind =
        |object: CodeObject<'_>| object.kernel_metadata("scale").unwrap().arguments[0].kind;
    assert_eq!(first_kind(with_value(b"global_buff", b'x')), ValueKind::Unknown);
    let file = patched(SAMPLE_V5, position(SAMPLE_V5, b"global_buffer"), b"hidden");
    assert_eq!(first_kind(CodeObject::parse(file).unwrap()), ValueKind::HiddenUnknown);
}

#[test]
fn unknown_keys_of_every_type_are_skipped() {
    let values: [&[u8]; 12] = [
        b"\xc0",
        b"\xff",
        b"\xd1..",
        b"\xca....",
        b"\xcb........",
        b"\xc4\x02..",
        b"\xc5\0\x01.",
        b"\xc7\x01t.",
        b"\xd6t....",
        b"\xdb\0\0\0\x01.",
        b"\xdc\0\x02\x01\x90",
        b"\xde\0\x01\x01\xc3",
    ];
    for value in values {
        let document = [b"\x82\xa1x", value, b"\xaeamdhsa.version\x92\x07\x09"].concat();
        assert_eq!(
            with_document(&document).metadata().unwrap().version,
            Some([7, 9]),
            "{value:x?}"
        );
    }
}

#[test]
fn contradictions_are_named() {
    for (key, value, reason) in [
        (&b".offset"[..], 4, "overlaps the one before it"),
        (b".size", 4, "has 4 bytes, not 8"),
        (b".kernarg_segment_size", 60, "lies outside the argument segment"),
        (b".kernarg_segment_align", 3, "not a power of two"),
        (b".pointee_align", 3, "not a power of two"),
        (b".offse", b'x', "lacks its offset"),
        (
            b".vgpr_count",
            0xff,
            r#"expected an unsigned 32-bit integer after the key ".vgpr_count""#,
        ),
    ] {
        let message = with_value(key, value).kernel_metadata("scale").unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn deep_nesting_and_huge_counts_are_refused_in_little_memory() {
    let deep = with_document(&[b"\x81\xa1x", &[0x91; 1000][..]].concat());
    let huge = with_document(b"\x81\xaeamdhsa.kernels\xdd\xff\xff\xff\xff\xc1");
    let (_, bytes) = allocations(|| {
        assert!(matches!(deep.metadata(), Err(Error::Limit { limit: 32, .. })));
        assert!(matches!(deep.kernel_metadata("scale"), Err(Error::Limit { limit: 32, .. })));
        assert!(matches!(huge.metadata(), Err(Error::Metadata(_))));
    });
    assert!(bytes < 4096, "{bytes}");
}

#[test]
fn an_argument_alignment_of_zero_means_none() {
    let key = b".kernarg_segment_align";
    let file = patched(SAMPLE_V5, position(SAMPLE_V5, key) + key.len(), &[0]);
    let kernel = CodeObject::parse(file).unwrap().kernel_metadata("scale").unwrap();
    assert_eq!(kernel.kernarg_segment_align, 1);
}
