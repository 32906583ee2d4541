//! The text of memory instructions.

use super::{Line, registers};
use crate::instruction::{Addressing, BufferAddress, Memory, Operand, ScalarMemory, Type};
use crate::operation::memory::{Action, ScalarAction, ScalarBase};

fn vgprs_or_off(first: Option<u8>, dwords: u8) -> String {
    first.map_or("off".into(), |first| registers("v", first, dwords))
}

impl Line {
    pub(super) fn scalar_memory(&mut self, memory: &ScalarMemory) {
        match memory.action {
            ScalarAction::Transfer(action) => {
                self.operand(&self.sgprs(memory.data, action.dwords() * action.operands().max(1)));
            }
            ScalarAction::Clock(_) => return self.operand(&self.sgprs(memory.data, 2)),
            ScalarAction::Probe => self.operand(&memory.data.to_string()),
            ScalarAction::WaveNumber => return self.operand(&self.sgprs(memory.data, 1)),
            ScalarAction::Discard | ScalarAction::Prefetch => {}
        }
        if !self.text.ends_with("pc_rel") {
            let dwords = if memory.base_kind == ScalarBase::Buffer { 4 } else { 2 };
            self.operand(&self.sgprs(memory.base, dwords));
        }
        let offset = memory.offset.unwrap_or(0);
        let hex = format!("{}{:#x}", if offset < 0 { "-" } else { "" }, offset.unsigned_abs());
        if let (ScalarAction::Prefetch, Some(length)) = (memory.action, memory.register_offset) {
            let operands = [hex, self.source(length, Type::B32), memory.data.to_string()];
            return operands.iter().for_each(|operand| self.operand(operand));
        }
        match memory.register_offset.filter(|&register| register != Operand::NULL || offset == 0) {
            Some(register) => {
                self.operand(&self.source(register, Type::B32));
                let has_both = self.family.is_gcn() && memory.offset.is_some();
                self.modifier(offset != 0 || has_both, &format!("offset:{hex}"));
            }
            None => self.operand(&hex),
        }
        self.policy(memory.policy, None);
    }

    pub(super) fn memory(&mut self, memory: &Memory) {
        let with_lds = memory.result.is_none() && memory.data[0].is_none();
        let says_lds = with_lds && !self.text.contains("load_lds");
        match memory.addressing {
            Addressing::Flat { vector } => {
                self.flat("flat_", memory, Some(vgprs_or_off(Some(vector), 2)), None)
            }
            Addressing::Global { vector, scalar } => {
                let address =
                    vector.map(|first| registers("v", first, if scalar.is_some() { 1 } else { 2 }));
                self.flat(
                    "global_",
                    memory,
                    address,
                    Some(scalar.map_or("off".into(), |first| self.sgprs(first, 2))),
                );
            }
            Addressing::Scratch { vector, scalar } => {
                let scalar = scalar.map_or("off".into(), |number| self.sgprs(number, 1));
                self.flat("scratch_", memory, Some(vgprs_or_off(vector, 1)), Some(scalar));
            }
            Addressing::Buffer(address) => self.buffer(memory, &address),
            Addressing::Lds { vector } => self.lds(memory, vector),
            Addressing::LdsToLds { vector, distance } => {
                self.vgprs(Some(vector), 1);
                return self.modifier(distance != 0, &format!("offset:{distance}"));
            }
            Addressing::LdsPair { vector, offsets, .. } => {
                self.lds(memory, Some(vector));
                self.modifier(offsets[0] != 0, &format!("offset0:{}", offsets[0]));
                self.modifier(offsets[1] != 0, &format!("offset1:{}", offsets[1]));
            }
        }
        self.modifier(memory.offset != 0, &format!("offset:{}", memory.offset));
        let stores_from_lds = says_lds && memory.action.operands() > 0;
        self.modifier(stores_from_lds, "lds");
        self.policy(memory.policy, Some(memory.action));
        self.modifier(says_lds && !stores_from_lds, "lds");
    }

    pub(super) fn wave_sync(&mut self, value: Option<u8>, offset: u16) {
        self.vgprs(value, 1);
        self.modifier(offset != 0, &format!("offset:{offset}"));
        self.modifier(true, "gds");
    }

    fn vgprs(&mut self, first: Option<u8>, dwords: u8) {
        if let Some(first) = first {
            self.operand(&registers("v", first, dwords));
        }
    }

    fn data(&mut self, memory: &Memory, first: Option<u16>, dwords: u8) {
        if let Some(first) = first {
            self.operand(&registers(if memory.accumulators { "a" } else { "v" }, first, dwords));
        }
    }

    fn flat(
        &mut self,
        segment: &str,
        memory: &Memory,
        vector: Option<String>,
        scalar: Option<String>,
    ) {
        self.text.insert_str(0, segment);
        let dwords = match memory.action {
            Action::Transposed(load) => load.dwords(self.halves()),
            action => action.dwords(),
        };
        self.data(memory, memory.result, dwords);
        vector.inspect(|address| self.operand(address));
        self.data(memory, memory.data[0], memory.action.dwords() * memory.action.operands());
        scalar.inspect(|address| self.operand(address));
    }

    fn lds(&mut self, memory: &Memory, address: Option<u8>) {
        self.data(memory, memory.result, memory.result_dwords());
        self.vgprs(address, 1);
        memory.data.into_iter().for_each(|data| self.data(memory, data, memory.action.dwords()));
    }

    fn buffer(&mut self, memory: &Memory, address: &BufferAddress) {
        self.data(
            memory,
            memory.data[0].or(memory.result),
            memory.action.dwords() * memory.action.operands().max(1),
        );
        if !self.text.contains("store_lds") {
            let dwords = u8::from(address.index.is_some()) + u8::from(address.offset.is_some());
            self.operand(&vgprs_or_off(address.index.or(address.offset), dwords));
        }
        self.operand(&self.sgprs(address.resource, 4));
        self.operand(&self.source(address.scalar_offset, Type::B32));
        address.format.inspect(|format| self.modifier(true, &format!("format:{format}")));
        self.modifier(address.index.is_some(), "idxen");
        self.modifier(address.offset.is_some(), "offen");
    }
}
