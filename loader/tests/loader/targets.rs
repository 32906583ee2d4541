use hsa_loader::{CodeObject, Error, Feature, Mismatch, Processor, TargetId};

use crate::support::*;

#[test]
fn every_target_survives_display_and_parsing() {
    for processor in Processor::all() {
        for xnack in [Feature::Any, Feature::Off, Feature::On] {
            for sramecc in [Feature::Any, Feature::Off, Feature::On] {
                let id = TargetId::new(processor).with_xnack(xnack).with_sramecc(sramecc);
                assert_eq!(target(&id.to_string()), id);
                assert_eq!(target(&id.isa_name()), id);
            }
        }
    }
    assert_eq!(target("gfx90a:xnack-:sramecc+").to_string(), "gfx90a:sramecc+:xnack-");
    assert_eq!(target("gfx1100").with_xnack(true).xnack(), Feature::Unsupported);
}

#[test]
fn versions_name_real_processors() {
    for processor in Processor::all().filter(|p| !p.is_generic()) {
        let (major, minor, stepping) = processor.version();
        assert_eq!(processor.name(), format!("gfx{major}{minor}{stepping:x}"));
        assert_eq!(Processor::from_version(major, minor, stepping), Some(processor));
    }
    assert_eq!(Processor::from_version(11, 9, 0), None);
}

#[test]
fn code_of_a_later_family_is_refused_by_its_name() {
    const MACHINE_OFFSET: usize = 48;
    for (name, machine) in [("gfx1250", 0x49), ("gfx1251", 0x5a), ("gfx13-generic", 0x63)] {
        let mut file = GENERIC_V6.to_vec();
        file[MACHINE_OFFSET] = machine;
        let errors = [CodeObject::parse(&file).err(), name.parse::<Processor>().err()];
        for error in errors.map(|error| error.unwrap().to_string()) {
            assert!(error.contains(&format!("{name} is of a family after RDNA 4")), "{error}");
        }
    }
}

#[test]
fn generic_targets_have_their_members() {
    let members =
        |name| target(name).processor().members().map(Processor::name).collect::<Vec<_>>();
    assert_eq!(
        members("gfx9-generic"),
        ["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]
    );
    assert_eq!(members("gfx12-generic"), ["gfx1200", "gfx1201"]);
    assert!(members("gfx11-generic").ends_with(&["gfx1153", "gfx1154"]));
    assert_eq!(members("gfx11-7-generic"), ["gfx1170", "gfx1171", "gfx1172"]);
    assert!(members("gfx9-4-generic").contains(&"gfx950"));
    assert_eq!(target("gfx90a").generic(), None);
    assert_eq!(target("gfx906:sramecc+:xnack-").generic(), Some(target("gfx9-generic:xnack-")));
}

#[test]
fn invalid_targets_say_why() {
    for (text, reason) in [
        ("", "not a known processor"),
        ("gfx\x1b[2J", r#""gfx\u{1b}[2J" is not a known processor"#),
        ("gfx1100:xnack+", r#"gfx1100 has no feature "xnack""#),
        ("gfx906:turbo+", r#"no feature "turbo""#),
        ("gfx906:xnack", "must end in + or -"),
        ("gfx906:", "must end in + or -"),
        ("gfx906:xnack+:xnack-", "given twice"),
    ] {
        let message = text.parse::<TargetId>().unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn code_runs_where_processor_and_features_agree() {
    let gpu = target("gfx906:sramecc+:xnack-");
    for (code, verdict) in [
        ("gfx906", Ok(())),
        ("gfx906:xnack-", Ok(())),
        ("gfx906:sramecc+:xnack-", Ok(())),
        ("gfx9-generic", Ok(())),
        ("gfx906:xnack+", Err(Mismatch::Xnack)),
        ("gfx9-generic:xnack+", Err(Mismatch::Xnack)),
        ("gfx906:sramecc-", Err(Mismatch::Sramecc)),
        ("gfx900", Err(Mismatch::Processor)),
        ("gfx9-4-generic", Err(Mismatch::Processor)),
    ] {
        assert_eq!(target(code).runs_on(gpu), verdict, "{code}");
    }
}

#[test]
fn headers_give_version_and_target() {
    // No current compiler writes version 3, which has one bit for each feature.
    let v3 =
        |flags: u32| patched(&patched(SAMPLE_V4, ABI_VERSION, &[1]), FLAGS, &flags.to_le_bytes());
    for (file, version, id) in [
        (v3(0x02f), 3, "gfx906:sramecc-:xnack-"),
        (v3(0x12f), 3, "gfx906:sramecc-:xnack+"),
        (v3(0x22f), 3, "gfx906:sramecc+:xnack-"),
        (v3(0x02a), 3, "gfx803"),
        (SAMPLE_V4.to_vec(), 4, "gfx906:sramecc+:xnack-"),
        (SAMPLE_V5.to_vec(), 5, "gfx1100"),
        (GENERIC_V6.to_vec(), 6, "gfx11-generic"),
    ] {
        let object = CodeObject::parse(file).unwrap();
        assert_eq!((object.version(), object.target()), (version, target(id)));
    }
}

#[test]
fn generic_code_needs_a_member_and_a_version() {
    let object = CodeObject::for_gpu(GENERIC_V6, target("gfx1153")).unwrap();
    assert_eq!(object.generic_version(), 1);
    assert_eq!(
        object.check_compatible(target("gfx1030")).unwrap_err().to_string(),
        "the code object was built for gfx11-generic and the GPU is gfx1030: the processors differ"
    );
    assert!(matches!(
        CodeObject::for_gpu(&patched(GENERIC_V6, FLAGS + 3, &[0]), target("gfx1100")),
        Err(Error::Incompatible {
            mismatch: Mismatch::GenericVersion { found: 0, needed: 1, .. },
            ..
        })
    ));
}
