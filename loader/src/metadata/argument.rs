//! The metadata of one kernel argument.

use std::fmt;

use super::Reader;
use crate::{Error, Result};

/// Declares each kind once, with its spelling and the size that it must have.
macro_rules! value_kinds {
    ($($(#[$doc:meta])+ $kind:ident = $name:literal, $size:expr;)+) => {
        /// What an argument holds. It displays as the metadata spells it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ValueKind {
            $($(#[$doc])+ $kind,)+
        }

        impl ValueKind {
            /// The spelling in the metadata, such as `global_buffer`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)+
                }
            }

            pub(super) fn size(self) -> Option<u32> {
                match self {
                    $(Self::$kind => $size,)+
                }
            }

            fn from_name(name: &str) -> Self {
                match name {
                    $($name => Self::$kind,)+
                    _ if name.starts_with("hidden_") => Self::HiddenUnknown,
                    _ => Self::Unknown,
                }
            }
        }
    };
}

value_kinds! {
    /// Bytes that are copied as they are.
    ByValue = "by_value", None;
    /// A pointer to global or constant memory.
    GlobalBuffer = "global_buffer", Some(8);
    /// The LDS offset of a block whose size the caller chooses.
    DynamicSharedPointer = "dynamic_shared_pointer", Some(4);
    /// A pointer to a sampler descriptor.
    Sampler = "sampler", None;
    /// A pointer to an image descriptor.
    Image = "image", None;
    /// A pointer to an OpenCL pipe.
    Pipe = "pipe", None;
    /// A pointer to an OpenCL device queue.
    Queue = "queue", None;
    /// The id of the first work-item along x.
    HiddenGlobalOffsetX = "hidden_global_offset_x", Some(8);
    /// The id of the first work-item along y.
    HiddenGlobalOffsetY = "hidden_global_offset_y", Some(8);
    /// The id of the first work-item along z.
    HiddenGlobalOffsetZ = "hidden_global_offset_z", Some(8);
    /// The number of full work-groups along x.
    HiddenBlockCountX = "hidden_block_count_x", Some(4);
    /// The number of full work-groups along y.
    HiddenBlockCountY = "hidden_block_count_y", Some(4);
    /// The number of full work-groups along z.
    HiddenBlockCountZ = "hidden_block_count_z", Some(4);
    /// The size of a full work-group along x.
    HiddenGroupSizeX = "hidden_group_size_x", Some(2);
    /// The size of a full work-group along y.
    HiddenGroupSizeY = "hidden_group_size_y", Some(2);
    /// The size of a full work-group along z.
    HiddenGroupSizeZ = "hidden_group_size_z", Some(2);
    /// The size of the partial work-group, or 0, along x.
    HiddenRemainderX = "hidden_remainder_x", Some(2);
    /// The size of the partial work-group, or 0, along y.
    HiddenRemainderY = "hidden_remainder_y", Some(2);
    /// The size of the partial work-group, or 0, along z.
    HiddenRemainderZ = "hidden_remainder_z", Some(2);
    /// The number of dimensions of the grid.
    HiddenGridDims = "hidden_grid_dims", Some(2);
    /// Space that the kernel does not read.
    HiddenNone = "hidden_none", None;
    /// A pointer to the buffer of OpenCL's `printf`.
    HiddenPrintfBuffer = "hidden_printf_buffer", Some(8);
    /// A pointer to the buffer for calls to the host.
    HiddenHostcallBuffer = "hidden_hostcall_buffer", Some(8);
    /// A pointer to OpenCL's default device queue.
    HiddenDefaultQueue = "hidden_default_queue", Some(8);
    /// A pointer that links enqueued kernels to their parent.
    HiddenCompletionAction = "hidden_completion_action", Some(8);
    /// A pointer to the state of grid-wide barriers.
    HiddenMultigridSyncArg = "hidden_multigrid_sync_arg", Some(8);
    /// A pointer to the heap of the device's `malloc`.
    HiddenHeapV1 = "hidden_heap_v1", Some(8);
    /// The bytes of LDS that the dispatch adds to the kernel's own.
    HiddenDynamicLdsSize = "hidden_dynamic_lds_size", Some(4);
    /// The upper half of the scratch aperture's address.
    HiddenPrivateBase = "hidden_private_base", Some(4);
    /// The upper half of the LDS aperture's address.
    HiddenSharedBase = "hidden_shared_base", Some(4);
    /// A pointer to the queue.
    HiddenQueuePtr = "hidden_queue_ptr", Some(8);
    /// A hidden argument from a newer compiler.
    HiddenUnknown = "hidden_unknown", None;
    /// An explicit argument of a kind from a newer compiler.
    Unknown = "unknown", None;
}

impl ValueKind {
    /// Whether the runtime supplies the argument, and not the caller.
    pub fn is_hidden(self) -> bool {
        self.name().starts_with("hidden_")
    }
}

impl fmt::Display for ValueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The memory that a pointer argument points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressSpace {
    /// A work-item's scratch.
    Private,
    /// Global memory.
    Global,
    /// Global memory that does not change while the kernel runs.
    Constant,
    /// A work-group's LDS.
    Local,
    /// Any of global memory, LDS and scratch.
    Generic,
    /// The global data share.
    Region,
}

/// What a kernel does with the memory behind an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads.
    ReadOnly,
    /// It only writes.
    WriteOnly,
    /// It may do both.
    ReadWrite,
}

/// One argument of a kernel. Names and qualifiers are there only if the compiler kept them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// Its name in the source. It may hold control characters.
    pub name: Option<String>,
    /// Its type in the source, such as `float*`. It may hold control characters.
    pub type_name: Option<String>,
    /// Where it lies in the argument segment.
    pub offset: u32,
    /// Its size in bytes: 8 for a global buffer, 4 for an LDS pointer, and for each hidden kind
    /// the size that the ABI gives it.
    pub size: u32,
    /// What it holds.
    pub kind: ValueKind,
    /// Where a pointer points.
    pub address_space: Option<AddressSpace>,
    /// The access that the source declares, for an image or a pipe.
    pub access: Option<Access>,
    /// The access that the compiler found the kernel to make.
    pub actual_access: Option<Access>,
    /// The alignment of an LDS pointer's block, a power of two.
    pub pointee_align: Option<u32>,
    /// Whether it points to `const`.
    pub is_const: bool,
    /// Whether it is a `restrict` pointer.
    pub is_restrict: bool,
    /// Whether it points to `volatile`.
    pub is_volatile: bool,
}

impl Argument {
    /// An argument that no metadata describes.
    #[doc(hidden)]
    pub fn assumed(kind: ValueKind, offset: u32, size: u32) -> Self {
        Self {
            name: None,
            type_name: None,
            offset,
            size,
            kind,
            address_space: None,
            access: None,
            actual_access: None,
            pointee_align: None,
            is_const: false,
            is_restrict: false,
            is_volatile: false,
        }
    }

    /// Whether the metadata says that the kernel does not write through this argument.
    pub fn is_read_only(&self) -> bool {
        self.is_const
            || self.address_space == Some(AddressSpace::Constant)
            || self.actual_access.or(self.access) == Some(Access::ReadOnly)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (mut offset, mut size, mut kind) = (None, None, None);
        let (mut name, mut type_name, mut address_space) = (None, None, None);
        let (mut access, mut actual_access, mut pointee_align) = (None, None, None);
        let (mut is_const, mut is_restrict, mut is_volatile) = (false, false, false);
        reader.map(|key, reader| {
            match key {
                ".name" => name = Some(reader.string()?),
                ".type_name" => type_name = Some(reader.string()?),
                ".offset" => offset = Some(reader.integer()?),
                ".size" => size = Some(reader.integer()?),
                ".value_kind" => kind = Some(ValueKind::from_name(reader.str()?)),
                ".address_space" => address_space = Some(read_address_space(reader)?),
                ".access" => access = Some(read_access(reader)?),
                ".actual_access" => actual_access = Some(read_access(reader)?),
                ".pointee_align" => pointee_align = Some(reader.integer()?),
                ".is_const" => is_const = reader.flag()?,
                ".is_restrict" => is_restrict = reader.flag()?,
                ".is_volatile" => is_volatile = reader.flag()?,
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        let (Some(offset), Some(size), Some(kind)) = (offset, size, kind) else {
            return Err(Error::Metadata("an argument lacks its offset, size or kind".into()));
        };
        Ok(Self {
            name,
            type_name,
            offset,
            size,
            kind,
            address_space,
            access,
            actual_access,
            pointee_align,
            is_const,
            is_restrict,
            is_volatile,
        })
    }
}

fn read_address_space(reader: &mut Reader<'_>) -> Result<AddressSpace> {
    match reader.str()? {
        "private" => Ok(AddressSpace::Private),
        "global" => Ok(AddressSpace::Global),
        "constant" => Ok(AddressSpace::Constant),
        "local" => Ok(AddressSpace::Local),
        "generic" => Ok(AddressSpace::Generic),
        "region" => Ok(AddressSpace::Region),
        _ => Err(reader.expected("an address space")),
    }
}

fn read_access(reader: &mut Reader<'_>) -> Result<Access> {
    match reader.str()? {
        "read_only" => Ok(Access::ReadOnly),
        "write_only" => Ok(Access::WriteOnly),
        "read_write" => Ok(Access::ReadWrite),
        _ => Err(reader.expected("read_only, write_only or read_write")),
    }
}
