//! Reads the host's files to learn what the driver does not say. Any of them may be missing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A machine's file system.
pub struct HostFiles {
    root: PathBuf,
}

/// An AMD display controller or accelerator on the PCI bus.
pub struct PciGpu {
    /// As `lspci -D` prints it.
    pub address: String,
    pub device_id: u32,
    /// The kernel driver that has taken it.
    pub driver: Option<String>,
}

/// Who may open a file.
pub struct Ownership {
    pub gid: u32,
    /// `None` if the group has no name here, as is usual in a container.
    pub group: Option<String>,
    /// The group's members, apart from users whose primary group it is.
    pub members: Vec<String>,
    pub(crate) group_may_use: bool,
}

impl HostFiles {
    pub fn this() -> Self {
        Self::at("/")
    }

    /// The machine whose files lie beneath `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Where a path of the host is found.
    pub fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("/").map_or_else(|_| path.to_owned(), |path| self.root.join(path))
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.locate(path).exists()
    }

    /// The folder's entries, in order. They are located already.
    pub fn list(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.locate(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.locate(path)).unwrap_or_default()
    }

    pub(crate) fn is_container(&self) -> bool {
        ["/.dockerenv", "/run/.containerenv", "/.singularity.d", "/run/secrets/kubernetes.io"]
            .into_iter()
            .any(|marker| self.has(marker))
    }

    pub fn amd_gpus(&self) -> Vec<PciGpu> {
        const AMD: u32 = 0x1002;
        const DISPLAY: u32 = 0x03;
        const ACCELERATOR: u32 = 0x12;
        let describe = |device: PathBuf| {
            let number = |file| {
                let text = fs::read_to_string(device.join(file)).ok()?;
                u32::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
            };
            let name = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
            if number("vendor")? != AMD || !matches!(number("class")? >> 16, DISPLAY | ACCELERATOR)
            {
                return None;
            }
            let driver = fs::read_link(device.join("driver")).ok().and_then(|link| name(&link));
            Some(PciGpu { address: name(&device)?, device_id: number("device")?, driver })
        };
        self.list("/sys/bus/pci/devices").into_iter().filter_map(describe).collect()
    }

    /// It reads `/etc/group` itself, since asking libc can load further libraries into the process.
    pub(crate) fn ownership(&self, path: &str) -> Option<Ownership> {
        let file = fs::metadata(self.locate(path)).ok()?;
        let groups = self.read("/etc/group");
        let entry = groups.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, gid, members] if gid.parse() == Ok(file.gid()) => Some((name, members)),
            _ => None,
        });
        Some(Ownership {
            gid: file.gid(),
            group: entry.map(|(name, _)| name.into()),
            members: entry.iter().flat_map(|(_, it)| it.split(',')).map(Into::into).collect(),
            group_may_use: file.mode() & 0o060 == 0o060,
        })
    }
}
