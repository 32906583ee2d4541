//! The description of an emulated machine.

pub(crate) mod chip;
mod options;
pub(crate) mod topology;

use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fmt};

use chip::{CHIPS, Chip};
pub(crate) use options::Options;

/// The most GPUs that the kernel driver gives one process.
const MAX_GPUS: usize = 64;

/// A version of the kernel driver's interface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KfdVersion {
    /// Linux 6.1: no event ages, no `RUNTIME_ENABLE`, no checks of a queue's buffers.
    V1_11,
    /// Linux 6.12.
    V1_17,
    /// Linux 7.3, the newest.
    #[default]
    V1_23,
}

impl KfdVersion {
    /// Every version, oldest first.
    pub const ALL: &[Self] = &[Self::V1_11, Self::V1_17, Self::V1_23];

    pub(crate) fn minor(self) -> u32 {
        match self {
            Self::V1_11 => 11,
            Self::V1_17 => 17,
            Self::V1_23 => 23,
        }
    }
}

impl fmt::Display for KfdVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor())
    }
}

/// Why a text does not describe a machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MachineError {
    /// A GPU that is not emulated.
    #[error("cannot emulate {0:?}: the targets are {names}", names = Machine::targets().collect::<Vec<_>>().join(", "))]
    UnknownTarget(String),
    /// More GPUs than a process can have.
    #[error("cannot emulate {0} GPUs: the most is {MAX_GPUS}")]
    TooManyGpus(usize),
    /// An option that does not exist.
    #[error("unknown software GPU option {0:?}: the options are {list}", list = options::SYNOPSIS)]
    UnknownOption(String),
    /// An option with a wrong or missing value.
    #[error("bad software GPU option {option:?}: expected {expected}")]
    BadValue {
        /// The option as given.
        option: String,
        /// What its value should be.
        expected: &'static str,
    },
}

/// The GPUs of a machine, its kernel, and the faults to inject.
///
/// It parses from and displays as a comma-separated list of targets, one for each GPU. The default,
/// which is also what the empty text gives, is one gfx1100. GPUs are numbered from 0 in that order.
#[derive(Clone, Debug)]
#[must_use]
pub struct Machine {
    pub(crate) chips: Vec<&'static Chip>,
    pub(crate) options: Options,
    pub(crate) log_file: Option<PathBuf>,
    pub(crate) keep_log: bool,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            chips: vec![&CHIPS[0]],
            options: Options::default(),
            log_file: None,
            keep_log: false,
        }
    }
}

impl FromStr for Machine {
    type Err = MachineError;

    fn from_str(gpus: &str) -> Result<Self, MachineError> {
        if gpus.is_empty() {
            return Ok(Self::default());
        }
        let find = |name: &str| {
            let chip = CHIPS.iter().find(|chip| chip.target.name() == name.trim());
            chip.ok_or_else(|| MachineError::UnknownTarget(name.to_owned()))
        };
        let chips = gpus.split(',').map(find).collect::<Result<Vec<_>, _>>()?;
        if chips.len() > MAX_GPUS {
            return Err(MachineError::TooManyGpus(chips.len()));
        }
        Ok(Self { chips, ..Self::default() })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.chips.iter().map(|chip| chip.target.name()).collect();
        f.write_str(&names.join(","))
    }
}

fn variable(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().into_owned()
}

impl Machine {
    /// The environment variable that holds the list of targets.
    pub const GPUS_VARIABLE: &str = "HSA_VGPU";
    /// The environment variable that holds the text for [`with_options`](Self::with_options).
    pub const OPTIONS_VARIABLE: &str = "HSA_VGPU_OPTIONS";
    /// The environment variable that holds the path for [`log_to`](Self::log_to).
    pub const LOG_VARIABLE: &str = "HSA_VGPU_LOG";

    /// The names of the targets that can be emulated.
    pub fn targets() -> impl Iterator<Item = &'static str> {
        CHIPS.iter().map(|chip| chip.target.name())
    }

    /// The machine that the three environment variables describe.
    pub fn from_env() -> Result<Self, MachineError> {
        variable(Self::GPUS_VARIABLE).parse::<Self>()?.with_env_options()
    }

    /// Adds the options and the log file that the environment names, and keeps the GPUs.
    pub fn with_env_options(mut self) -> Result<Self, MachineError> {
        if let Some(path) = env::var_os(Self::LOG_VARIABLE).filter(|path| !path.is_empty()) {
            self = self.log_to(path);
        }
        self.with_options(&variable(Self::OPTIONS_VARIABLE))
    }

    /// Adds options from a comma-separated text such as `kfd=1.11,small-bar,vram=256M`.
    pub fn with_options(mut self, text: &str) -> Result<Self, MachineError> {
        self.options.apply(text, self.chips.len())?;
        Ok(self)
    }

    /// The options that differ from the default, as [`with_options`](Self::with_options) reads them.
    pub fn options(&self) -> String {
        self.options.to_string()
    }

    /// Sets the kernel driver's version. Text: `kfd=1.11`, `kfd=1.17` or `kfd=newest`.
    pub fn kfd(mut self, version: KfdVersion) -> Self {
        self.options.kfd = version;
        self
    }

    /// Hides VRAM from the CPU and from other GPUs (M5, M13). Text: `small-bar`.
    pub fn small_bar(mut self) -> Self {
        self.options.small_bar = true;
        self
    }

    /// Takes atomics from the PCIe links (Y5, B8). Text: `no-atomics`.
    pub fn no_atomics(mut self) -> Self {
        self.options.no_atomics = true;
        self
    }

    /// Leaves out shared virtual memory (M15). Text: `no-svm`.
    pub fn no_svm(mut self) -> Self {
        self.options.no_svm = true;
        self
    }

    /// Leaves out the HDP flush page (D8). Text: `no-hdp`.
    pub fn no_hdp(mut self) -> Self {
        self.options.no_hdp = true;
        self
    }

    /// Lets the read index lag even while a queue asks for scratch (S2). Text: `late-read-index`.
    pub fn late_read_index(mut self) -> Self {
        self.options.late_read_index = true;
        self
    }

    /// Gives each GPU this much VRAM. Text: `vram=256M`.
    pub fn vram(mut self, bytes: u64) -> Self {
        self.options.vram = Some(bytes);
        self
    }

    /// Caps the machine's GTT memory (M10), which is otherwise half of RAM. Text: `gtt=64M`.
    pub fn gtt(mut self, bytes: u64) -> Self {
        self.options.gtt = Some(bytes);
        self
    }

    /// Fails the `nth` [driver call](crate::Counters::driver_calls), counting from 1.
    /// Text: `fail-call=12:ENOMEM`.
    pub fn fail_call(mut self, nth: u64, errno: i32) -> Self {
        self.options.failed_calls.insert(nth, errno);
        self
    }

    /// Interrupts every `period`th ioctl with `EINTR` (P6). It has done nothing by then, except that
    /// mapping and unmapping stop before their last GPU (M11). Text: `eintr=2`.
    pub fn eintr(mut self, period: u64) -> Self {
        self.options.eintr = Some(period);
        self
    }

    /// Resets the GPU that gets the `nth` kernel dispatch, counting from 1 (E9). Text: `reset-at=5`.
    pub fn reset_at(mut self, nth: u64) -> Self {
        self.options.reset_at = Some(nth);
        self
    }

    /// Fails every attempt to open this GPU's render node (Y1). Text: `deny-render=0:EACCES`.
    pub fn deny_render(mut self, gpu: usize, errno: i32) -> Self {
        self.options.denied_renders.insert(gpu, errno);
        self
    }

    /// Keeps the process from this GPU as a device cgroup does (Y1). Text: `deny-gpu=1`.
    pub fn deny_gpu(mut self, gpu: usize) -> Self {
        self.options.denied_gpus.insert(gpu);
        self
    }

    /// Appends the log of driver calls and packets to a file.
    pub fn log_to(mut self, path: impl Into<PathBuf>) -> Self {
        self.log_file = Some(path.into());
        self
    }

    /// Keeps the log in memory, for [`SoftwareGpu::log`](crate::SoftwareGpu::log).
    pub fn keep_log(mut self) -> Self {
        self.keep_log = true;
        self
    }

    pub(crate) fn vram_bytes(&self, gpu: usize) -> u64 {
        self.options.vram.unwrap_or(self.chips[gpu].vram_bytes)
    }

    pub(crate) fn allows(&self, gpu: usize) -> bool {
        !self.options.denied_gpus.contains(&gpu)
    }
}

/// The `gpu_id` of a GPU. Real ones are 16-bit hashes, unrelated to any index.
pub(crate) fn gpu_id(gpu: usize) -> u32 {
    51_887 - 613 * gpu as u32
}

pub(crate) fn render_minor(gpu: usize) -> u32 {
    128 + gpu as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_targets_round_trips() {
        assert_eq!("".parse::<Machine>().unwrap().to_string(), "gfx1100");
        assert_eq!("gfx906, gfx1030".parse::<Machine>().unwrap().to_string(), "gfx906,gfx1030");
    }

    #[test]
    fn a_bad_list_says_what_is_wrong() {
        let error = |text: &str| text.parse::<Machine>().unwrap_err().to_string();
        assert!(
            error("gfx1100,\x1b")
                .starts_with(r#"cannot emulate "\u{1b}": the targets are gfx1100"#)
        );
        assert!(error("gfx906,").starts_with(r#"cannot emulate """#));
        assert_eq!(error(&["gfx906"; 65].join(",")), "cannot emulate 65 GPUs: the most is 64");
    }
}
