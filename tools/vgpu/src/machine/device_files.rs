//! What sysfs shows of a machine's GPUs outside KFD: their PCI functions and DRM nodes.
//!
//! Each card sits alone on a root bus. As in the kernel, its first partition has the PCI function,
//! and every other one has a platform device that holds nothing but DRM nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::card::Card;
use super::ip_blocks;

const AMD: u32 = 0x1002;
const FIRST_RENDER_MINOR: u32 = 128;

/// One name in sysfs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceEntry {
    /// With its contents.
    File(Vec<u8>),
    /// With the names in it.
    Folder(BTreeSet<OsString>),
    /// The target is relative to the link's folder.
    Link(PathBuf),
}

/// The entries by their absolute paths, with every folder above them.
#[derive(Debug, Default)]
pub struct DeviceFiles(BTreeMap<PathBuf, DeviceEntry>);

impl DeviceFiles {
    pub(crate) fn new<'a>(cards: impl Iterator<Item = &'a Card>) -> Self {
        let mut files = Self::default();
        for (index, card) in cards.enumerate() {
            let device = match card.partition {
                0 => files.add_pci_function(card),
                _ => files.add_platform_device(index),
            };
            let minor = card.render_minor;
            files.add_drm_node(&device, "card", minor - FIRST_RENDER_MINOR);
            files.add_drm_node(&device, "renderD", minor);
        }
        files
    }

    /// What is at a path that leads through no link.
    pub fn get(&self, path: &Path) -> Option<&DeviceEntry> {
        self.0.get(path)
    }

    fn add_pci_function(&mut self, card: &Card) -> PathBuf {
        let (chip, domain, location) = (&card.chip, card.pci_domain, card.pci_location);
        let bus = format!("{domain:04x}:{:02x}", location >> 8);
        let address = format!("{bus}:{:02x}.{}", location >> 3 & 31, location & 7);
        let device = PathBuf::from(format!("/sys/devices/pci{bus}/{address}"));
        // An accelerator, or a VGA controller.
        let class: u32 = if chip.comes_in_a_hive { 0x12_0000 } else { 0x03_0000 };
        let (id, revision) = (chip.device_id, chip.pci_revision);
        let uevent = format!(
            "DRIVER=amdgpu\nPCI_CLASS={class:X}\nPCI_ID={AMD:04X}:{id:04X}\n\
             PCI_SUBSYS_ID={AMD:04X}:{id:04X}\nPCI_SLOT_NAME={address}"
        );
        for (name, text) in [
            ("vendor", format!("{AMD:#06x}")),
            ("device", format!("{id:#06x}")),
            ("subsystem_vendor", format!("{AMD:#06x}")),
            ("subsystem_device", format!("{id:#06x}")),
            ("class", format!("{class:#08x}")),
            ("revision", format!("{revision:#04x}")),
            ("uevent", uevent),
            // The emulated CPU nodes are none of the host's, to which this would refer.
            ("numa_node", "-1".to_owned()),
            ("current_link_speed", "16.0 GT/s PCIe".to_owned()),
            ("max_link_speed", "16.0 GT/s PCIe".to_owned()),
            ("current_link_width", "16".to_owned()),
            ("max_link_width", "16".to_owned()),
            ("mem_info_vram_total", card.own_vram_bytes.to_string()),
        ] {
            self.add_text(device.join(name), text);
        }
        // The part of the configuration space that every user may read.
        let mut header = [0; 16];
        (header[0], header[2], header[11]) =
            (id << 16 | AMD, class << 8 | revision, id << 16 | AMD);
        self.add(device.join("config"), DeviceEntry::File(header.map(u32::to_le_bytes).concat()));

        let driver = Path::new("/sys/bus/pci/drivers/amdgpu");
        self.add_link(device.join("subsystem"), Path::new("/sys/bus/pci"));
        self.add_link(device.join("driver"), driver);
        self.add_link(driver.join(&address), &device);
        self.add_link(Path::new("/sys/bus/pci/devices").join(&address), &device);
        self.add_monitor(&device, card);
        self.add_ip_discovery(&device, card);
        device
    }

    fn add_platform_device(&mut self, index: usize) -> PathBuf {
        let device = PathBuf::from(format!("/sys/devices/platform/amdgpu_xcp_{index}"));
        self.add_link(device.join("subsystem"), Path::new("/sys/bus/platform"));
        self.add_text(device.join("uevent"), format!("MODALIAS=platform:amdgpu_xcp_{index}"));
        device
    }

    fn add_drm_node(&mut self, device: &Path, kind: &str, minor: u32) {
        let name = format!("{kind}{minor}");
        let node = device.join("drm").join(&name);
        self.add_text(node.join("dev"), format!("226:{minor}"));
        let uevent = format!("MAJOR=226\nMINOR={minor}\nDEVNAME=dri/{name}\nDEVTYPE=drm_minor");
        self.add_text(node.join("uevent"), uevent);
        self.add_link(node.join("device"), device);
        self.add_link(Path::new("/sys/class/drm").join(name), &node);
        self.add_link(format!("/sys/dev/char/226:{minor}").into(), &node);
    }

    /// The clocks never change. There is no temperature, voltage or fan to read.
    fn add_monitor(&mut self, device: &Path, card: &Card) {
        let monitor = device.join(format!("hwmon/hwmon{}", card.package));
        self.add_text(monitor.join("name"), "amdgpu");
        for (number, name, mhz) in
            [(1, "sclk", card.chip.clock_mhz), (2, "mclk", card.chip.vram_mhz)]
        {
            self.add_text(monitor.join(format!("freq{number}_label")), name);
            self.add_text(monitor.join(format!("freq{number}_input")), u64::from(mhz) * 1_000_000);
        }
    }

    fn add_ip_discovery(&mut self, device: &Path, card: &Card) {
        let die = device.join("ip_discovery/die/0");
        for (id, name, version) in ip_blocks::of(&card.chip) {
            let block = die.join(id.to_string());
            self.add_link(die.join(name), &block);
            self.add_text(block.join("0/hw_id"), id);
            for (part, number) in ["major", "minor", "revision"].into_iter().zip(version) {
                self.add_text(block.join("0").join(part), number);
            }
        }
    }

    fn add_text(&mut self, path: PathBuf, text: impl std::fmt::Display) {
        self.add(path, DeviceEntry::File(format!("{text}\n").into()));
    }

    /// As in sysfs, the link always ends in its target's name, which programs read from it.
    fn add_link(&mut self, path: PathBuf, target: &Path) {
        let leads_down =
            |folder: &Path| target.strip_prefix(folder).ok().filter(|_| folder != target);
        let mut above = path.ancestors().skip(1).enumerate();
        let found = above.find_map(|(steps, folder)| Some((steps, leads_down(folder)?)));
        let (steps, down) = found.expect("both are beneath /sys");
        self.add(path, DeviceEntry::Link(Path::new(&"../".repeat(steps)).join(down)));
    }

    fn add(&mut self, path: PathBuf, entry: DeviceEntry) {
        for (child, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
            let empty = || DeviceEntry::Folder(BTreeSet::new());
            if let DeviceEntry::Folder(names) = self.0.entry(folder.into()).or_insert_with(empty) {
                names.extend(child.file_name().map(OsString::from));
            }
        }
        self.0.insert(path, entry);
    }
}
