//! The kernels of the linked code, with their parameters.
//!
//! The metadata says how each parameter is passed, which is what the runtime checks. The debug
//! information adds its name and its type.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use hsa_loader::{Access, AddressSpace, Argument, CodeObject, KernelKind, KernelMetadata};
use hsa_loader::{TargetId, ValueKind};

use crate::dwarf::{Entry, Tree};
use crate::error::{Error, Result};
use crate::types::{self, Type};

#[derive(Debug)]
pub(crate) struct Kernel {
    /// Mangled, if it is C++.
    pub symbol: String,
    /// As in the source, with its namespaces and template arguments.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Those that have it, which `#if` may limit.
    pub targets: Vec<TargetId>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Parameter {
    pub name: Option<String>,
    pub passing: Passing,
    /// The value's, or what the pointer points to.
    pub kind: Type,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Passing {
    Value,
    In,
    Out,
    Local,
}

/// The kernels of all targets in the order of their symbols, and warnings about them.
pub(crate) fn of_all<'a>(
    objects: impl Iterator<Item = (TargetId, &'a [u8])>,
) -> Result<(Vec<Kernel>, Vec<String>)> {
    let (mut all, mut warnings) = (BTreeMap::new(), Vec::new());
    for (target, file) in objects {
        let kernels = of_one(target, file, &mut warnings)
            .map_err(|error| Error(format!("cannot read the code built for {target}: {error}")))?;
        for kernel in kernels {
            match all.entry(kernel.symbol.clone()) {
                Vacant(place) => drop(place.insert(kernel)),
                Occupied(known) => known.into_mut().merge(kernel)?,
            }
        }
    }
    if all.is_empty() {
        let hint = "A template makes one only where it is instantiated.";
        warnings.push(format!("The files define no kernel that can be called. {hint}"));
    }
    Ok((all.into_values().collect(), warnings))
}

fn of_one(
    target: TargetId,
    file: &[u8],
    warnings: &mut Vec<String>,
) -> std::result::Result<Vec<Kernel>, Box<dyn std::error::Error>> {
    let (object, tree) = (CodeObject::parse(file)?, Tree::read(file)?);
    let mut kernels = Vec::new();
    for found in object.kernels() {
        let metadata = object.kernel_metadata(found.name)?;
        if metadata.kind != KernelKind::Normal {
            continue;
        }
        let descriptor = object.link_address() + found.offset;
        let start = descriptor.wrapping_add_signed(found.descriptor.entry_offset);
        match Kernel::describe(&metadata, &tree, start) {
            Ok(kernel) => kernels.push(Kernel { targets: vec![target], ..kernel }),
            Err(reason) => warnings.push(format!("{:?} has no binding: {reason}.", found.name)),
        }
    }
    Ok(kernels)
}

impl Kernel {
    fn describe(
        metadata: &KernelMetadata,
        tree: &Tree,
        start: u64,
    ) -> std::result::Result<Self, String> {
        let function = (tree.function_at(start).find(|entry| entry.name.is_some()))
            .ok_or("it has no debug information, from which to read its types")?;
        let is_parameter = |entry: &&Entry| entry.tag == gimli::DW_TAG_formal_parameter;
        let mut declared = tree.children(function).filter(is_parameter);
        let parameters = (1..).zip(metadata.explicit_arguments()).map(|(position, argument)| {
            declared.next().and_then(|it| Parameter::describe(argument, tree, it)).ok_or_else(
                || {
                    format!(
                        "Rust cannot pass its parameter {position}, of the kind {}",
                        argument.kind
                    )
                },
            )
        });
        Ok(Self {
            symbol: metadata.name.clone(),
            name: tree.qualified_name(function).unwrap_or_default(),
            parameters: parameters.collect::<std::result::Result<_, _>>()?,
            targets: Vec::new(),
        })
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        let (ours, theirs) = (&self.parameters, &other.parameters);
        let agree =
            |(a, b): &(&Parameter, &Parameter)| (a.passing, &a.kind) == (b.passing, &b.kind);
        let same = ours.iter().zip(theirs).take_while(agree).count();
        let difference = match (ours.get(same), theirs.get(same)) {
            (None, None) => {
                self.targets.extend(other.targets);
                return Ok(());
            }
            (Some(Parameter { name: Some(name), .. }), Some(_)) => format!("the type of {name:?}"),
            (Some(_), Some(_)) => format!("the type of parameter {}", same + 1),
            _ => "the number of parameters".to_owned(),
        };
        Err(Error(format!(
            "{} and {} disagree on {difference} in the kernel {:?}. One binding serves every target, \
             so give the kernel the same parameters on each, or build the targets into separate bundles.",
            self.targets[0], other.targets[0], self.name
        )))
    }
}

impl Parameter {
    fn describe(argument: &Argument, tree: &Tree, declared: &Entry) -> Option<Self> {
        let (passing, kind) = match argument.kind {
            ValueKind::ByValue => {
                let size = argument.size.into();
                let kind = types::value(tree, declared).filter(|kind| kind.size() == size);
                (Passing::Value, kind.unwrap_or_else(|| Type::bytes(size)))
            }
            ValueKind::DynamicSharedPointer => (Passing::Local, types::pointee(tree, declared)?.0),
            ValueKind::GlobalBuffer => {
                // What the optimiser finds to be only read stays `Out`, or an edit to the kernel's
                // body would change its type. The `const` is trusted, unless the metadata shows a write,
                // which it can only for a `restrict` pointer. The runtime would refuse an `In` then.
                let (kind, is_const) = types::pointee(tree, declared)?;
                let is_const = is_const || argument.address_space == Some(AddressSpace::Constant);
                let is_written = argument.actual_access.is_some_and(|it| it != Access::ReadOnly);
                (if is_const && !is_written { Passing::In } else { Passing::Out }, kind)
            }
            _ => return None,
        };
        Some(Self { name: declared.name.clone(), passing, kind })
    }
}
