//! The processors that a code object can name. The facts are from LLVM's AMDGPU user guide.

use std::fmt;
use std::str::FromStr;

use crate::error::Quoted;
use crate::{Error, Result};

const XNACK: u8 = 1;
const SRAMECC: u8 = 2;

#[derive(PartialEq, Eq, Hash)]
struct Row {
    name: &'static str,
    /// `EF_AMDGPU_MACH` in the ELF header's flags.
    machine: u8,
    version: (u32, u32, u32),
    features: u8,
    generic: Option<&'static str>,
}

const fn row(
    name: &'static str,
    machine: u8,
    version: (u32, u32, u32),
    features: u8,
    generic: Option<&'static str>,
) -> Row {
    Row { name, machine, version, features, generic }
}

static ROWS: &[Row] = &[
    row("gfx700", 0x22, (7, 0, 0), 0, None),
    row("gfx701", 0x23, (7, 0, 1), 0, None),
    row("gfx702", 0x24, (7, 0, 2), 0, None),
    row("gfx703", 0x25, (7, 0, 3), 0, None),
    row("gfx704", 0x26, (7, 0, 4), 0, None),
    row("gfx705", 0x3b, (7, 0, 5), 0, None),
    row("gfx801", 0x28, (8, 0, 1), XNACK, None),
    row("gfx802", 0x29, (8, 0, 2), 0, None),
    row("gfx803", 0x2a, (8, 0, 3), 0, None),
    row("gfx805", 0x3c, (8, 0, 5), 0, None),
    row("gfx810", 0x2b, (8, 1, 0), XNACK, None),
    row("gfx900", 0x2c, (9, 0, 0), XNACK, Some("gfx9-generic")),
    row("gfx902", 0x2d, (9, 0, 2), XNACK, Some("gfx9-generic")),
    row("gfx904", 0x2e, (9, 0, 4), XNACK, Some("gfx9-generic")),
    row("gfx906", 0x2f, (9, 0, 6), XNACK | SRAMECC, Some("gfx9-generic")),
    row("gfx908", 0x30, (9, 0, 8), XNACK | SRAMECC, None),
    row("gfx909", 0x31, (9, 0, 9), XNACK, Some("gfx9-generic")),
    row("gfx90a", 0x3f, (9, 0, 10), XNACK | SRAMECC, None),
    row("gfx90c", 0x32, (9, 0, 12), XNACK, Some("gfx9-generic")),
    row("gfx940", 0x40, (9, 4, 0), XNACK | SRAMECC, Some("gfx9-4-generic")),
    row("gfx941", 0x4b, (9, 4, 1), XNACK | SRAMECC, Some("gfx9-4-generic")),
    row("gfx942", 0x4c, (9, 4, 2), XNACK | SRAMECC, Some("gfx9-4-generic")),
    row("gfx950", 0x4f, (9, 5, 0), XNACK | SRAMECC, Some("gfx9-4-generic")),
    row("gfx1010", 0x33, (10, 1, 0), XNACK, Some("gfx10-1-generic")),
    row("gfx1011", 0x34, (10, 1, 1), XNACK, Some("gfx10-1-generic")),
    row("gfx1012", 0x35, (10, 1, 2), XNACK, Some("gfx10-1-generic")),
    row("gfx1013", 0x42, (10, 1, 3), XNACK, Some("gfx10-1-generic")),
    row("gfx1030", 0x36, (10, 3, 0), 0, Some("gfx10-3-generic")),
    row("gfx1031", 0x37, (10, 3, 1), 0, Some("gfx10-3-generic")),
    row("gfx1032", 0x38, (10, 3, 2), 0, Some("gfx10-3-generic")),
    row("gfx1033", 0x39, (10, 3, 3), 0, Some("gfx10-3-generic")),
    row("gfx1034", 0x3e, (10, 3, 4), 0, Some("gfx10-3-generic")),
    row("gfx1035", 0x3d, (10, 3, 5), 0, Some("gfx10-3-generic")),
    row("gfx1036", 0x45, (10, 3, 6), 0, Some("gfx10-3-generic")),
    row("gfx1100", 0x41, (11, 0, 0), 0, Some("gfx11-generic")),
    row("gfx1101", 0x46, (11, 0, 1), 0, Some("gfx11-generic")),
    row("gfx1102", 0x47, (11, 0, 2), 0, Some("gfx11-generic")),
    row("gfx1103", 0x44, (11, 0, 3), 0, Some("gfx11-generic")),
    row("gfx1150", 0x43, (11, 5, 0), 0, Some("gfx11-generic")),
    row("gfx1151", 0x4a, (11, 5, 1), 0, Some("gfx11-generic")),
    row("gfx1152", 0x55, (11, 5, 2), 0, Some("gfx11-generic")),
    row("gfx1153", 0x58, (11, 5, 3), 0, Some("gfx11-generic")),
    row("gfx1154", 0x57, (11, 5, 4), 0, Some("gfx11-generic")),
    row("gfx1170", 0x5d, (11, 7, 0), 0, Some("gfx11-7-generic")),
    row("gfx1171", 0x5e, (11, 7, 1), 0, Some("gfx11-7-generic")),
    row("gfx1172", 0x5c, (11, 7, 2), 0, Some("gfx11-7-generic")),
    row("gfx1200", 0x48, (12, 0, 0), 0, Some("gfx12-generic")),
    row("gfx1201", 0x4e, (12, 0, 1), 0, Some("gfx12-generic")),
    row("gfx9-generic", 0x51, (9, 0, 0), XNACK, None),
    row("gfx9-4-generic", 0x5f, (9, 4, 0), XNACK | SRAMECC, None),
    row("gfx10-1-generic", 0x52, (10, 1, 0), XNACK, None),
    row("gfx10-3-generic", 0x53, (10, 3, 0), 0, None),
    row("gfx11-generic", 0x54, (11, 0, 0), 0, None),
    row("gfx11-7-generic", 0x62, (11, 7, 0), 0, None),
    row("gfx12-generic", 0x59, (12, 0, 0), 0, None),
];

/// Later families, which only errors name. They count registers in ways that the loader does not.
const LATER: &[(&str, u8)] = &[
    ("gfx1250", 0x49),
    ("gfx1251", 0x5a),
    ("gfx1310", 0x50),
    ("gfx12-5-generic", 0x5b),
    ("gfx13-generic", 0x63),
];

fn unsupported(name: &str) -> String {
    format!("{name} is of a family after RDNA 4, whose code is not supported")
}

/// A GPU instruction set such as `gfx1100`, or a generic one such as `gfx11-generic`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Processor(&'static Row);

impl Processor {
    /// Every known processor, oldest first, and then the generic ones.
    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().map(Self)
    }

    /// The real processor with this version: (9, 0, 10) is `gfx90a`.
    pub fn from_version(major: u32, minor: u32, stepping: u32) -> Option<Self> {
        Self::all().find(|p| p.version() == (major, minor, stepping) && !p.is_generic())
    }

    pub(crate) fn from_machine(machine: u8) -> Result<Self> {
        Self::all().find(|p| p.0.machine == machine).ok_or_else(|| {
            Error::InvalidTarget(match LATER.iter().find(|later| later.1 == machine) {
                Some((name, _)) => unsupported(name),
                None => format!("the ELF header names the unknown processor {machine:#04x}"),
            })
        })
    }

    /// The name that compilers use.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Major, minor and stepping. A generic processor has those of its family's first member.
    pub fn version(self) -> (u32, u32, u32) {
        self.0.version
    }

    /// Whether code can be built for or against replaying accesses after a page fault.
    pub fn supports_xnack(self) -> bool {
        self.0.features & XNACK != 0
    }

    /// Whether code can be built for or against error correction in the registers.
    pub fn supports_sramecc(self) -> bool {
        self.0.features & SRAMECC != 0
    }

    /// Whether this stands for a family of processors.
    pub fn is_generic(self) -> bool {
        self.0.name.ends_with("-generic")
    }

    /// The generic processor whose code also runs on this one.
    pub fn generic(self) -> Option<Self> {
        Self::all().find(|p| Some(p.0.name) == self.0.generic)
    }

    /// The lowest version of [`generic`](Self::generic) code that runs on this processor.
    pub fn min_generic_version(self) -> Option<u8> {
        // Every member so far joined its family at version 1.
        self.0.generic.map(|_| 1)
    }

    /// The processors that a generic one stands for. A real processor has none.
    pub fn members(self) -> impl Iterator<Item = Self> {
        Self::all().filter(move |p| p.0.generic == Some(self.0.name))
    }
}

impl FromStr for Processor {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|p| p.0.name == name).ok_or_else(|| {
            Error::InvalidTarget(match LATER.iter().any(|later| later.0 == name) {
                true => unsupported(name),
                false => format!("{} is not a known processor", Quoted(name)),
            })
        })
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name)
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name)
    }
}
