//! A code object's debug information, as a plain tree whose entries refer to each other by offset.

use std::collections::HashMap;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAte, DwTag, EndianSlice, LittleEndian};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The attributes that describe functions and types.
#[derive(Debug)]
pub(crate) struct Entry {
    pub tag: DwTag,
    pub name: Option<String>,
    pub size: Option<u64>,
    /// Where a member or a base class lies. A bit field and a static member have none.
    pub offset: Option<u64>,
    pub is_bit_field: bool,
    /// Present only if the source states it.
    pub alignment: Option<u64>,
    pub address_class: Option<u64>,
    pub encoding: Option<DwAte>,
    pub count: Option<u64>,
    pub value: Option<i128>,
    type_id: Option<usize>,
    /// The entry that this one completes, or is an instance of.
    origin: Option<usize>,
    parent: Option<usize>,
    children: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Tree {
    entries: HashMap<usize, Entry>,
    functions_by_address: HashMap<u64, usize>,
}

impl Tree {
    pub fn read(file: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let elf = ElfFile64::<Endianness>::parse(file)?;
        let dwarf = gimli::Dwarf::load(|id| {
            let section = elf.section_by_name(id.name());
            section.map_or(Ok(&[][..]), |it| it.data()).map(|it| Slice::new(it, LittleEndian))
        })?;
        let (mut tree, mut headers) = (Self::default(), dwarf.units());
        while let Some(header) = headers.next()? {
            tree.add_unit(dwarf.unit(header)?.unit_ref(&dwarf))?;
        }
        Ok(tree)
    }

    fn add_unit(&mut self, unit: gimli::UnitRef<'_, Slice<'_>>) -> gimli::Result<()> {
        let (mut cursor, mut ancestors) = (unit.entries(), Vec::new());
        while let Some(raw) = cursor.next_dfs()? {
            let Some(id) = resolve(unit, AttributeValue::UnitRef(raw.offset())) else { continue };
            ancestors.truncate(raw.depth() as usize);
            let parent = ancestors.last().copied();
            ancestors.push(id);
            if let Some(parent) = parent.and_then(|it| self.entries.get_mut(&it)) {
                parent.children.push(id);
            }
            if raw.tag() == gimli::DW_TAG_subprogram
                && let Some(start) = raw.attr_value(gimli::DW_AT_low_pc)
                && let Some(address) = unit.attr_address(start)?
            {
                self.functions_by_address.insert(address, id);
            }
            self.entries.insert(id, Entry::read(unit, raw, parent)?);
        }
        Ok(())
    }

    /// The entries that describe the function at this address, from its code to its declaration.
    pub fn function_at(&self, address: u64) -> impl Iterator<Item = &Entry> {
        let code = self.get(self.functions_by_address.get(&address).copied());
        std::iter::successors(code, |entry| self.get(entry.origin))
    }

    /// `None` stands for `void`.
    pub fn type_of(&self, entry: &Entry) -> Option<&Entry> {
        self.get(entry.type_id)
    }

    pub fn children<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        entry.children.iter().filter_map(|id| self.entries.get(id))
    }

    /// As `outer::inner`, without the scopes that have no name.
    pub fn qualified_name(&self, entry: &Entry) -> Option<String> {
        entry.name.as_ref()?;
        let scopes = std::iter::successors(Some(entry), |entry| self.get(entry.parent));
        let scopes = scopes.filter(|entry| entry.tag != gimli::DW_TAG_compile_unit);
        let mut names: Vec<&str> = scopes.filter_map(|entry| entry.name.as_deref()).collect();
        names.reverse();
        Some(names.join("::"))
    }

    fn get(&self, id: Option<usize>) -> Option<&Entry> {
        self.entries.get(&id?)
    }
}

fn resolve(unit: gimli::UnitRef<'_, Slice<'_>>, value: AttributeValue<Slice<'_>>) -> Option<usize> {
    match value {
        AttributeValue::UnitRef(offset) => Some(offset.to_debug_info_offset(&unit.header)?.0),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0),
        _ => None,
    }
}

impl Entry {
    fn read<'a>(
        unit: gimli::UnitRef<'_, Slice<'a>>,
        raw: &DebuggingInformationEntry<Slice<'a>>,
        parent: Option<usize>,
    ) -> gimli::Result<Self> {
        let number = |name| raw.attr_value(name)?.udata_value();
        let link = |name| resolve(unit, raw.attr_value(name)?);
        let name = raw.attr_value(gimli::DW_AT_name).map(|it| unit.attr_string(it)).transpose()?;
        let is_bit_field = raw.has_attr(gimli::DW_AT_bit_size);
        Ok(Self {
            tag: raw.tag(),
            name: name.map(|name| name.to_string_lossy().into_owned()),
            size: number(gimli::DW_AT_byte_size),
            offset: number(gimli::DW_AT_data_member_location).filter(|_| !is_bit_field),
            is_bit_field,
            alignment: number(gimli::DW_AT_alignment),
            address_class: raw
                .attr_value_raw(gimli::DW_AT_address_class)
                .and_then(|it| it.udata_value()),
            encoding: match raw.attr_value(gimli::DW_AT_encoding) {
                Some(AttributeValue::Encoding(encoding)) => Some(encoding),
                _ => None,
            },
            count: number(gimli::DW_AT_count),
            value: raw.attr_value(gimli::DW_AT_const_value).and_then(|value| match value {
                AttributeValue::Sdata(signed) => Some(signed.into()),
                other => other.udata_value().map(i128::from),
            }),
            type_id: link(gimli::DW_AT_type),
            origin: link(gimli::DW_AT_abstract_origin).or_else(|| link(gimli::DW_AT_specification)),
            parent,
            children: Vec::new(),
        })
    }
}
