//! Firmware files: the headers of `amdgpu_ucode.h`, and zeros for code.
//!
//! The versions matter, since the driver turns features on by them and shows them in the topology.

use zerocopy::IntoBytes;

use crate::model::Firmware;
use crate::slot::Slot;

const FILE_BYTES: u32 = 512;
const CODE: u32 = 256;

/// The size and offset of the code, and then of the data, for a processor that has both.
const CODE_AND_DATA: [u32; 4] = [128, CODE, 128, CODE + 128];

/// The word in which the code of MES repeats its version.
const VERSION_IN_CODE: usize = CODE as usize / 4 + 24;

/// Newer than any that the driver asks for.
const FEATURES: u32 = 60;

pub fn file(kind: Firmware, slot: &Slot) -> Vec<u8> {
    let chip = &slot.chip;
    let [code_bytes, code, data_bytes, data] = CODE_AND_DATA;
    // From gfx11 on, the command processors are RISC-V cores, with a header of version 2.
    let is_risc_v = chip.generation() >= 11;
    let (version, header_version, fields) = match kind {
        Firmware::Graphics | Firmware::Compute if is_risc_v => {
            (chip.firmware, 2, vec![FEATURES, code_bytes, code, data_bytes, data])
        }
        Firmware::Graphics | Firmware::Compute => (chip.firmware, 1, vec![FEATURES]),
        Firmware::RunListController => (128, 2, vec![1]),
        Firmware::Sdma => match slot.model.sdma_version[0] {
            7 => (chip.sdma.firmware, 3, vec![FEATURES, code, code_bytes]),
            6 => (chip.sdma.firmware, 2, vec![FEATURES]),
            _ => (chip.sdma.firmware, 1, vec![FEATURES]),
        },
        Firmware::PowerController => (1, 1, vec![]),
        Firmware::Mes => {
            let version = slot.model.mes.as_ref().map_or(0, |mes| mes.version);
            (version, 1, vec![version, code_bytes, code, version, data_bytes, data])
        }
    };
    let mut words = vec![FILE_BYTES, CODE, header_version, 0, version, FILE_BYTES - CODE, CODE, 0];
    words.extend(fields);
    words.resize(FILE_BYTES as usize / 4, 0);
    words[VERSION_IN_CODE] = version;
    words.as_bytes().to_vec()
}
