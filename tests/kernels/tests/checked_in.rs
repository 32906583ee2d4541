//! The builds of the suite in `objects/`, which need no compiler.

macro_rules! builds {
    ($($test:ident: $file:literal,)+) => {$(
        #[test]
        fn $test() {
            let file = include_bytes!(concat!("../objects/", $file, ".hsaco"));
            if let Err(failures) = hsa_kernel_tests::suite::run(file, 1) {
                panic!("{failures:#}");
            }
        }
    )+};
}

builds! {
    gfx1100_c_o2_v5_wave32: "gfx1100-c-O2-v5-wave32",
    gfx1100_c_o0_v4_wave64: "gfx1100-c-O0-v4-wave64",
    gfx1100_cl_o0_v6_wave32: "gfx1100-cl-O0-v6-wave32",
    gfx1100_cl_o2_v4_wave64: "gfx1100-cl-O2-v4-wave64",
    gfx1030_c_o0_v5_wave32: "gfx1030-c-O0-v5-wave32",
    gfx10_3_generic_cl_o2_v6_wave32: "gfx10-3-generic-cl-O2-v6-wave32",
    gfx1030_c_o2_v6_wave64: "gfx1030-c-O2-v6-wave64",
    gfx906_c_o2_v4_wave64: "gfx906-c-O2-v4-wave64",
    gfx906_cl_o0_v5_wave64: "gfx906-cl-O0-v5-wave64",
    gfx803_c_o2_v4_wave64: "gfx803-c-O2-v4-wave64",
    gfx900_cl_o2_v5_wave64: "gfx900-cl-O2-v5-wave64",
    gfx90a_cl_o2_v5_wave64: "gfx90a-cl-O2-v5-wave64",
    gfx942_c_o2_v6_wave64: "gfx942-c-O2-v6-wave64",
    gfx950_c_o2_v6_wave64: "gfx950-c-O2-v6-wave64",
    gfx1010_c_o2_v5_wave32: "gfx1010-c-O2-v5-wave32",
    gfx1151_c_o2_v5_wave32: "gfx1151-c-O2-v5-wave32",
    gfx1201_c_o2_v5_wave32: "gfx1201-c-O2-v5-wave32",
}

#[test]
fn a_kernel_that_flushes_subnormals_is_noticed() {
    let original = &include_bytes!("../objects/gfx1100-c-O2-v5-wave32.hsaco")[..];
    let object = hsa_loader::CodeObject::parse(original).unwrap();
    // Descriptors lie in the first segment, at the same offset in the file as in the image.
    let rsrc1 = object.kernel("floats_32").unwrap().offset as usize + 48;
    let mut file = original.to_vec();
    file[rsrc1 + 2] &= !0b11;
    let report = hsa_kernel_tests::suite::run(&file, 1).unwrap_err().to_string();
    assert!(report.starts_with("1 of ") && report.contains("\nfloats_32: "), "{report}");
}
