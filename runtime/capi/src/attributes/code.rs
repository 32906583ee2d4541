//! The attributes of code objects, executables and their symbols.

use std::ops::RangeInclusive;

use hsa_loader::{CodeObject, KernelDescriptor, Symbol};

use super::{MACHINE_MODEL_LARGE, PROFILE_BASE, ROUND_TO_NEAREST, isa};
use crate::code::{Definition, Executable, LoadedObject};
use crate::ffi::{Answer, answer, padded};
use crate::handle::Handle;
use crate::status::{Outcome, Status};

pub const STORAGE_MEMORY: u32 = 2;

/// Attributes of symbols that only variables have, and some that only kernels have.
pub const OF_VARIABLES: RangeInclusive<u32> = 6..=10;
const OF_KERNELS: RangeInclusive<u32> = 11..=15;

/// Packets need no more of their arguments (A4).
const KERNARG_ALIGNMENT: u32 = 16;

pub fn of_object(object: &CodeObject<'_>, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        0 VERSION => padded::<64>(&format!("{}.0", object.version())),
        1 TYPE => 0,
        2 ISA => isa::handle(object.target()),
        3 MACHINE_MODEL => MACHINE_MODEL_LARGE,
        4 PROFILE => PROFILE_BASE,
        5 DEFAULT_FLOAT_ROUNDING_MODE => ROUND_TO_NEAREST,
    })
}

pub fn of_executable(executable: &Executable, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        1 PROFILE => executable.profile,
        2 STATE => u32::from(executable.is_frozen()),
        3 DEFAULT_FLOAT_ROUNDING_MODE => executable.rounding_mode,
    })
}

pub fn of_loaded(loaded: &LoadedObject, attribute: u32, value: &Answer) -> Outcome {
    let has_agent = loaded.agent != Handle::NULL;
    answer!(attribute, value, {
        1 EXECUTABLE => loaded.executable,
        2 KIND => 1 + u32::from(has_agent),
        3 AGENT if has_agent => loaded.agent,
        4 CODE_OBJECT_STORAGE_TYPE => STORAGE_MEMORY,
        5 CODE_OBJECT_STORAGE_MEMORY_BASE => loaded.storage,
        6 CODE_OBJECT_STORAGE_MEMORY_SIZE => loaded.storage_size,
        8 LOAD_DELTA => loaded.delta(),
        9 LOAD_BASE => loaded.address(),
        10 LOAD_SIZE => loaded.code.symbols.image_size(),
        11 URI_LENGTH => loaded.uri().len() as u32,
        12 URI => *loaded.uri(),
    })
}

/// An attribute of the symbol with this index.
#[inline]
pub fn of_loaded_symbol(
    loaded: &LoadedObject,
    index: u32,
    attribute: u32,
    value: &Answer,
) -> Outcome {
    let (symbols, invalid) = (&loaded.code.symbols, Status::INVALID_EXECUTABLE_SYMBOL);
    let offset = symbols.data_offset(index).ok_or(invalid)?;
    answer!(attribute, value, {
        21 VARIABLE_ADDRESS | 22 KERNEL_OBJECT => loaded.address() + offset,
        _ => match symbols.descriptor(index) {
            Some(descriptor) if OF_KERNELS.contains(&attribute) => of_kernel(descriptor, attribute, value),
            descriptor => {
                let (symbol, alignment) = (symbols.symbol_at(index).ok_or(invalid)?, symbols.image_alignment());
                Described::new(symbol, descriptor, alignment, Some(loaded)).get(attribute, value)
            }
        },
    })
}

fn of_kernel(descriptor: &KernelDescriptor, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        11 KERNEL_KERNARG_SEGMENT_SIZE => descriptor.kernarg_size,
        12 KERNEL_KERNARG_SEGMENT_ALIGNMENT => KERNARG_ALIGNMENT,
        13 KERNEL_GROUP_SEGMENT_SIZE => descriptor.group_segment_size,
        14 KERNEL_PRIVATE_SEGMENT_SIZE => descriptor.private_segment_size,
        15 KERNEL_DYNAMIC_CALLSTACK => descriptor.uses_dynamic_stack(),
        19 KERNEL_WAVEFRONT_SIZE => descriptor.wavefront_size(),
    })
}

/// What both kinds of symbol handle lead to.
pub struct Described<'a> {
    name: &'a str,
    weak: bool,
    /// The agent and the address, once it is loaded.
    place: Option<(Handle, u64)>,
    details: Details<'a>,
}

enum Details<'a> {
    Kernel(&'a KernelDescriptor),
    Variable { bytes: u32, alignment: u32, in_read_only_segment: bool, constant: bool },
}

impl<'a> Described<'a> {
    pub fn new(
        symbol: Symbol<'a>,
        descriptor: Option<&'a KernelDescriptor>,
        image_alignment: u64,
        loaded: Option<&LoadedObject>,
    ) -> Self {
        let offset = symbol.offset.unwrap_or(0);
        let details = match descriptor {
            Some(descriptor) => Details::Kernel(descriptor),
            None => Details::Variable {
                bytes: symbol.size.try_into().unwrap_or(u32::MAX),
                // The file does not say what the source asked for, so this is what the address has.
                alignment: 1 << (offset | image_alignment).trailing_zeros(),
                in_read_only_segment: false,
                constant: !symbol.writable,
            },
        };
        let place = loaded.map(|loaded| (loaded.agent, loaded.address() + offset));
        Self { name: symbol.name, weak: symbol.weak, place, details }
    }

    pub fn defined(definition: &'a Definition) -> Self {
        let details = Details::Variable {
            bytes: 0,
            alignment: 0,
            in_read_only_segment: definition.read_only,
            constant: false,
        };
        let place = Some((definition.agent, definition.address));
        Self { name: &definition.name, weak: false, place, details }
    }

    pub fn get(&self, attribute: u32, value: &Answer) -> Outcome {
        let parts = || self.name.rsplit_once("::").unwrap_or(("", self.name));
        let (module, name) = (|| parts().0, || parts().1);
        let place = || self.place.ok_or(Status::INVALID_ARGUMENT);
        answer!(attribute, value, {
            0 TYPE => u32::from(matches!(self.details, Details::Kernel(..))),
            1 NAME_LENGTH => name().len() as u32,
            2 NAME => *name(),
            3 MODULE_NAME_LENGTH => module().len() as u32,
            4 MODULE_NAME => *module(),
            5 LINKAGE => u32::from(!self.weak),
            17 IS_DEFINITION => true,
            18 KERNEL_CALL_CONVENTION => 0_u32,
            20 AGENT => place()?.0,
            21 VARIABLE_ADDRESS | 22 KERNEL_OBJECT => place()?.1,
            _ => self.of_kind(attribute, value),
        })
    }

    fn of_kind(&self, attribute: u32, value: &Answer) -> Outcome {
        match self.details {
            Details::Kernel(descriptor) => of_kernel(descriptor, attribute, value),
            Details::Variable { bytes, alignment, in_read_only_segment, constant } => {
                let is_shared = self.place.is_some_and(|(agent, _)| agent == Handle::NULL);
                answer!(attribute, value, {
                    6 VARIABLE_ALLOCATION => u32::from(is_shared),
                    7 VARIABLE_SEGMENT => u32::from(in_read_only_segment),
                    8 VARIABLE_ALIGNMENT => alignment,
                    9 VARIABLE_SIZE => bytes,
                    10 VARIABLE_IS_CONST => constant,
                })
            }
        }
    }
}
