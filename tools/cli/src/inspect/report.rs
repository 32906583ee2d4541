//! What `hsa inspect` reports. The field names are those of `--json`.

use std::fmt::Display;

use hsa_core::machine::{Demand, Limit, Occupancy, occupancy};
use hsa_loader::{Argument, Error, Kernel, KernelMetadata, Processor, TargetId, ValueKind};
use serde::{Serialize, Serializer};

use super::verdict::Verdict;

/// Past this many, unreadable parts are only counted, and skipped ones share a reason.
const LISTED_ERRORS: usize = 100;

#[derive(Serialize)]
#[serde(remote = "Occupancy")]
struct OccupancyFields {
    waves_per_simd: u32,
    max_waves_per_simd: u32,
    #[serde(serialize_with = "limit_names")]
    limited_by: Vec<Limit>,
}

fn limit_names<S: Serializer>(limits: &[Limit], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(limits.iter().map(|limit| match limit {
        Limit::Vgprs => "vgprs",
        Limit::Sgprs => "sgprs",
        Limit::Lds => "lds",
        Limit::WorkGroupSize => "group_size",
    }))
}

fn displayed<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// Its `undefined` symbols and its `kernels` follow.
#[derive(Serialize)]
pub struct ObjectReport {
    /// Where it, or the bundle that holds it, starts in the file.
    pub offset: usize,
    #[serde(serialize_with = "displayed")]
    pub target: TargetId,
    pub version: u8,
    pub size_bytes: u64,
}

#[derive(Serialize)]
pub struct Undefined<'a> {
    pub symbol: &'a str,
    pub weak: bool,
}

/// What the descriptor says, which is what the hardware acts on.
#[derive(Serialize)]
pub struct KernelReport {
    pub name: String,
    pub symbol: String,
    pub wave_size: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    /// Why its metadata cannot be read. The code loads all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_error: Option<String>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

/// What only the metadata says. Hand-written assembly may have none.
#[derive(Serialize)]
pub struct Details {
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    pub vgpr_spills: u32,
    pub sgpr_spills: u32,
    pub max_group_size: u32,
    pub required_group_size: Option<[u32; 3]>,
    pub host_calls: bool,
    #[serde(with = "OccupancyFields")]
    pub occupancy: Occupancy,
    pub argument_bytes: u32,
    pub arguments: Vec<ArgumentReport>,
}

#[derive(Serialize)]
pub struct ArgumentReport {
    pub offset: u32,
    pub size_bytes: u32,
    #[serde(serialize_with = "displayed")]
    pub kind: ValueKind,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub read_only: bool,
}

impl KernelReport {
    /// Occupancy is that `on` a processor, which matters for generic code.
    pub fn new(
        name: String,
        kernel: Kernel,
        metadata: Result<KernelMetadata, Error>,
        on: Processor,
    ) -> Self {
        let error = metadata.as_ref().err().filter(|it| !matches!(it, Error::NoKernelMetadata(_)));
        let (metadata_error, metadata) = (error.map(Error::to_string), metadata.ok());
        let descriptor = kernel.descriptor;
        Self {
            name,
            symbol: kernel.name.into(),
            wave_size: descriptor.wavefront_size(),
            lds_bytes: descriptor.group_segment_size,
            scratch_bytes: descriptor.private_segment_size,
            dynamic_stack: descriptor.uses_dynamic_stack()
                || metadata.as_ref().is_some_and(|metadata| metadata.uses_dynamic_stack),
            metadata_error,
            details: metadata.map(|metadata| Details::new(kernel, metadata, on)),
        }
    }
}

impl Details {
    fn new(Kernel { descriptor, .. }: Kernel, metadata: KernelMetadata, on: Processor) -> Self {
        let required = metadata.required_workgroup_size;
        let found = occupancy(on, Demand::of(&descriptor, &metadata));
        let describe = |argument: Argument| ArgumentReport {
            offset: argument.offset,
            size_bytes: argument.size,
            kind: argument.kind,
            read_only: argument.is_read_only(),
            name: argument.name,
            type_name: argument.type_name,
        };
        Self {
            vgprs: metadata.vgpr_count,
            agprs: metadata.agpr_count,
            sgprs: metadata.sgpr_count,
            vgpr_spills: metadata.vgpr_spill_count,
            sgpr_spills: metadata.sgpr_spill_count,
            max_group_size: metadata.max_flat_workgroup_size,
            required_group_size: required,
            host_calls: (metadata.arguments.iter())
                .any(|argument| argument.kind == ValueKind::HiddenHostcallBuffer),
            occupancy: found,
            argument_bytes: metadata.kernarg_segment_size,
            arguments: metadata.arguments.into_iter().map(describe).collect(),
        }
    }
}

/// What follows the code objects.
#[derive(Default, Serialize)]
pub struct Summary {
    pub targets: Vec<TargetReport>,
    pub skipped: Vec<Skipped>,
    /// The files that were written.
    pub extracted: Vec<String>,
    pub errors: Vec<Unreadable>,
    pub unlisted_errors: usize,
    pub verdicts: Vec<Verdict>,
    /// Why there is no GPU to give a verdict for.
    pub no_verdict: Option<String>,
}

#[derive(Serialize)]
pub struct TargetReport {
    #[serde(serialize_with = "displayed")]
    pub target: TargetId,
    pub objects: usize,
    /// Those that `--kernel` chooses. `None` if `--target` leaves this target out.
    pub kernels: Option<usize>,
}

/// Sound code that is not described.
#[derive(Serialize)]
pub struct Skipped {
    pub reason: String,
    pub objects: usize,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub offset: usize,
    pub error: String,
}

impl Summary {
    /// Returns how many objects the target has now.
    pub fn add(&mut self, target: TargetId, kernels: Option<usize>) -> usize {
        let Some(known) = self.targets.iter_mut().find(|known| known.target == target) else {
            self.targets.push(TargetReport { target, objects: 1, kernels });
            return 1;
        };
        known.kernels = kernels.map(|kernels| kernels + known.kernels.unwrap_or(0));
        known.objects += 1;
        known.objects
    }

    pub fn skip(&mut self, mut reason: String) {
        if self.skipped.len() >= LISTED_ERRORS {
            reason = "for further reasons".to_owned();
        }
        match self.skipped.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.objects += 1,
            None => self.skipped.push(Skipped { reason, objects: 1 }),
        }
    }

    pub fn add_error(&mut self, offset: usize, error: &Error) {
        match self.errors.len() {
            LISTED_ERRORS => self.unlisted_errors += 1,
            _ => self.errors.push(Unreadable { offset, error: error.to_string() }),
        }
    }
}
