//! Executables and their symbols.

use super::prelude::*;
use crate::attributes::code::{self as attributes, Described};
use crate::code::{Definition, LoadedObject, claims_to_be_kernel, qualified};
use crate::library::{is_running, running};

/// `hsa_default_float_rounding_mode_t` and `hsa_executable_state_t`.
const DEFAULT_ROUNDING: u32 = 0;
const FROZEN: u32 = 1;

type VisitAgentSymbol = extern "C-unwind" fn(Handle, Handle, Handle, Address) -> Status;

fn load(
    hsa: &Library,
    executable: Handle,
    agent: Option<Handle>,
    reader: Handle,
    loaded: Option<Out<Handle>>,
) -> Outcome {
    let (executable, reader) =
        (hsa.code.executables.get(executable)?, hsa.code.readers.get(reader)?);
    let agent = agent.map(|agent| hsa.agents.get(agent)).transpose()?;
    let handle =
        executable.load(&hsa.session, &hsa.code.loaded, agent, reader.bytes(), Some(&reader))?;
    hsa.trace.iter().for_each(|trace| trace.code_is_loaded(handle));
    loaded.map_or(Ok(()), |loaded| loaded.set(handle))
}

fn define(
    hsa: &Library,
    executable: Handle,
    agent: Option<Handle>,
    name: &Text,
    address: Address,
    read_only: bool,
) -> Outcome {
    let (name, executable) =
        (required(name.get())?.into_owned(), hsa.code.executables.get(executable)?);
    let agent = agent.map_or(Ok(Handle::NULL), |agent| hsa.agents.get(agent).map(|_| agent))?;
    executable.define(Definition { name, agent, address, read_only })
}

fn visit_symbols(
    hsa: &Library,
    executable: Handle,
    wanted: impl Fn(Handle) -> bool,
    visit: VisitPart,
    data: Address,
) -> Outcome {
    let (found, visit) = (hsa.code.executables.get(executable)?, required(visit)?);
    found.visit_symbols(wanted, move |symbol| visit(executable, symbol, data))
}

#[inline(never)]
fn describe_symbol(symbol: Handle, attribute: u32, value: Option<Answer>) -> Outcome {
    let (hsa, invalid) = (running()?, Status::INVALID_EXECUTABLE_SYMBOL);
    let value = required(value)?;
    let answer = |loaded: &LoadedObject, part| {
        let index = loaded.symbol_index(part).ok_or(invalid)?;
        attributes::of_loaded_symbol(loaded, index, attribute, &value)
    };
    if let Some(outcome) = hsa.code.loaded.by_handle.with_owner_of(symbol, Kind::Symbol, answer) {
        return outcome;
    }
    let (executable, place) =
        hsa.code.executables.owner_of(symbol, Kind::Definition).ok_or(invalid)?;
    Described::defined(&executable.definition(place).ok_or(invalid)?).get(attribute, &value)
}

/// Loading has checked everything, so whatever exists is valid.
fn validate(hsa: &Library, executable: Handle, result: Option<Out<u32>>) -> Outcome {
    let result = required(result)?;
    hsa.code.executables.get(executable).and_then(|_| result.set(0))
}

exports!(
    fn hsa_executable_create(
        hsa: &Library,
        profile: u32,
        state: u32,
        _options: Text,
        executable: Option<Out<Handle>>,
    ) -> Outcome {
        check_profile(profile)?;
        Status::INVALID_ARGUMENT.unless(state <= FROZEN)?;
        let (executable, created) =
            (required(executable)?, hsa.code.create_executable(profile, DEFAULT_ROUNDING));
        if state == FROZEN {
            created.freeze()?;
        }
        executable.set(created.handle)
    }

    fn hsa_executable_create_alt(
        hsa: &Library,
        profile: u32,
        rounding_mode: u32,
        _options: Text,
        executable: Option<Out<Handle>>,
    ) -> Outcome {
        check_profile(profile)?;
        Status::INVALID_ARGUMENT.unless(rounding_mode <= 2)?;
        required(executable)?.set(hsa.code.create_executable(profile, rounding_mode).handle)
    }

    fn hsa_executable_destroy(hsa: &Library, executable: Handle) -> Outcome {
        hsa.code.destroy_executable(executable)
    }

    fn hsa_executable_load_agent_code_object(
        hsa: &Library,
        executable: Handle,
        agent: Handle,
        reader: Handle,
        _options: Text,
        loaded: Option<Out<Handle>>,
    ) -> Outcome {
        load(hsa, executable, Some(agent), reader, loaded)
    }

    fn hsa_executable_load_program_code_object(
        hsa: &Library,
        executable: Handle,
        reader: Handle,
        _options: Text,
        loaded: Option<Out<Handle>>,
    ) -> Outcome {
        load(hsa, executable, None, reader, loaded)
    }

    fn hsa_executable_load_code_object(
        hsa: &Library,
        executable: Handle,
        agent: Handle,
        object: Handle,
        _options: Text,
    ) -> Outcome {
        let (executable, object) =
            (hsa.code.executables.get(executable)?, hsa.code.objects.get(object)?);
        executable
            .load(
                &hsa.session,
                &hsa.code.loaded,
                Some(hsa.agents.get(agent)?),
                object.bytes(),
                None,
            )
            .map(drop)
    }

    fn hsa_executable_freeze(hsa: &Library, executable: Handle, _options: Text) -> Outcome {
        hsa.code.executables.get(executable)?.freeze()
    }

    fn hsa_executable_get_info(
        hsa: &Library,
        executable: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_executable(&*hsa.code.executables.get(executable)?, attribute, &value)
    }

    fn hsa_executable_global_variable_define(
        hsa: &Library,
        executable: Handle,
        name: Text,
        address: Address,
    ) -> Outcome {
        define(hsa, executable, None, &name, address, false)
    }

    fn hsa_executable_agent_global_variable_define(
        hsa: &Library,
        executable: Handle,
        agent: Handle,
        name: Text,
        address: Address,
    ) -> Outcome {
        define(hsa, executable, Some(agent), &name, address, false)
    }

    fn hsa_executable_readonly_variable_define(
        hsa: &Library,
        executable: Handle,
        agent: Handle,
        name: Text,
        address: Address,
    ) -> Outcome {
        define(hsa, executable, Some(agent), &name, address, true)
    }

    fn hsa_executable_validate(
        hsa: &Library,
        executable: Handle,
        result: Option<Out<u32>>,
    ) -> Outcome {
        validate(hsa, executable, result)
    }

    fn hsa_executable_validate_alt(
        hsa: &Library,
        executable: Handle,
        _options: Text,
        result: Option<Out<u32>>,
    ) -> Outcome {
        validate(hsa, executable, result)
    }

    fn hsa_executable_get_symbol(
        hsa: &Library,
        executable: Handle,
        module: Text,
        name: Text,
        agent: Handle,
        _call_convention: i32,
        symbol: Option<Out<Handle>>,
    ) -> Outcome {
        let (name, symbol) =
            (qualified(module.get().as_deref(), &required(name.get())?), required(symbol)?);
        let executable = hsa.code.executables.get(executable)?;
        let found = [Handle::NULL, agent]
            .into_iter()
            .find_map(|agent| executable.symbol(agent, name.as_bytes()));
        symbol.set(found.ok_or(Status::INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_get_symbol_by_name(
        hsa: &Library,
        executable: Handle,
        name: Text,
        agent: In<Handle>,
        symbol: Option<Out<Handle>>,
    ) -> Outcome {
        let (name, symbol) = (required(name.as_c_str())?, required(symbol)?);
        let found = hsa
            .code
            .executables
            .get(executable)?
            .symbol(agent.get().unwrap_or(Handle::NULL), name.to_bytes());
        symbol.set(found.ok_or(Status::INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_symbol_get_info(
        symbol: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        // For each of an executable's kernels, HIP 6 asks all of them whether they are constants. A
        // stale handle is refused too, so this needs no look-up.
        if attributes::OF_VARIABLES.contains(&attribute)
            && claims_to_be_kernel(symbol)
            && is_running()
        {
            return Err(Status::INVALID_ARGUMENT.into());
        }
        describe_symbol(symbol, attribute, value)
    }

    fn hsa_executable_iterate_symbols(
        hsa: &Library,
        executable: Handle,
        visit: VisitPart,
        data: Address,
    ) -> Outcome {
        visit_symbols(hsa, executable, |_| true, visit, data)
    }

    fn hsa_executable_iterate_program_symbols(
        hsa: &Library,
        executable: Handle,
        visit: VisitPart,
        data: Address,
    ) -> Outcome {
        visit_symbols(hsa, executable, |owner| owner == Handle::NULL, visit, data)
    }

    fn hsa_executable_iterate_agent_symbols(
        hsa: &Library,
        executable: Handle,
        agent: Handle,
        visit: Option<VisitAgentSymbol>,
        data: Address,
    ) -> Outcome {
        let (visit, agent) = (required(visit)?, hsa.agents.get(agent)?.handle);
        (hsa.code.executables.get(executable)?)
            .visit_symbols(|owner| owner == agent, |symbol| visit(executable, agent, symbol, data))
    }
);
