//! Instruction sets. A handle spells out its target, so equal targets have equal handles.

use hsa_core::machine::{Chip, FBARRIERS, WORKGROUP_SIZE, grid_limits};
use hsa_loader::{Feature, Processor, TargetId};

use crate::ffi::{Answer, answer, terminated};
use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Status};

const FEATURES: [Feature; 4] = [Feature::Unsupported, Feature::Any, Feature::Off, Feature::On];

pub fn handle(target: TargetId) -> Handle {
    let processor = Processor::all().take_while(|&other| other != target.processor()).count();
    let feature = |setting| FEATURES.iter().take_while(|&&other| other != setting).count() as u32;
    Handle::new(
        Kind::Isa,
        processor as u64,
        feature(target.xnack()) << 2 | feature(target.sramecc()),
    )
}

pub fn target(isa: Handle) -> Outcome<TargetId> {
    let decoded = isa.parts(Kind::Isa).and_then(|(processor, features)| {
        let target = TargetId::new(Processor::all().nth(processor as usize)?);
        let [xnack, sramecc] = [features >> 2, features].map(|bits| FEATURES[bits as usize & 3]);
        Some(target.with_xnack(xnack).with_sramecc(sramecc))
    });
    Ok(decoded.filter(|&target| handle(target) == isa).ok_or(Status::INVALID_ISA)?)
}

/// The lanes in a wave, as compilers choose them by default.
pub fn wavefront(target: TargetId) -> Handle {
    Handle::new(Kind::Wavefront, if Chip::has_wave32(target.processor()) { 32 } else { 64 }, 0)
}

pub fn of_wavefront(wavefront: Handle, attribute: u32, value: &Answer) -> Outcome {
    let lanes = wavefront.number(Kind::Wavefront).filter(|lanes| matches!(lanes, 32 | 64));
    let lanes = lanes.ok_or(Status::INVALID_WAVEFRONT)?;
    answer!(attribute, value, {
        0 SIZE => lanes as u32,
    })
}

pub fn get(target: TargetId, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        0 NAME_LENGTH => target.isa_name().len() as u32 + 1,
        1 NAME => *terminated(&target.isa_name()),
        2 CALL_CONVENTION_COUNT => 1_u32,
        // HSAIL's one calling convention is the same on every chip.
        3 CALL_CONVENTION_INFO_WAVEFRONT_SIZE => 64_u32,
        4 CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT => 40_u32,
        5 MACHINE_MODELS => [false, true],
        6 PROFILES => [true, false],
        7 DEFAULT_FLOAT_ROUNDING_MODES => [false, false, true],
        8 BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => [false, false, true],
        9 FAST_F16_OPERATION => Chip::has_fast_f16(target.processor()),
        12 WORKGROUP_MAX_DIM => [WORKGROUP_SIZE as u16; 3],
        13 WORKGROUP_MAX_SIZE => WORKGROUP_SIZE,
        14 GRID_MAX_DIM => grid_limits(target.processor()),
        16 GRID_MAX_SIZE => u64::MAX,
        17 FBARRIER_MAX_SIZE => FBARRIERS,
    })
}
