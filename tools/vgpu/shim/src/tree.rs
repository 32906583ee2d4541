//! The files that the amdgpu driver adds to `/dev`, `/sys` and `/proc`.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use hsa_vgpu::SoftwareGpu;
use kfd_sys::{DeviceFile, Driver};

use crate::{bypass, instance};

/// The major device number of every DRM node.
pub const DRM_MAJOR: u32 = 226;
const FIRST_RENDER_MINOR: u32 = 128;

/// What a path names.
pub enum Node {
    Device(DeviceFile),
    Text(Vec<u8>),
    /// A file of a GPU that the device cgroup denies: it opens, and reading gives `EPERM` (Y1).
    Denied,
    Folder(Vec<OsString>),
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

/// What is at `path`, or `None` if the path is none of the driver's business.
pub fn find(path: &Path) -> Option<io::Result<Node>> {
    ROOTS
        .iter()
        .find_map(|(root, lookup)| Some(lookup(path.strip_prefix(root).ok()?)))
        .or_else(|| render_nodes(path.strip_prefix("/dev/dri").ok()?))
        .or_else(|| drm_device(path.strip_prefix("/sys/dev/char").ok()?))
}

/// `path` without `.`, doubled slashes, or the `..` of a folder of the driver's. Any other `..`
/// stays, since it may follow a link.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part == Component::ParentDir && matches!(find(&tidy), Some(Ok(Node::Folder(_)))) {
            tidy.pop();
        } else {
            tidy.push(part);
        }
        tidy
    })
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
    // SAFETY: the caller passes null or a C string, and it is not null.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    let path = Some(Path::new(OsStr::from_bytes(path.to_bytes()))).filter(|p| is_candidate(p))?;
    bypass::enter(|| {
        let path = find(path).map(|_| tidy(path))?;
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
        ["parameters"] => Ok(Node::folder(&["cwsr_enable"])),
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

fn find_minors(gpu: &SoftwareGpu) -> Vec<u32> {
    let minor_of = |node: OsString| {
        let text = gpu.read_topology(&Path::new("nodes").join(node).join("properties")).ok()?;
        text.lines().find_map(|line| line.strip_prefix("drm_render_minor ")?.parse().ok())
    };
    let nodes = gpu.list_topology(Path::new("nodes")).unwrap_or_default();
    nodes.into_iter().filter_map(minor_of).filter(|&minor| minor >= FIRST_RENDER_MINOR).collect()
}

/// `/dev/dri`. The host's own render nodes are hidden; its display nodes stay reachable by name.
fn render_nodes(rest: &Path) -> Option<io::Result<Node>> {
    let Some(name) = rest.iter().next() else {
        let minors = instance::render_minors(find_minors).iter();
        return Some(Ok(Node::Folder(minors.map(|n| format!("renderD{n}").into()).collect())));
    };
    let minor = name.to_str()?.strip_prefix("renderD")?.parse().ok()?;
    Some(if instance::render_minors(find_minors).contains(&minor) {
        leaf(rest.strip_prefix(name).ok()?, Node::Device(DeviceFile::Render(minor)))
    } else {
        failure(libc::ENOENT)
    })
}

/// `/sys/dev/char/226:<minor>`. libdrm tells GPUs apart by the name of the `card` entry.
fn drm_device(rest: &Path) -> Option<io::Result<Node>> {
    let number = rest.iter().next()?;
    let (major, minor) = number.to_str()?.split_once(':')?;
    let minor: u32 = minor.parse().ok().filter(|_| major.parse() == Ok(DRM_MAJOR))?;
    let card = format!("card{}", minor.checked_sub(FIRST_RENDER_MINOR)?);
    let render = format!("renderD{minor}");
    Some(match names(rest)[1..] {
        _ if !instance::render_minors(find_minors).contains(&minor) => failure(libc::ENOENT),
        [] => Ok(Node::folder(&["device"])),
        ["device"] => Ok(Node::folder(&["drm"])),
        ["device", "drm"] => Ok(Node::folder(&[&card, &render])),
        ["device", "drm", name] if name == card || name == render => Ok(Node::folder(&[])),
        _ => failure(libc::ENOENT),
    })
}
