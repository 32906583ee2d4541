//! The description of an emulated machine.

mod capture;
#[doc(hidden)]
pub(crate) mod card;
#[doc(hidden)]
pub(crate) mod chip;
mod chips;
pub(crate) mod device_files;
mod error;
mod ip_blocks;
mod layout;
mod node;
mod options;
pub(crate) mod tiling;
pub(crate) mod topology;
mod version;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::{env, fmt};

use card::Card;
pub use error::MachineError;
use error::Problem;
use node::Node;
pub(crate) use options::Options;
pub use version::KfdVersion;

use crate::host::errno_name;

/// The GPUs of a machine, its kernel, and the faults to inject.
///
/// It parses from and displays as a comma-separated list of targets, one for each GPU. The default,
/// which is also what the empty text gives, is one gfx1100. GPUs are numbered from 0 in that order.
/// `gfx942:cpx` is a card in eight partitions, `mi300a` the APU of that target, and `future` a chip
/// that nothing knows. A text with a slash, or one that names a folder and no target, is read by
/// [`from_capture`](Self::from_capture).
///
/// Each option is a method and has a text. A method panics on a value that
/// [`with_options`](Self::with_options) would refuse, such as a GPU that the machine lacks.
///
/// ```
/// use hsa_vgpu::{KfdVersion, Machine};
///
/// let old = "gfx906,gfx1030".parse::<Machine>()?.kfd(KfdVersion::V1_11).vram(256 << 20);
/// let same = "gfx906,gfx1030".parse::<Machine>()?.with_options("kfd=1.11,vram=256M")?;
/// assert_eq!(old.options(), same.options());
/// assert!(same.with_options("deny-gpu=2").is_err());
/// # Ok::<(), hsa_vgpu::MachineError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Machine {
    /// What it was made from: the list of targets, or the folder.
    text: String,
    /// Without the options' effects.
    cards: Vec<Card>,
    captured_nodes: Option<Arc<[Node]>>,
    pub(crate) options: Options,
    pub(crate) log_file: Option<PathBuf>,
    pub(crate) keep_log: bool,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            text: chips::DEFAULT.name.to_owned(),
            cards: vec![Card::new(chips::DEFAULT, 0)],
            captured_nodes: None,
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
        match Card::list(gpus) {
            Ok(cards) => {
                let text = gpus.split(',').map(str::trim).collect::<Vec<_>>().join(",");
                Ok(Self { text: text.to_ascii_lowercase(), cards, ..Self::default() })
            }
            Err(_) if gpus.contains('/') || Path::new(gpus).is_dir() => Self::from_capture(gpus),
            Err(problem) => Err(problem.into()),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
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
        chips::CHIPS.iter().map(|chip| chip.name)
    }

    /// The machine whose `/sys/class/kfd/kfd/topology` was copied to this folder.
    ///
    /// It displays as the folder's absolute path. The kernel's version is not part of a capture.
    pub fn from_capture(folder: impl AsRef<Path>) -> Result<Self, MachineError> {
        let folder = folder.as_ref();
        let bad = |reason| Problem::BadCapture { folder: folder.to_owned(), reason };
        let (nodes, cards) = capture::read(folder).map_err(bad)?;
        let path = std::path::absolute(folder).map_err(|error| bad(error.to_string()))?;
        let text = path.to_str().ok_or_else(|| bad("its path is not UTF-8".to_owned()))?.to_owned();
        Ok(Self { text, cards, captured_nodes: Some(nodes.into()), ..Self::default() })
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
        self.options.apply(text, self.cards.len())?;
        Ok(self)
    }

    #[track_caller]
    fn with_option_or_panic(self, option: &str) -> Self {
        match self.with_options(option) {
            Ok(machine) => machine,
            Err(error) => panic!("{error}"),
        }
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

    /// Boots the kernel with `amdgpu.noretry=0`: XNACK is then on from the start, unless a GPU is
    /// newer than gfx9 (P5). Text: `retry`.
    pub fn retry(mut self) -> Self {
        self.options.retry = true;
        self
    }

    /// Leaves out the HDP flush page (D8). Text: `no-hdp`.
    pub fn no_hdp(mut self) -> Self {
        self.options.no_hdp = true;
        self
    }

    /// Boots the kernel with `amdgpu.cwsr_enable=0`: it then has no trap handler of its own, and
    /// waves enter the process's directly (X7). Text: `no-cwsr`.
    pub fn no_cwsr(mut self) -> Self {
        self.options.no_cwsr = true;
        self
    }

    /// Sets the version of the command processors' firmware, from 1 to 1023. gfx803 acts on it
    /// (L5), and gfx942 and gfx950 do (S8). Text: `firmware=684`.
    #[track_caller]
    pub fn firmware(self, version: u32) -> Self {
        self.with_option_or_panic(&format!("firmware={version}"))
    }

    /// Leaves `gfx_target_version` out of the topology, as Linux did before 5.15 (Y2).
    /// Text: `no-target-version`.
    pub fn no_target_version(mut self) -> Self {
        self.options.no_target_version = true;
        self
    }

    /// Joins the cards of each target in an xGMI hive. A capture keeps its own links. Text: `xgmi`.
    pub fn xgmi(mut self) -> Self {
        self.options.xgmi = true;
        self
    }

    /// Gives each link of a hive 1 to 16 lanes. An MI250X has 4 between its halves. Text:
    /// `xgmi-lanes=4`.
    #[track_caller]
    pub fn xgmi_lanes(self, lanes: usize) -> Self {
        self.with_option_or_panic(&format!("xgmi-lanes={lanes}"))
    }

    /// Deals the cards out among 1 to 16 CPU nodes. A capture keeps its own. Text: `numa=2`.
    #[track_caller]
    pub fn numa(self, nodes: usize) -> Self {
        self.with_option_or_panic(&format!("numa={nodes}"))
    }

    /// Gives the machine this much RAM instead of the host's. Text: `ram=8G`.
    #[track_caller]
    pub fn ram(self, bytes: u64) -> Self {
        self.with_option_or_panic(&format!("ram={bytes}"))
    }

    /// Lets the read index lag even while a queue asks for scratch (S2). Text: `late-read-index`.
    pub fn late_read_index(mut self) -> Self {
        self.options.late_read_index = true;
        self
    }

    /// Objects to an SDMA poll that has to wait, on a chip where it can pass early (B7). Text:
    /// `early-polls`.
    pub fn early_polls(mut self) -> Self {
        self.options.early_polls = true;
        self
    }

    /// Enables traps, and tells their handler that a debugger is attached (X3, X4). Text: `debugger`.
    pub fn debugger(mut self) -> Self {
        self.options.debugger = true;
        self
    }

    /// Looks for bugs in kernels, which [`SoftwareGpu::findings`](crate::SoftwareGpu::findings) lists and
    /// standard error shows. Text: `check`.
    pub fn check(mut self) -> Self {
        self.options.check = true;
        self
    }

    /// Whether it has the option [`check`](Self::check).
    #[doc(hidden)]
    pub fn is_checked(&self) -> bool {
        self.options.check
    }

    /// Names the file to which the preload library appends findings, for `hsa check`.
    #[doc(hidden)]
    pub const FINDINGS_VARIABLE: &str = "HSA_VGPU_FINDINGS";

    /// Completes kernels without running them, and leaves out the checks that take long. It is for
    /// timing a runtime. Text: `fast`.
    pub fn fast(mut self) -> Self {
        self.options.fast = true;
        self
    }

    /// Gives each GPU this much VRAM. Text: `vram=256M`.
    #[track_caller]
    pub fn vram(self, bytes: u64) -> Self {
        self.with_option_or_panic(&format!("vram={bytes}"))
    }

    /// Caps the machine's GTT memory (M10), which is otherwise half of RAM. Text: `gtt=64M`.
    #[track_caller]
    pub fn gtt(self, bytes: u64) -> Self {
        self.with_option_or_panic(&format!("gtt={bytes}"))
    }

    /// Fails the `nth` [driver call](crate::Counters::driver_calls), counting from 1.
    /// Text: `fail-call=12:ENOMEM`.
    #[track_caller]
    pub fn fail_call(self, nth: u64, errno: i32) -> Self {
        self.with_option_or_panic(&format!("fail-call={nth}:{}", errno_name(errno)))
    }

    /// Interrupts every `period`th ioctl with `EINTR` (P6). It has done nothing by then, except that
    /// mapping and unmapping stop before their last GPU (M11). The least period is 2. Text: `eintr=2`.
    #[track_caller]
    pub fn eintr(self, period: u64) -> Self {
        self.with_option_or_panic(&format!("eintr={period}"))
    }

    /// Chooses the order in which waves and work-groups take turns. The default is 0. Text: `seed=7`.
    pub fn seed(self, seed: u64) -> Self {
        self.with_option_or_panic(&format!("seed={seed}"))
    }

    /// Runs a group's waves in step, for code that you cannot mend and that counts on that. It hides many races.
    /// Text: `in-step`.
    pub fn in_step(mut self) -> Self {
        self.options.in_step = true;
        self
    }

    /// Resets the GPU that gets the `nth` kernel dispatch, counting from 1 (E9). Text: `reset-at=5`.
    #[track_caller]
    pub fn reset_at(self, nth: u64) -> Self {
        self.with_option_or_panic(&format!("reset-at={nth}"))
    }

    /// Fails every attempt to open this GPU's render node (Y1). Text: `deny-render=0:EACCES`.
    #[track_caller]
    pub fn deny_render(self, gpu: usize, errno: i32) -> Self {
        self.with_option_or_panic(&format!("deny-render={gpu}:{}", errno_name(errno)))
    }

    /// Keeps the process from this GPU as a device cgroup does (Y1). Text: `deny-gpu=1`.
    #[track_caller]
    pub fn deny_gpu(self, gpu: usize) -> Self {
        self.with_option_or_panic(&format!("deny-gpu={gpu}"))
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

    /// The GPUs, as the options make them.
    #[doc(hidden)]
    pub fn cards(&self) -> Vec<Card> {
        let mut cards = self.cards.clone();
        if self.captured_nodes.is_none() {
            Card::connect(&mut cards, &self.options);
        }
        for card in &mut cards {
            card.apply(&self.options);
        }
        cards
    }

    fn nodes(&self) -> Vec<Node> {
        let (cards, captured) = (self.cards(), self.captured_nodes.as_deref());
        let mut nodes = captured.map_or_else(|| layout::nodes(&cards, &self.options), Vec::from);
        node::apply(&mut nodes, &cards, &self.options);
        nodes
    }

    pub(crate) fn allows(&self, gpu: usize) -> bool {
        !self.options.denied_gpus.contains(&gpu)
    }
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
                .starts_with(r#"cannot emulate "\u{1b}": the targets are gfx803, "#)
        );
        assert!(error("gfx906,").starts_with(r#"cannot emulate """#));
        assert!(error("gfx906:cpx").contains("gfx942 and gfx950 have the modes"));
        assert!(error("gfx942:8").starts_with(r#"cannot emulate "gfx942:8""#));
        assert!(error("no/folder").starts_with(r#"cannot emulate the machine in "no/folder": No"#));
        assert_eq!(error(&["gfx942:cpx"; 9].join(",")), "cannot emulate 72 GPUs: the most is 64");
        assert_eq!(error(&["gfx906"; 65].join(",")), "cannot emulate 65 GPUs: the most is 64");
    }
}
