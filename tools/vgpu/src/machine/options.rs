//! A machine's options, and their text form.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::error::Problem;
use super::version::KfdVersion;
use crate::host::{self, errno_name};

const SYNOPSIS: &str = "kfd=VERSION, small-bar, no-atomics, no-svm, no-hdp, no-cwsr, retry, \
    no-target-version, late-read-index, early-polls, debugger, check, seed=N, in-step, fast, xgmi, xgmi-lanes=N, \
    numa=N, ram=SIZE, vram=SIZE, gtt=SIZE, firmware=N, fail-call=N:ERRNO, eintr=N, reset-at=N, \
    deny-render=GPU:ERRNO, deny-gpu=GPU";

/// The most CPU nodes.
const MOST_CPUS: u64 = 16;

/// Each field is described at the method of [`Machine`](super::Machine) that sets it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Options {
    pub kfd: KfdVersion,
    pub small_bar: bool,
    pub no_atomics: bool,
    pub no_svm: bool,
    pub no_hdp: bool,
    pub no_cwsr: bool,
    pub retry: bool,
    pub no_target_version: bool,
    pub late_read_index: bool,
    pub early_polls: bool,
    pub debugger: bool,
    pub xgmi: bool,
    pub xgmi_lanes: Option<u64>,
    pub numa: Option<u64>,
    pub ram: Option<u64>,
    pub fast: bool,
    pub check: bool,
    pub seed: Option<u64>,
    pub in_step: bool,
    pub vram: Option<u64>,
    pub gtt: Option<u64>,
    pub firmware: Option<u64>,
    pub failed_calls: BTreeMap<u64, i32>,
    pub eintr: Option<u64>,
    pub reset_at: Option<u64>,
    pub denied_renders: BTreeMap<usize, i32>,
    pub denied_gpus: BTreeSet<usize>,
}

fn version(text: &str) -> Option<KfdVersion> {
    let numbered = KfdVersion::ALL.iter().copied().find(|version| version.to_string() == text);
    numbered.or((text == "newest").then(KfdVersion::default))
}

fn size(text: &str) -> Option<u64> {
    let text = &text.to_ascii_uppercase()[..];
    let scaled = |(unit, shift): (char, u32)| {
        Some((text.strip_suffix("IB").unwrap_or(text).strip_suffix(unit)?, 1 << shift))
    };
    let (digits, scale) =
        [('K', 10), ('M', 20), ('G', 30)].into_iter().find_map(scaled).unwrap_or((text, 1));
    digits.parse::<u64>().ok()?.checked_mul(scale).filter(|bytes| (1..=1 << 46).contains(bytes))
}

fn at_least(least: u64, text: &str) -> Option<u64> {
    text.parse().ok().filter(|&number| number >= least)
}

/// Reads `SUBJECT:ERRNO`.
fn with_errno<T>(text: &str, subject: impl Fn(&str) -> Option<T>) -> Option<(T, i32)> {
    let (first, name) = text.split_once(':')?;
    Some((subject(first)?, (1..4096).find(|&errno| errno_name(errno) == name)?))
}

impl Options {
    pub fn ram_bytes(&self) -> u64 {
        self.ram.unwrap_or_else(host::ram_bytes)
    }

    /// The cap on GTT memory (M10).
    pub fn gtt_bytes(&self) -> u64 {
        self.gtt.unwrap_or_else(|| host::page_floor(self.ram_bytes() / 2))
    }

    pub fn apply(&mut self, text: &str, gpus: usize) -> Result<(), Problem> {
        const SIZE: &str = "a size from 1 byte to 65536G, such as 4096, 64K, 256M or 2G";
        let gpu = |text: &str| text.parse().ok().filter(|&index| index < gpus);

        for option in text.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            let bad = |expected| Problem::BadValue { option: option.to_owned(), expected };
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let flag = if name == option { Ok(true) } else { Err(bad("no value")) };
            match name {
                "kfd" => self.kfd = version(value).ok_or(bad("1.11, 1.17, 1.23 or newest"))?,
                "small-bar" => self.small_bar = flag?,
                "no-atomics" => self.no_atomics = flag?,
                "no-svm" => self.no_svm = flag?,
                "no-hdp" => self.no_hdp = flag?,
                "no-cwsr" => self.no_cwsr = flag?,
                "retry" => self.retry = flag?,
                "late-read-index" => self.late_read_index = flag?,
                "early-polls" => self.early_polls = flag?,
                "no-target-version" => self.no_target_version = flag?,
                "debugger" => self.debugger = flag?,
                "xgmi" => self.xgmi = flag?,
                "xgmi-lanes" => {
                    let count = at_least(1, value).filter(|&count| count <= 16);
                    self.xgmi_lanes = Some(count.ok_or(bad("a number from 1 to 16"))?);
                }
                "numa" => {
                    let count = at_least(1, value).filter(|&count| count <= MOST_CPUS);
                    self.numa = Some(count.ok_or(bad("a number from 1 to 16"))?);
                }
                "ram" => self.ram = Some(size(value).ok_or(bad(SIZE))?),
                "check" => self.check = flag?,
                "seed" => self.seed = Some(at_least(0, value).ok_or(bad("a number from 0"))?),
                "in-step" => self.in_step = flag?,
                "fast" => self.fast = flag?,
                "vram" => self.vram = Some(size(value).ok_or(bad(SIZE))?),
                "gtt" => self.gtt = Some(size(value).ok_or(bad(SIZE))?),
                "firmware" => {
                    let version = at_least(1, value).filter(|&version| version < 1024);
                    self.firmware = Some(version.ok_or(bad("a number from 1 to 1023"))?);
                }
                "fail-call" => self.failed_calls.extend([with_errno(value, |n| at_least(1, n))
                    .ok_or(bad("a call's number from 1 and an errno, such as 12:ENOMEM"))?]),
                "eintr" => self.eintr = Some(at_least(2, value).ok_or(bad("a number from 2"))?),
                "reset-at" => {
                    self.reset_at = Some(at_least(1, value).ok_or(bad("a number from 1"))?);
                }
                "deny-render" => self.denied_renders.extend([with_errno(value, gpu)
                    .ok_or(bad("the index of one of the GPUs and an errno, such as 0:EACCES"))?]),
                "deny-gpu" => {
                    self.denied_gpus.insert(gpu(value).ok_or(bad("the index of one of the GPUs"))?);
                }
                _ => {
                    return Err(Problem::UnknownOption {
                        option: option.to_owned(),
                        known: SYNOPSIS,
                    });
                }
            }
        }
        if self.check && self.fast { Err(Problem::CheckedWhileFast) } else { Ok(()) }
    }
}

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = [
            ("small-bar", self.small_bar),
            ("no-atomics", self.no_atomics),
            ("no-svm", self.no_svm),
            ("no-hdp", self.no_hdp),
            ("no-cwsr", self.no_cwsr),
            ("retry", self.retry),
            ("no-target-version", self.no_target_version),
            ("late-read-index", self.late_read_index),
            ("early-polls", self.early_polls),
            ("debugger", self.debugger),
            ("xgmi", self.xgmi),
            ("check", self.check),
            ("in-step", self.in_step),
            ("fast", self.fast),
        ];
        let numbers = [
            ("xgmi-lanes", self.xgmi_lanes),
            ("seed", self.seed),
            ("numa", self.numa),
            ("ram", self.ram),
            ("vram", self.vram),
            ("gtt", self.gtt),
            ("firmware", self.firmware),
            ("eintr", self.eintr),
            ("reset-at", self.reset_at),
        ];
        let mut words = Vec::new();
        words.extend((self.kfd != KfdVersion::default()).then(|| format!("kfd={}", self.kfd)));
        words.extend(flags.iter().filter(|(_, on)| *on).map(|(name, _)| name.to_string()));
        words.extend(numbers.iter().filter_map(|&(name, n)| Some(format!("{name}={}", n?))));
        for (nth, &errno) in &self.failed_calls {
            words.push(format!("fail-call={nth}:{}", errno_name(errno)));
        }
        for (gpu, &errno) in &self.denied_renders {
            words.push(format!("deny-render={gpu}:{}", errno_name(errno)));
        }
        words.extend(self.denied_gpus.iter().map(|gpu| format!("deny-gpu={gpu}")));
        f.write_str(&words.join(","))
    }
}

#[cfg(test)]
mod tests {
    use crate::{KfdVersion, Machine};

    #[test]
    fn every_builder_method_has_a_text_that_round_trips() {
        let built = Machine::default()
            .kfd(KfdVersion::V1_11)
            .small_bar()
            .no_atomics()
            .no_svm()
            .no_hdp()
            .no_cwsr()
            .firmware(684)
            .retry()
            .no_target_version()
            .late_read_index()
            .early_polls()
            .debugger()
            .xgmi()
            .xgmi_lanes(4)
            .numa(2)
            .seed(7)
            .in_step()
            .ram(8 << 30)
            .fast()
            .vram(256 << 20)
            .gtt(4096)
            .fail_call(3, libc::ENOMEM)
            .fail_call(9, 524)
            .eintr(2)
            .reset_at(5)
            .deny_render(0, libc::EACCES)
            .deny_gpu(0);
        let parsed = Machine::default().with_options(&built.options()).unwrap();
        assert_eq!(parsed.options, built.options);
        assert_eq!(Machine::default().options(), "");
        assert_eq!(
            Machine::default().with_options("kfd=newest, vram=2KiB").unwrap().options(),
            "vram=2048"
        );
    }

    #[test]
    fn a_builder_method_refuses_what_its_text_does() {
        type Method = fn(Machine) -> Machine;
        let bad: [(Method, &str); 9] = [
            (|it| it.numa(17), "numa=17"),
            (|it| it.ram(0), "ram=0"),
            (|it| it.vram(0), "vram=0"),
            (|it| it.gtt(0), "gtt=0"),
            (|it| it.fail_call(0, libc::EIO), "fail-call=0:EIO"),
            (|it| it.eintr(1), "eintr=1"),
            (|it| it.reset_at(0), "reset-at=0"),
            (|it| it.deny_render(0, 0), "deny-render=0:0"),
            (|it| it.deny_gpu(1), "deny-gpu=1"),
        ];
        for (method, text) in bad {
            let panic = std::panic::catch_unwind(|| method(Machine::default())).unwrap_err();
            let error = Machine::default().with_options(text).unwrap_err();
            assert_eq!(panic.downcast_ref(), Some(&error.to_string()));
        }
    }

    #[test]
    fn a_bad_option_is_named() {
        let bad = [
            "kfd=1.12",
            "small-bar=1",
            "vram",
            "vram=0",
            "vram=99999999999G",
            "fail-call=0:EIO",
            "fail-call=1:EWHAT",
            "eintr=1",
            "xgmi-lanes=17",
            "seed=-1",
            "numa=0",
            "numa=17",
            "deny-gpu=1",
            "deny-render=0",
            "big-bar",
        ];
        for option in bad {
            let error = Machine::default().with_options(option).unwrap_err().to_string();
            assert!(error.contains(&format!("{option:?}")), "{error}");
        }
    }
}
