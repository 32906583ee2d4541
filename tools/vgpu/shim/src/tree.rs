//! The files that the amdgpu driver adds to `/dev`, `/sys` and `/proc`.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use hsa_vgpu::DeviceEntry;
use kfd_sys::{DeviceFile, Driver};

use crate::{bypass, instance};

/// The major device number of every DRM node.
pub const DRM_MAJOR: u32 = 226;

/// What a path names.
pub enum Node {
    Device(DeviceFile),
    Text(Vec<u8>),
    /// A file of a GPU that the device cgroup denies: it opens, and reading gives `EPERM` (Y1).
    Denied,
    Folder(Vec<OsString>),
    Link(PathBuf),
}

impl Node {
    fn text(contents: &str) -> Self {
        Self::Text(contents.into())
    }

    fn folder(names: &[&str]) -> Self {
        Self::Folder(names.iter().map(OsString::from).collect())
    }
}

/// Finds what is at a path beneath one of [`ROOTS`], given the rest of the path.
type Lookup = fn(&Path) -> io::Result<Node>;

const ROOTS: [(&str, Lookup); 5] = [
    ("/dev/kfd", |rest| leaf(rest, Node::Device(DeviceFile::Kfd))),
    ("/sys/devices/virtual/kfd", kfd_class),
    ("/sys/class/kfd", kfd_class),
    ("/sys/module/amdgpu", kernel_module),
    ("/proc/modules", |rest| leaf(rest, module_list())),
];

/// Whether `path` may be the driver's. It is all that unrelated paths cost, and allocates nothing.
fn is_candidate(path: &Path) -> bool {
    ["/dev", "/sys", "/proc/modules"].iter().any(|top| path.starts_with(top))
}

/// What is at a path that leads through no link, or `None` if it is none of the driver's business.
pub fn find(path: &Path) -> Option<io::Result<Node>> {
    ROOTS
        .iter()
        .find_map(|(root, lookup)| Some(lookup(path.strip_prefix(root).ok()?)))
        .or_else(|| render_nodes(path.strip_prefix("/dev/dri").ok()?))
        .or_else(|| device_file(path))
}

/// Whether a link at the end of a path is followed.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    Keep,
}

/// `path` without `.`, doubled slashes, the driver's links, or the `..` of a folder of the driver's.
/// Any other `..` stays, since it may follow a link of the host's.
pub fn tidy(path: &Path, last_link: LastLink) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let names_folder = bytes.ends_with(b"/") || bytes.ends_with(b"/.");
    let mut parts = path.components().peekable();
    let mut tidy = PathBuf::new();
    while let Some(part) = parts.next() {
        if part == Component::ParentDir && matches!(find(&tidy), Some(Ok(Node::Folder(_)))) {
            tidy.pop();
            continue;
        }
        tidy.push(part);
        let follows = parts.peek().is_some() || names_folder || last_link == LastLink::Follow;
        if follows && let Some(Ok(Node::Link(target))) = device_file(&tidy) {
            tidy.pop();
            // No link of the driver's leads through another.
            for step in target.components() {
                if step == Component::ParentDir { _ = tidy.pop() } else { tidy.push(step) }
            }
        }
    }
    tidy
}

/// Applies `serve` to the driver's file at `path`, with the hooks switched off.
///
/// # Safety
///
/// `path` is null or a C string.
pub unsafe fn with_node<T>(
    path: *const c_char,
    serve: impl FnOnce(&Path, Node) -> io::Result<T>,
) -> Option<io::Result<T>> {
    // SAFETY: the caller passes null or a C string.
    unsafe { with_entry(path, LastLink::Follow, serve) }
}

/// As [`with_node`], for calls that can ask about a link itself.
///
/// # Safety
///
/// `path` is null or a C string.
pub unsafe fn with_entry<T>(
    path: *const c_char,
    last_link: LastLink,
    serve: impl FnOnce(&Path, Node) -> io::Result<T>,
) -> Option<io::Result<T>> {
    // SAFETY: the caller passes null or a C string, and it is not null.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    let path = Some(Path::new(OsStr::from_bytes(path.to_bytes()))).filter(|p| is_candidate(p))?;
    bypass::enter(|| {
        let path = find(path).map(|_| tidy(path, last_link))?;
        Some(find(&path)?.and_then(|node| serve(&path, node)))
    })
}

/// The failure of a call with `errno`.
pub fn failure<T>(errno: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(errno))
}

fn leaf(rest: &Path, node: Node) -> io::Result<Node> {
    if rest.as_os_str().is_empty() { Ok(node) } else { failure(libc::ENOTDIR) }
}

fn names(path: &Path) -> Vec<&str> {
    path.iter().map(|name| name.to_str().unwrap_or_default()).collect()
}

fn kfd_class(rest: &Path) -> io::Result<Node> {
    if let Ok(inside) = rest.strip_prefix("kfd/topology") {
        let gpu = instance::start();
        return match gpu.read_topology(inside) {
            Err(error) if error.raw_os_error() == Some(libc::EISDIR) => {
                gpu.list_topology(inside).map(Node::Folder)
            }
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => Ok(Node::Denied),
            contents => contents.map(|text| Node::Text(text.into())),
        };
    }
    match names(rest)[..] {
        [] => Ok(Node::folder(&["kfd"])),
        ["kfd"] => Ok(Node::folder(&["topology"])),
        _ => failure(libc::ENOENT),
    }
}

/// rocminfo 6 reads `initstate`. rocminfo 5 runs `lsmod`, which wants the others.
fn kernel_module(rest: &Path) -> io::Result<Node> {
    match names(rest)[..] {
        [] => Ok(Node::folder(&["holders", "initstate", "parameters", "refcnt"])),
        ["holders"] => Ok(Node::folder(&[])),
        ["initstate"] => Ok(Node::text("live\n")),
        ["parameters"] => Ok(Node::folder(&["cwsr_enable", "pcie_p2p"])),
        ["parameters", name] => instance::start().read_parameter(name).map(|it| Node::text(&it)),
        ["refcnt"] => Ok(Node::text("0\n")),
        _ => failure(libc::ENOENT),
    }
}

fn module_list() -> Node {
    // A kernel without loadable modules has no such file.
    let mut list = fs::read_to_string("/proc/modules").unwrap_or_default();
    if !list.lines().any(|line| line.starts_with("amdgpu ")) {
        list.insert_str(0, "amdgpu 0 0 - Live 0x0000000000000000\n");
    }
    Node::Text(list.into())
}

/// `/dev/dri`. The host's own render nodes are hidden; its display nodes stay reachable by name.
fn render_nodes(rest: &Path) -> Option<io::Result<Node>> {
    let class = Path::new("/sys/class/drm");
    let Some(name) = rest.iter().next() else {
        let Ok(Node::Folder(mut names)) = device_file(class)? else { return None };
        names.retain(|name| name.as_bytes().starts_with(b"renderD"));
        return Some(Ok(Node::Folder(names)));
    };
    let minor = name.to_str()?.strip_prefix("renderD")?.parse().ok()?;
    let device = Node::Device(DeviceFile::Render(minor));
    let rest = rest.strip_prefix(name).ok()?;
    Some(device_file(&class.join(name))?.and_then(|_| leaf(rest, device)))
}

/// The GPUs' PCI functions and DRM nodes. They hide the host's DRM nodes, and join its PCI devices.
fn device_file(path: &Path) -> Option<io::Result<Node>> {
    let files = instance::device_files;
    let is_emulated = |depth| files().get(&path.iter().take(depth).collect::<PathBuf>()).is_some();
    let is_drivers = match names(path)[..] {
        ["/", "sys", "bus", "pci", "devices"] => return Some(Ok(pci_devices(path))),
        ["/", "sys", "class", "drm", ..] | ["/", "sys", "bus", "pci", "drivers", "amdgpu", ..] => {
            true
        }
        ["/", "sys", "dev", "char", number, ..] => number.starts_with("226:"),
        ["/", "sys", "devices", "platform", name, ..] => name.starts_with("amdgpu_xcp"),
        ["/", "sys", "bus", "pci", "devices", ..] => is_emulated(6),
        ["/", "sys", "devices", bus, ..] => bus.starts_with("pci") && is_emulated(4),
        _ => false,
    };
    is_drivers.then(|| match files().get(path) {
        Some(DeviceEntry::File(bytes)) => Ok(Node::Text(bytes.clone())),
        Some(DeviceEntry::Folder(names)) => Ok(Node::Folder(names.iter().cloned().collect())),
        Some(DeviceEntry::Link(target)) => Ok(Node::Link(target.clone())),
        None => failure(libc::ENOENT),
    })
}

fn pci_devices(folder: &Path) -> Node {
    // A host without PCI has no such folder.
    let hosts = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: BTreeSet<_> = hosts.map(|entry| entry.file_name()).collect();
    if let Some(DeviceEntry::Folder(emulated)) = instance::device_files().get(folder) {
        names.extend(emulated.iter().cloned());
    }
    Node::Folder(names.into_iter().collect())
}
