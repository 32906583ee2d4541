//! Finds the objects of an executable that define a name, at a cost that does not grow with their number.
//!
//! Most executables have one object for an agent. That is searched through its own hash table, so
//! loading it builds no index. Only the names of later ones are copied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hsa_loader::CodeObject;

use super::loaded::LoadedObject;
use crate::handle::Handle;

#[derive(Default)]
pub(super) struct Definers(BTreeMap<Handle, OfAgent>);

struct OfAgent {
    first: Arc<LoadedObject>,
    later: HashMap<Box<[u8]>, Vec<Arc<LoadedObject>>>,
}

impl Definers {
    pub fn has_any(&self, agent: Handle) -> bool {
        self.0.contains_key(&agent)
    }

    /// What [`Self::add`] needs of an object that is about to be loaded.
    pub fn names_to_index(&self, agent: Handle, object: &CodeObject<'_>) -> Vec<Box<[u8]>> {
        let symbols = self.has_any(agent).then(|| object.symbols()).into_iter().flatten();
        symbols.filter(|it| it.offset.is_some()).map(|it| it.name.as_bytes().into()).collect()
    }

    pub fn add(&mut self, object: &Arc<LoadedObject>, names: Vec<Box<[u8]>>) {
        let new = || OfAgent { first: object.clone(), later: HashMap::new() };
        let later = &mut self.0.entry(object.agent).or_insert_with(new).later;
        names.into_iter().for_each(|name| later.entry(name).or_default().push(object.clone()));
    }

    /// The objects that may define a name, in the order of loading.
    #[inline]
    pub fn of(&self, agent: Handle, name: &[u8]) -> impl Iterator<Item = &Arc<LoadedObject>> {
        let objects = self.0.get(&agent);
        let later = objects.into_iter().filter_map(move |it| it.later.get(name)).flatten();
        objects.map(|it| &it.first).into_iter().chain(later)
    }
}
