//! AMD's loader extension. Its functions are not symbols: clients get them in a table.

use zerocopy::{Immutable, IntoBytes};

use super::prelude::*;
use crate::attributes::code::{self as attributes, STORAGE_MEMORY};
use crate::code::{CodeReader, LoadedObject};

pub const MINOR_VERSION: u16 = 3;
/// How much of the table each minor version has.
pub const FUNCTIONS_IN_VERSION: [usize; MINOR_VERSION as usize + 1] = [3, 5, 6, 7];

pub fn table() -> [usize; 7] {
    [
        hsa_ven_amd_loader_query_host_address as *const (),
        hsa_ven_amd_loader_query_segment_descriptors as _,
        hsa_ven_amd_loader_query_executable as _,
        hsa_ven_amd_loader_executable_iterate_loaded_code_objects as _,
        hsa_ven_amd_loader_loaded_code_object_get_info as _,
        hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size as _,
        hsa_ven_amd_loader_iterate_executables as _,
    ]
    .map(|function| function as usize)
}

/// `hsa_ven_amd_loader_segment_descriptor_t`. An object's whole image counts as one segment.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Segment {
    agent: Handle,
    executable: Handle,
    storage_type: u32,
    padding: u32,
    storage_base: Address,
    storage_size: usize,
    storage_offset: u64,
    base: Address,
    size: u64,
}

impl Segment {
    fn new(loaded: &LoadedObject) -> Self {
        Self {
            agent: loaded.agent,
            executable: loaded.executable,
            storage_type: STORAGE_MEMORY,
            padding: 0,
            storage_base: loaded.storage,
            storage_size: loaded.storage_size,
            storage_offset: loaded
                .code
                .symbols
                .segments()
                .first()
                .map_or(0, |first| first.file_offset),
            base: loaded.address(),
            size: loaded.code.symbols.image_size(),
        }
    }
}

exports!(
    #[in_table]
    fn hsa_ven_amd_loader_query_host_address(
        hsa: &Library,
        address: Address,
        host: Option<Out<Address>>,
    ) -> Outcome {
        required(host)?.set(hsa.code.loaded_at(address)?.host_address(&hsa.session, address)?)
    }

    #[in_table]
    fn hsa_ven_amd_loader_query_segment_descriptors(
        hsa: &Library,
        segments: Option<Answer>,
        count: Option<Out<usize>>,
    ) -> Outcome {
        let count = required(count)?;
        Status::INVALID_ARGUMENT.unless(segments.is_some() == (count.get() != 0))?;
        let all: Vec<Segment> =
            hsa.code.loaded.by_handle.all().iter().map(|(_, it)| Segment::new(it)).collect();
        let Some(segments) = segments else { return count.set(all.len()) };
        Status::INCOMPATIBLE_ARGUMENTS.unless(count.get() == all.len())?;
        segments.put(all.as_slice())
    }

    #[in_table]
    fn hsa_ven_amd_loader_query_executable(
        hsa: &Library,
        address: Address,
        executable: Option<Out<Handle>>,
    ) -> Outcome {
        required(executable)?.set(hsa.code.loaded_at(address)?.executable)
    }

    #[in_table]
    fn hsa_ven_amd_loader_executable_iterate_loaded_code_objects(
        hsa: &Library,
        executable: Handle,
        visit: VisitPart,
        data: Address,
    ) -> Outcome {
        let objects = hsa.code.executables.get(executable)?.objects();
        visit_parts(executable, objects.iter().map(|loaded| loaded.handle), visit, data)
    }

    #[in_table]
    fn hsa_ven_amd_loader_loaded_code_object_get_info(
        hsa: &Library,
        loaded: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_loaded(&*hsa.code.loaded.by_handle.get(loaded)?, attribute, &value)
    }

    #[in_table]
    fn hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(
        hsa: &Library,
        file: i32,
        offset: u64,
        bytes: u64,
        reader: Option<Out<Handle>>,
    ) -> Outcome {
        required(reader)?
            .set(hsa.code.readers.add(CodeReader::from_file(file, Some((offset, bytes)))?))
    }

    #[in_table]
    fn hsa_ven_amd_loader_iterate_executables(
        hsa: &Library,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        visit_all(hsa.code.executables.all().into_iter().map(|(handle, _)| handle), visit, data)
    }
);
