//! Starting and stopping, the system's attributes, and extensions.

use std::ffi::{CStr, c_char};

use zerocopy::IntoBytes;

use super::prelude::*;
use crate::attributes::system::{self, EXTENSIONS, IMAGES_EXTENSION, LOADER_EXTENSION};
use crate::failures::SystemHandler;

fn extension_name(extension: u16) -> Outcome<&'static CStr> {
    Ok(match extension {
        0 => c"HSA_EXTENSION_FINALIZER",
        1 => c"HSA_EXTENSION_IMAGES",
        2 => c"HSA_EXTENSION_PERFORMANCE_COUNTERS",
        3 => c"HSA_EXTENSION_PROFILING_EVENTS",
        0x200 => c"HSA_EXTENSION_AMD_PROFILER",
        0x201 => c"HSA_EXTENSION_AMD_LOADER",
        0x202 => c"HSA_EXTENSION_AMD_AQLPROFILE",
        0x203 => c"HSA_EXTENSION_AMD_PC_SAMPLING",
        _ => return Err(Status::INVALID_ARGUMENT.into()),
    })
}

/// The highest minor version of an extension's major version, if this runtime has that.
fn highest_minor(extension: u16, major: u16) -> Outcome<Option<u16>> {
    extension_name(extension)?;
    let minor = if extension == LOADER_EXTENSION { super::loader::MINOR_VERSION } else { 0 };
    Ok((major == 1 && EXTENSIONS.contains(&extension)).then_some(minor))
}

fn highest_minor_on(
    hsa: &Library,
    agent: Handle,
    extension: u16,
    major: u16,
) -> Outcome<Option<u16>> {
    let minor = highest_minor(extension, major)?;
    Ok(if hsa.agents.get(agent)?.is_cpu() { None } else { minor })
}

fn report_minor(found: Option<u16>, minor: Option<Out<u16>>, result: Option<Out<bool>>) -> Outcome {
    let (minor, result) = (required(minor)?, required(result)?);
    found.map_or(Ok(()), |found| minor.set(found))?;
    result.set(found.is_some())
}

fn write_table(extension: u16, major: u16, bytes: usize, table: Option<Answer>) -> Outcome {
    let table = required(table)?;
    Status::INVALID_ARGUMENT.unless(bytes != 0)?;
    let functions: &[usize] = match (extension, major) {
        (IMAGES_EXTENSION, 1) => &super::images::table(),
        (LOADER_EXTENSION, 1) => &super::loader::table(),
        _ => {
            let why = format_args!("extension {extension:#x} has no table of version {major}");
            return Err(Status::ERROR.because(why).routine());
        }
    };
    table.put(&functions.as_bytes()[..bytes.min(size_of_val(functions))])
}

exports!(
    // Clients ask for the text of a failed `hsa_init`, so this needs no running library.
    fn hsa_status_string(status: Status, text: Option<Out<*const c_char>>) -> Outcome {
        required(text)?.set(required(status.text())?.as_ptr())
    }

    fn hsa_system_get_info(hsa: &Library, attribute: u32, value: Option<Answer>) -> Outcome {
        system::get(&hsa.session, attribute, &required(value)?)
    }

    fn hsa_extension_get_name(
        _hsa: &Library,
        extension: u16,
        name: Option<Out<*const c_char>>,
    ) -> Outcome {
        required(name)?.set(extension_name(extension)?.as_ptr())
    }

    fn hsa_system_extension_supported(
        _hsa: &Library,
        extension: u16,
        major: u16,
        minor: u16,
        result: Option<Out<bool>>,
    ) -> Outcome {
        required(result)?.set(highest_minor(extension, major)? >= Some(minor))
    }

    fn hsa_system_major_extension_supported(
        _hsa: &Library,
        extension: u16,
        major: u16,
        minor: Option<Out<u16>>,
        result: Option<Out<bool>>,
    ) -> Outcome {
        report_minor(highest_minor(extension, major)?, minor, result)
    }

    fn hsa_agent_extension_supported(
        hsa: &Library,
        extension: u16,
        agent: Handle,
        major: u16,
        minor: u16,
        result: Option<Out<bool>>,
    ) -> Outcome {
        required(result)?.set(highest_minor_on(hsa, agent, extension, major)? >= Some(minor))
    }

    fn hsa_agent_major_extension_supported(
        hsa: &Library,
        extension: u16,
        agent: Handle,
        major: u16,
        minor: Option<Out<u16>>,
        result: Option<Out<bool>>,
    ) -> Outcome {
        report_minor(highest_minor_on(hsa, agent, extension, major)?, minor, result)
    }

    fn hsa_system_get_extension_table(
        _hsa: &Library,
        extension: u16,
        major: u16,
        minor: u16,
        table: Option<Answer>,
    ) -> Outcome {
        extension_name(extension)?;
        let versions: &[usize] = match extension {
            IMAGES_EXTENSION => &super::images::FUNCTIONS_IN_VERSION,
            _ => &super::loader::FUNCTIONS_IN_VERSION,
        };
        let functions = versions.get(usize::from(minor));
        write_table(extension, major, required(functions)? * size_of::<usize>(), table)
    }

    fn hsa_system_get_major_extension_table(
        _hsa: &Library,
        extension: u16,
        major: u16,
        bytes: usize,
        table: Option<Answer>,
    ) -> Outcome {
        write_table(extension, major, bytes, table)
    }

    fn hsa_amd_register_system_event_handler(
        hsa: &Library,
        handler: Option<SystemHandler>,
        data: Address,
    ) -> Outcome {
        hsa.system_handlers.add(required(handler)?, data);
        Ok(())
    }
);
