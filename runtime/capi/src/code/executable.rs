//! An executable: code objects that are linked as they are loaded, and the client's own variables.

use std::collections::BTreeMap;
use std::sync::Arc;

use hsa_core::Session;
use hsa_core::code::Imports;
use hsa_core::sync::{Mutex, MutexGuard, rank};

use super::debugger::{self, Listing};
use super::definers::Definers;
use super::loaded::{CheckedObject, LoadedObject};
use super::loaded_objects::LoadedObjects;
use super::reader::CodeReader;
use super::symbols::is_listed;
use crate::agent::Agent;
use crate::ffi::iterate;
use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Status};

pub struct Executable {
    pub handle: Handle,
    pub profile: u32,
    pub rounding_mode: u32,
    contents: Mutex<Contents, { rank::EXECUTABLE }>,
}

#[derive(Default)]
struct Contents {
    /// Present once it is frozen. Declared first, so that debuggers let go before the code does.
    listing: Option<Listing>,
    closed: bool,
    objects: Vec<Arc<LoadedObject>>,
    definers: Definers,
    definitions: Vec<Definition>,
    /// The place of each definition, by agent and name.
    defined: BTreeMap<Handle, BTreeMap<String, u32>>,
}

/// A variable that the client has given an address.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    /// Null if all agents share it.
    pub agent: Handle,
    pub address: u64,
    pub read_only: bool,
}

impl Executable {
    pub(super) fn new(handle: Handle, profile: u32, rounding_mode: u32) -> Self {
        Self { handle, profile, rounding_mode, contents: Mutex::default() }
    }

    fn unfrozen(&self) -> Outcome<MutexGuard<'_, Contents, { rank::EXECUTABLE }>> {
        let contents = self.contents.lock();
        Status::INVALID_EXECUTABLE.unless(!contents.closed)?;
        Status::FROZEN_EXECUTABLE.unless(contents.listing.is_none())?;
        Ok(contents)
    }

    pub fn is_frozen(&self) -> bool {
        self.contents.lock().listing.is_some()
    }

    pub fn freeze(&self) -> Outcome {
        let mut contents = self.unfrozen()?;
        let objects =
            contents.objects.iter().map(|loaded| (loaded.delta(), loaded.listed_uri.as_str()));
        contents.listing = Some(debugger::list(objects));
        Ok(())
    }

    /// Refuses further changes, and gives up its objects.
    pub(super) fn close(&self) -> Vec<Arc<LoadedObject>> {
        let mut contents = self.contents.lock();
        (contents.closed, contents.listing, contents.definers) = (true, None, Definers::default());
        std::mem::take(&mut contents.objects)
    }

    pub fn objects(&self) -> Vec<Arc<LoadedObject>> {
        self.contents.lock().objects.clone()
    }

    pub fn definition(&self, place: u32) -> Option<Definition> {
        self.contents.lock().definitions.get(place as usize).cloned()
    }

    pub fn define(&self, definition: Definition) -> Outcome {
        let mut contents = self.unfrozen()?;
        let Definition { agent, name, .. } = &definition;
        Status::VARIABLE_ALREADY_DEFINED
            .unless(self.search(&contents, *agent, name.as_bytes()).is_none())?;
        let place = contents.definitions.len() as u32;
        Status::OUT_OF_RESOURCES.unless(place < Handle::PARTS)?;
        contents.defined.entry(*agent).or_default().insert(name.clone(), place);
        contents.definitions.push(definition);
        Ok(())
    }

    /// Loads `bytes`, which are `reader`'s if there is one. Without an agent it is a program code
    /// object. What it imports must be in the executable already (L3).
    pub fn load(
        &self,
        session: &Session,
        all_loaded: &LoadedObjects,
        agent: Option<&Agent>,
        bytes: &[u8],
        reader: Option<&CodeReader>,
    ) -> Outcome<Handle> {
        let mut contents = self.unfrozen()?;
        let checked = CheckedObject::new(session, agent, bytes, reader)?;
        let agent = checked.agent_handle();
        let find = |agent, name: &str| self.search(&contents, agent, name.as_bytes());
        let is_first = !contents.defined.contains_key(&agent) && !contents.definers.has_any(agent);
        if !is_first
            && let Some(twice) = (checked.object.symbols().filter(is_listed))
                .find(|symbol| !symbol.weak && find(agent, symbol.name).is_some())
        {
            let reason = format_args!("the executable has a symbol {:?} already", twice.name);
            return Err(Status::VARIABLE_ALREADY_DEFINED.because(reason));
        }
        let imports = Imports::link(&checked.object, |name| {
            let variable = find(agent, name).or_else(|| find(Handle::NULL, name));
            variable.map(|(_, address)| address).or_else(|| contents.function(agent, name))
        })?;
        let names = contents.definers.names_to_index(agent, &checked.object);
        let loaded = Arc::new(checked.load(
            session,
            all_loaded.by_handle.reserve(),
            self.handle,
            imports,
        )?);
        all_loaded.insert(&loaded);
        contents.definers.add(&loaded, names);
        contents.objects.push(loaded.clone());
        Ok(loaded.handle)
    }

    /// The symbol that an agent has, or for the null handle one that all share.
    pub fn symbol(&self, agent: Handle, name: &[u8]) -> Option<Handle> {
        self.search(&self.contents.lock(), agent, name).map(|(handle, _)| handle)
    }

    /// A symbol's handle and address.
    fn search(&self, contents: &Contents, agent: Handle, name: &[u8]) -> Option<(Handle, u64)> {
        if let Some(names) = contents.defined.get(&agent)
            && let Some(&place) = names.get(&*String::from_utf8_lossy(name))
        {
            let handle = self.handle.part(Kind::Definition, place);
            return Some((handle, contents.definitions[place as usize].address));
        }
        contents.definers.of(agent, name).find_map(|loaded| {
            let index = loaded.code.symbols.symbol_index(name)?;
            let handle = loaded.symbol_handle(index);
            Some((handle, loaded.address() + loaded.code.symbols.data_offset(index)?))
        })
    }

    /// Shows a client's callback the symbols of the agents that `wanted` accepts. The null handle
    /// stands for shared ones.
    pub fn visit_symbols(
        &self,
        wanted: impl Fn(Handle) -> bool,
        visit: impl Fn(Handle) -> Status + Copy,
    ) -> Outcome {
        let contents = self.contents.lock();
        let definitions = (0..).zip(&contents.definitions).filter(|(_, it)| wanted(it.agent));
        let definitions: Vec<_> =
            definitions.map(|(place, _)| self.handle.part(Kind::Definition, place)).collect();
        let objects = contents.objects.clone();
        drop(contents);
        iterate(definitions, visit)?;
        let mut objects = objects.iter().filter(|loaded| wanted(loaded.agent));
        objects.try_for_each(|loaded| {
            let loaded = &**loaded;
            iterate(loaded.code.symbols.data_indices(), move |&it| visit(loaded.symbol_handle(it)))
        })
    }
}

impl Contents {
    /// Clients are shown no device functions, but a later object may call an earlier one's.
    fn function(&self, agent: Handle, name: &str) -> Option<u64> {
        self.definers.of(agent, name.as_bytes()).find_map(|loaded| loaded.code.export(name))
    }
}
