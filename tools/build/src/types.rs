//! The types of a kernel's source, as the plain Rust data that has the same bytes.

use gimli::DwTag;

use crate::dwarf::{Entry, Tree};

/// Rust has no stable type for these. The bindings use their bits, unless the user names a type.
const HALF: &str = "half";
const BFLOAT16: &str = "bfloat16";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Type {
    /// Its name in Rust, and its size.
    Primitive(&'static str, u64),
    /// [`HALF`] or [`BFLOAT16`].
    SmallFloat(&'static str),
    Array(Box<Type>, u64),
    Named(Named),
}

/// A type that the bindings define.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Named {
    pub name: String,
    pub size: u64,
    /// The source's alignment, if the fields do not give it that.
    pub alignment: Option<u64>,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Body {
    /// They ascend and do not overlap. Padding, bit fields and a union's members are left out.
    Fields(Vec<Field>),
    Enum {
        integer: Box<Type>,
        constants: Vec<(String, i128)>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Field {
    pub offset: u64,
    pub name: String,
    pub kind: Type,
}

impl Type {
    pub const BYTE: Self = Self::Primitive("u8", 1);

    pub fn bytes(count: u64) -> Self {
        Self::BYTE.times(count)
    }

    fn times(self, count: u64) -> Self {
        Self::Array(Box::new(self), count)
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Primitive(_, size) | Self::Named(Named { size, .. }) => *size,
            Self::SmallFloat(_) => 2,
            Self::Array(element, count) => element.size() * count,
        }
    }

    /// In Rust. A vector's is larger in the source, but the bindings spell out all padding.
    fn alignment(&self) -> u64 {
        match self {
            Self::Array(element, _) => element.alignment(),
            Self::Named(Named { alignment: Some(alignment), .. }) => *alignment,
            Self::Named(named @ Named { body: Body::Fields(fields), .. }) => {
                if named.is_packed() {
                    1
                } else {
                    widest(fields)
                }
            }
            _ => self.size(),
        }
    }

    fn states_alignment(&self) -> bool {
        let mut found = false;
        self.walk(&mut |kind| {
            found |= matches!(kind, Self::Named(Named { alignment: Some(_), .. }));
            !found
        });
        found
    }

    /// Calls `visit` for this type and for every type inside it, unless that returns `false`.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self) -> bool) {
        match self {
            _ if !visit(self) => {}
            Self::Array(element, _) => element.walk(visit),
            Self::Named(Named { body: Body::Fields(fields), .. }) => {
                fields.iter().for_each(|field| field.kind.walk(visit));
            }
            _ => {}
        }
    }

    /// The name by which a build script can replace it.
    pub fn source_name(&self) -> Option<&str> {
        match self {
            Self::SmallFloat(name) => Some(name),
            Self::Named(named) => Some(&named.name),
            _ => None,
        }
    }
}

fn widest(fields: &[Field]) -> u64 {
    fields.iter().map(|field| field.kind.alignment()).max().unwrap_or(1)
}

impl Named {
    pub fn is_packed(&self) -> bool {
        let Body::Fields(fields) = &self.body else { return false };
        fields.iter().any(|field| !field.offset.is_multiple_of(field.kind.alignment()))
            || !self.size.is_multiple_of(widest(fields))
    }
}

fn is_alias(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type
    )
}

fn is_pointer(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
    )
}

/// The types that `entry`'s type is made from, each from the next.
fn layers<'a>(tree: &'a Tree, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
    std::iter::successors(tree.type_of(entry), |layer| tree.type_of(layer))
}

fn unaliased<'a>(tree: &'a Tree, entry: &'a Entry) -> Option<&'a Entry> {
    layers(tree, entry).find(|layer| !is_alias(layer.tag))
}

/// A parameter's value. Only here may a `bool` be one, since a buffer can hold any bits.
pub(crate) fn value(tree: &Tree, parameter: &Entry) -> Option<Type> {
    match unaliased(tree, parameter)?.encoding {
        Some(gimli::DW_ATE_boolean) => Some(Type::Primitive("bool", 1)),
        _ => type_of(tree, parameter, "unnamed"),
    }
}

/// What a parameter points to, and whether that is `const`. Bytes stand for `void`.
pub(crate) fn pointee(tree: &Tree, parameter: &Entry) -> Option<(Type, bool)> {
    let mut pointer = unaliased(tree, parameter)?;
    // A struct whose one member is a pointer is passed as that pointer.
    while !is_pointer(pointer.tag) {
        pointer = match pointer.tag {
            gimli::DW_TAG_array_type => unaliased(tree, pointer)?,
            _ => (tree.children(pointer).filter(|member| member.offset.is_some()))
                .find(|member| type_of(tree, member, "").is_some_and(|it| it.size() == 8))
                .and_then(|member| unaliased(tree, member))?,
        };
    }
    let is_const = layers(tree, pointer)
        .take_while(|layer| is_alias(layer.tag) || layer.tag == gimli::DW_TAG_array_type)
        .any(|layer| layer.tag == gimli::DW_TAG_const_type);
    let element = type_of(tree, pointer, "unnamed").filter(|it| it.size() > 0);
    Some((element.unwrap_or(Type::BYTE), is_const))
}

/// The type of `entry`, if it has a size. A struct without a name or a typedef gets `fallback`.
fn type_of(tree: &Tree, entry: &Entry, fallback: &str) -> Option<Type> {
    let plain = unaliased(tree, entry)?;
    let mut typedef = None;
    for layer in layers(tree, entry).take_while(|layer| is_alias(layer.tag)) {
        match layer.name.as_deref() {
            Some("size_t") if plain.size == Some(8) => return Some(Type::Primitive("usize", 8)),
            Some("ptrdiff_t") if plain.size == Some(8) => return Some(Type::Primitive("isize", 8)),
            Some(_) => typedef = Some(layer),
            None => {}
        }
    }
    let name = || {
        let alias = || tree.qualified_name(typedef?);
        tree.qualified_name(plain).or_else(alias).unwrap_or_else(|| fallback.to_owned())
    };
    match plain.tag {
        tag if is_pointer(tag) => Some(address(plain)),
        gimli::DW_TAG_base_type => number(plain),
        gimli::DW_TAG_array_type => array(tree, plain, fallback),
        gimli::DW_TAG_enumeration_type => enumeration(tree, plain, name()),
        _ => hip_type(tree, plain).or_else(|| record(tree, plain, name())),
    }
}

fn address(pointer: &Entry) -> Type {
    // LDS has the class 2 in clang 19. In clang 22 it has 3, and scratch has 5.
    match pointer.address_class {
        Some(2 | 3 | 5) => Type::Primitive("u32", 4),
        _ => Type::Primitive("u64", 8),
    }
}

fn number(entry: &Entry) -> Option<Type> {
    const SIGNED: [&str; 5] = ["i8", "i16", "i32", "i64", "i128"];
    const UNSIGNED: [&str; 5] = ["u8", "u16", "u32", "u64", "u128"];
    let size = entry.size?;
    let float = |size| match size {
        2 if entry.name.as_deref() == Some("__bf16") => Some(Type::SmallFloat(BFLOAT16)),
        2 => Some(Type::SmallFloat(HALF)),
        4 => Some(Type::Primitive("f32", 4)),
        8 => Some(Type::Primitive("f64", 8)),
        _ => None,
    };
    let integer = |names: [&'static str; 5]| {
        let (name, _) = names.into_iter().zip([1, 2, 4, 8, 16]).find(|&(_, it)| it == size)?;
        Some(Type::Primitive(name, size))
    };
    let known = match entry.encoding? {
        gimli::DW_ATE_float => float(size),
        gimli::DW_ATE_complex_float => float(size / 2).map(|part| part.times(2)),
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => integer(SIGNED),
        _ => integer(UNSIGNED),
    };
    Some(known.unwrap_or_else(|| Type::bytes(size)))
}

/// Also a vector, which has a size of its own if it is padded, as OpenCL's `float3` is.
fn array(tree: &Tree, entry: &Entry, fallback: &str) -> Option<Type> {
    let element = type_of(tree, entry, fallback)?;
    if let Some(count) = entry.size.and_then(|size| size.checked_div(element.size())) {
        return Some(element.times(count));
    }
    let counts: Option<Vec<u64>> = tree.children(entry).map(|range| range.count).collect();
    Some(counts?.into_iter().rfold(element, Type::times))
}

fn enumeration(tree: &Tree, entry: &Entry, name: String) -> Option<Type> {
    let integer = Box::new(type_of(tree, entry, "")?);
    let constants = tree.children(entry).filter_map(|it| Some((it.name.clone()?, it.value?)));
    let size = integer.size();
    Some(Type::Named(Named {
        name,
        size,
        alignment: None,
        body: Body::Enum { integer, constants: constants.collect() },
    }))
}

/// HIP's vectors and small floats are classes, whose members differ between its releases.
fn hip_type(tree: &Tree, entry: &Entry) -> Option<Type> {
    match entry.name.as_deref()? {
        "__half" => Some(Type::SmallFloat(HALF)),
        "__half2" => Some(Type::SmallFloat(HALF).times(2)),
        "__hip_bfloat16" | "hip_bfloat16" => Some(Type::SmallFloat(BFLOAT16)),
        "__hip_bfloat162" => Some(Type::SmallFloat(BFLOAT16).times(2)),
        name if name.starts_with("HIP_vector_type<") => {
            let is_element = |it: &&Entry| it.tag == gimli::DW_TAG_template_type_parameter;
            let element = type_of(tree, tree.children(entry).find(is_element)?, "")?;
            let count = entry.size?.checked_div(element.size())?;
            Some(element.times(count))
        }
        _ => None,
    }
}

fn record(tree: &Tree, entry: &Entry, name: String) -> Option<Type> {
    let size = entry.size?;
    let members = tree.children(entry).filter(|_| entry.tag != gimli::DW_TAG_union_type);
    let field = |member: &Entry| {
        let unnamed = if member.tag == gimli::DW_TAG_inheritance { "base" } else { "unnamed" };
        let (offset, own) = (member.offset?, member.name.as_deref().unwrap_or(unnamed));
        let kind = type_of(tree, member, &format!("{name}::{own}"))?;
        Some(Field { offset, name: own.to_owned(), kind })
    };
    let mut fields: Vec<Field> = members.filter_map(field).collect();
    fields.sort_by_key(|field| (field.offset, field.kind.size()));
    // C++ lets an empty base, or the padding at a base's end, share its place with what follows.
    let mut next = size;
    fields.reverse();
    fields.retain(|field| {
        let fits = field.offset + field.kind.size() <= next;
        next = if fits { field.offset } else { next };
        fits
    });
    fields.reverse();
    let mut named = Named { name, size, alignment: None, body: Body::Fields(fields.clone()) };
    if named.is_packed() {
        // Rust allows no stated alignment inside a packed struct, so such a field becomes bytes.
        fields.retain(|field| !field.kind.states_alignment());
        named.body = Body::Fields(fields);
    } else {
        let is_needed =
            |&alignment: &u64| alignment > widest(&fields) && size.is_multiple_of(alignment);
        named.alignment = source_alignment(tree, entry).filter(is_needed);
    }
    Some(Type::Named(named))
}

/// It counts the members that become bytes too.
fn source_alignment(tree: &Tree, record: &Entry) -> Option<u64> {
    let members = tree.children(record).filter(|it| it.offset.is_some() || it.is_bit_field);
    let of_member = |it: &Entry| it.alignment.or_else(|| Some(type_of(tree, it, "")?.alignment()));
    record.alignment.or_else(|| members.filter_map(of_member).max())
}
