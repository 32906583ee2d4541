//! The metadata of one kernel.

use super::{Argument, Reader};
use crate::error::Quoted;
use crate::{Error, Result, limits};

/// When a kernel is meant to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelKind {
    /// When the program dispatches it.
    #[default]
    Normal,
    /// Once after loading, to construct global variables.
    Init,
    /// Once before unloading, to destroy them.
    Fini,
}

/// What the compiler says about a kernel. Counts that it leaves out are 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelMetadata {
    /// The kernel's name, mangled if it is C++. It may hold control characters.
    pub name: String,
    /// The symbol of its descriptor.
    pub symbol: String,
    /// When it is meant to run.
    pub kind: KernelKind,
    /// The source language, such as `OpenCL C`.
    pub language: Option<String>,
    /// The arguments, hidden ones included. They ascend, do not overlap, and lie within
    /// [`kernarg_segment_size`](Self::kernarg_segment_size).
    pub arguments: Vec<Argument>,
    /// Bytes of arguments.
    pub kernarg_segment_size: u32,
    /// The alignment of the arguments, a power of two.
    pub kernarg_segment_align: u32,
    /// Bytes of LDS for each work-group, without those that arguments ask for.
    pub group_segment_size: u32,
    /// Bytes of scratch for each work-item, without a dynamic call stack.
    pub private_segment_size: u32,
    /// Whether whoever dispatches the kernel must add a call stack to its scratch (S10).
    pub uses_dynamic_stack: bool,
    /// The lanes in a wave.
    pub wavefront_size: u32,
    /// Scalar registers used by a wave.
    pub sgpr_count: u32,
    /// Vector registers used by a work-item.
    pub vgpr_count: u32,
    /// Accumulation registers used by a work-item.
    pub agpr_count: u32,
    /// Scalar registers that the compiler spilled.
    pub sgpr_spill_count: u32,
    /// Vector registers that the compiler spilled.
    pub vgpr_spill_count: u32,
    /// The most work-items that a work-group may have.
    pub max_flat_workgroup_size: u32,
    /// The only work-group size that the kernel works with, if there is one.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether the grid must be a multiple of the work-group size.
    pub uniform_workgroup_size: bool,
    /// Whether a work-group may spread over both compute units of a work-group processor.
    pub workgroup_processor_mode: bool,
}

impl KernelMetadata {
    /// The arguments that the caller supplies.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| !argument.kind.is_hidden())
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let mut kernel = Self { kernarg_segment_align: 1, ..Self::default() };
        let before = reader.rest().len();
        reader.map(|key, reader| kernel.read_field(key, reader))?;
        let size = (before - reader.rest().len()) as u64;
        limits::check("the size of a kernel's metadata", size, limits::KERNEL_METADATA_SIZE)?;
        kernel.check().map_err(|reason| {
            Error::Metadata(format!("kernel {} {reason}", Quoted(&kernel.name)))
        })?;
        Ok(kernel)
    }

    fn read_field(&mut self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        match key {
            ".name" => self.name = reader.string()?,
            ".symbol" => self.symbol = reader.string()?,
            ".kind" => {
                self.kind = match reader.str()? {
                    "normal" => KernelKind::Normal,
                    "init" => KernelKind::Init,
                    "fini" => KernelKind::Fini,
                    _ => return Err(reader.expected("normal, init or fini")),
                }
            }
            ".language" => self.language = Some(reader.string()?),
            ".args" => {
                self.arguments.clear();
                reader.array(|reader| {
                    reader.arguments.add(1)?;
                    Argument::read(reader).map(|argument| self.arguments.push(argument))
                })?;
            }
            ".kernarg_segment_size" => self.kernarg_segment_size = reader.integer()?,
            // GCC writes 0 for a kernel without arguments.
            ".kernarg_segment_align" => self.kernarg_segment_align = reader.integer()?.max(1),
            ".group_segment_fixed_size" => self.group_segment_size = reader.integer()?,
            ".private_segment_fixed_size" => self.private_segment_size = reader.integer()?,
            ".uses_dynamic_stack" => self.uses_dynamic_stack = reader.flag()?,
            ".wavefront_size" => self.wavefront_size = reader.integer()?,
            ".sgpr_count" => self.sgpr_count = reader.integer()?,
            ".vgpr_count" => self.vgpr_count = reader.integer()?,
            ".agpr_count" => self.agpr_count = reader.integer()?,
            ".sgpr_spill_count" => self.sgpr_spill_count = reader.integer()?,
            ".vgpr_spill_count" => self.vgpr_spill_count = reader.integer()?,
            ".max_flat_workgroup_size" => self.max_flat_workgroup_size = reader.integer()?,
            ".reqd_workgroup_size" => {
                self.required_workgroup_size = Some(reader.integers()?).filter(|s| *s != [0; 3]);
            }
            ".uniform_work_group_size" => self.uniform_workgroup_size = reader.flag()?,
            ".workgroup_processor_mode" => self.workgroup_processor_mode = reader.flag()?,
            _ => reader.skip()?,
        }
        Ok(())
    }

    /// Checks what a runtime relies on when it lays out arguments.
    fn check(&self) -> std::result::Result<(), String> {
        if self.name.is_empty() || self.symbol.is_empty() {
            return Err("lacks a name or a symbol".into());
        }
        if !self.kernarg_segment_align.is_power_of_two() {
            return Err("has an argument alignment that is not a power of two".into());
        }
        let mut end = 0;
        for (index, argument) in self.arguments.iter().enumerate() {
            let Argument { offset, size, kind, .. } = *argument;
            let fault =
                |fault: &str| Err(format!("has an argument ({index}, {kind}) that {fault}"));
            if u64::from(offset) < end {
                return fault("overlaps the one before it");
            }
            end = u64::from(offset) + u64::from(size);
            if end > self.kernarg_segment_size.into() {
                return fault("lies outside the argument segment");
            }
            if let Some(expected) = kind.size().filter(|&expected| expected != size) {
                return fault(&format!("has {size} bytes, not {expected}"));
            }
            if argument.pointee_align.is_some_and(|align| !align.is_power_of_two()) {
                return fault("points to an alignment that is not a power of two");
            }
        }
        Ok(())
    }
}
