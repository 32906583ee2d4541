//! Which cards the machine has, from the list of targets and the options.

use std::error::Error;

use hsa_vgpu::Machine;
use hsa_vgpu::device::{self, Chip, Clock};

use crate::model::{self, Model};

/// The options that describe a card or its firmware. The others describe a kernel, which is real here.
const OPTIONS: [&str; 7] =
    ["small-bar", "no-atomics", "xgmi", "vram", "firmware", "late-read-index", "early-polls"];

/// A kernel with SVM spends 64 bytes of RAM on each page of VRAM, so a card has less than its model.
const DEFAULT_VRAM: &str = "vram=2G";

/// The registers that place VRAM count in this unit.
pub const VRAM_UNIT: u64 = 16 << 20;

const SMALL_BAR: u64 = 256 << 20;
const MOST_CARDS: usize = 8;

/// One card, and how it is connected.
#[derive(Clone)]
pub struct Slot {
    pub index: usize,
    pub model: &'static Model,
    pub chip: Chip,
    pub gpu: device::Card,
    pub clock: Clock,
    /// The indexes of the cards that xGMI joins, this one among them, in the order of their VRAM.
    pub hive: Vec<usize>,
    pub machine: Machine,
}

impl Slot {
    pub fn list(gpus: &str) -> Result<Vec<Self>, Box<dyn Error>> {
        let machine = gpus.parse::<Machine>()?.with_options(DEFAULT_VRAM)?.with_env_options()?;
        Self::of(&machine).map_err(Into::into)
    }

    pub fn of(machine: &Machine) -> Result<Vec<Self>, String> {
        let options = machine.options();
        let mut names = options.split(',').filter_map(|option| option.split('=').next());
        if let Some(name) = names.find(|name| !name.is_empty() && !OPTIONS.contains(name)) {
            return Err(format!(
                "the option {name} does not apply under the real driver. These do: {}",
                OPTIONS.join(", ")
            ));
        }
        let gpus = machine.cards();
        let slots = machine
            .to_string()
            .split(',')
            .enumerate()
            .map(|(index, name)| {
                let model = model::named(name)?;
                let mut gpu = gpus[index];
                // The driver is loaded without RAS, so it tells compilers that there is no ECC.
                gpu.chip.turn_sram_ecc_off();
                let shares_hive = |&other: &usize| gpu.shares_a_hive_with(&gpus[other]);
                let hive: Vec<_> = (0..gpus.len()).filter(shares_hive).collect();
                if hive.len() > 1 && model.hive_registers.is_none() {
                    return Err(format!("{name} has no xGMI"));
                }
                if hive.len() > 4 && name == "gfx906" {
                    return Err("xGMI joins at most 4 of gfx906".into());
                }
                let (clock, machine) = (Clock::start(index), machine.clone());
                Ok(Self { index, model, chip: gpu.chip, gpu, clock, hive, machine })
            })
            .collect::<Result<Vec<_>, _>>()?;

        let vram = slots[0].chip.vram_bytes;
        if slots.len() > MOST_CARDS {
            Err(format!("{} cards are too many: the most is {MOST_CARDS}", slots.len()))
        } else if !(SMALL_BAR..=64 << 30).contains(&vram) || !vram.is_multiple_of(VRAM_UNIT) {
            Err(format!("a card's VRAM is a multiple of 16M from 256M to 64G, not {vram} bytes"))
        } else if slots.iter().any(|slot| slot.model.block_mask != slots[0].model.block_mask) {
            Err("gfx906, CDNA and RDNA each need their own module parameters, so they cannot mix"
                .into())
        } else {
            Ok(slots)
        }
    }

    /// How much of VRAM the CPU can address. A BAR's size is a power of two.
    pub fn vram_bar_bytes(&self) -> u64 {
        if self.chip.has_small_bar { SMALL_BAR } else { self.chip.vram_bytes.next_power_of_two() }
    }

    pub fn place_in_hive(&self) -> usize {
        self.hive.partition_point(|&member| member < self.index)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn slots(gpus: &str, options: &str) -> Result<Vec<Slot>, String> {
        let machine = gpus.parse::<Machine>().unwrap().with_options("vram=256M").unwrap();
        Slot::of(&machine.with_options(options).unwrap())
    }

    #[test]
    fn a_machine_that_cannot_be_built_says_why() {
        for (gpus, options, reason) in [
            ("gfx803", "", "gfx803\" has no card"),
            ("gfx942:cpx", "", "has no card"),
            ("gfx906", "no-svm", "the option no-svm does not apply"),
            ("gfx906", "vram=300M", "a multiple of 16M"),
            ("gfx906,gfx1100", "", "cannot mix"),
            ("gfx1100,gfx1100", "xgmi", "gfx1100 has no xGMI"),
            (&["gfx906"; 9].join(","), "", "the most is 8"),
        ] {
            let error = slots(gpus, options).err().unwrap();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn only_cards_of_one_chip_share_a_hive() {
        let slots = slots("gfx90a,gfx942,gfx90a", "xgmi").unwrap();
        let hives: Vec<_> = slots.iter().map(|it| (&it.hive[..], it.place_in_hive())).collect();
        assert_eq!(hives, [(&[0, 2][..], 0), (&[1], 0), (&[0, 2], 1)]);
    }
}
