//! The settings, and the variables that give them.

use std::collections::BTreeMap;
use std::num::NonZero;

use hsa_loader::Processor;

use super::values::{Parsed, complaint, switch};
use super::visibility::Visibility;

/// Settings that are fixed when a session starts.
#[derive(Clone, Debug)]
pub struct Config {
    /// Which GPUs the user sees, if not all.
    pub visibility: Option<Visibility>,
    /// The processor to report for the GPU with a node number, or for every other (section O).
    pub overrides: BTreeMap<Option<u32>, Processor>,
    /// The compute units that users' queues may use, by the GPU's place among the visible ones.
    pub cu_masks: BTreeMap<usize, Vec<u32>>,
    /// Whether to ask that the GPUs retry faulting accesses, or that they do not (P5).
    pub xnack: Option<bool>,
    /// Whether the driver's shared virtual memory is used, where it has that (M15, M17).
    pub use_svm: bool,
    /// Whether matrix instructions run in their more precise mode, on a chip that has one (V4).
    pub precise_matrices: bool,
    /// Whether small allocations share driver buffers. Without that, overrunning one faults.
    pub suballocate: bool,
    /// Whether no allocation shares a buffer or reuses an address, so that each use after free faults.
    pub debug_allocations: bool,
    /// Addresses that stay unmapped on each side of a driver buffer of a pool, so that strays fault.
    pub guard_bytes: usize,
    /// Whether copies between host and device may use the copy engines.
    pub use_sdma: bool,
    /// Whether copies between two GPUs may, too.
    pub use_peer_sdma: bool,
    /// Whether such a copy may be spread over several engines.
    pub gang_sdma: bool,
    /// Whether waits sleep until the GPU interrupts, instead of polling.
    pub use_interrupts: bool,
    /// Whether fine-grained VRAM is offered on a GPU outside an xGMI hive.
    pub fine_grained_pcie: bool,
    /// The most scratch that a queue keeps between dispatches (S7).
    pub scratch_keep_limit: u64,
    /// Whether scratch is taken back from queues when memory is short, where the firmware can (S8).
    pub recalls_scratch: bool,
    /// What stands in for `scratch_keep_limit` there, if not the GPU's default.
    pub recallable_scratch_limit: Option<u64>,
    /// Whether a dispatch runs with fewer waves when memory for scratch is short (S9).
    pub scratch_limits_waves: bool,
    /// Whether each wave is told its dispatch and group, for a debugger that attaches later (P4).
    pub identifies_waves: bool,
    /// Whether the render nodes are kept from child processes, where that matters (P8).
    pub private_render_nodes: bool,
    /// How many counted queues a GPU has at each priority, before their users share them.
    pub counted_queues: usize,
    /// What was wrong with the variables. Each line names one.
    pub complaints: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            visibility: None,
            overrides: BTreeMap::new(),
            cu_masks: BTreeMap::new(),
            xnack: None,
            use_svm: true,
            precise_matrices: false,
            suballocate: true,
            debug_allocations: false,
            guard_bytes: 0,
            use_sdma: true,
            use_peer_sdma: true,
            gang_sdma: true,
            use_interrupts: true,
            fine_grained_pcie: false,
            scratch_keep_limit: 140 << 20,
            recalls_scratch: true,
            recallable_scratch_limit: None,
            scratch_limits_waves: true,
            identifies_waves: false,
            private_render_nodes: true,
            counted_queues: 4,
            complaints: Vec::new(),
        }
    }
}

impl Config {
    /// The settings of `docs/reference/configuration.md`.
    pub fn from_env() -> Self {
        Self::from_variables(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        }))
    }

    /// A value that cannot be understood is left out, with a complaint.
    pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut config = Self::default();
        let mut keeps_all_scratch = false;
        for (name, value) in variables {
            let text = value.trim();
            let outcome = match name.as_str() {
                "ROCR_VISIBLE_DEVICES" => {
                    config.visibility = Some(Visibility::parse(text));
                    Ok(())
                }
                _ if text.is_empty() => Ok(()),
                "HSA_NO_SCRATCH_RECLAIM" => switch(text).map(|on| keeps_all_scratch = on),
                name => {
                    config.complaints.extend(super::unsupported::warn_of(name, &value));
                    config.set(name, text)
                }
            };
            if let Err(expected) = outcome {
                config.complaints.push(complaint(&name, &value, expected));
            }
        }
        if keeps_all_scratch {
            (config.scratch_keep_limit, config.recalls_scratch) = (u64::MAX, false);
        }
        config
    }

    /// The processor to report for the GPU with this node number, if not its own.
    pub fn override_for(&self, node_number: u32) -> Option<Processor> {
        self.overrides.get(&Some(node_number)).or(self.overrides.get(&None)).copied()
    }

    fn set(&mut self, name: &str, text: &str) -> Parsed<()> {
        match name {
            "HSA_CU_MASK" => self.cu_masks = super::cu_masks::parse(text)?,
            "HSA_XNACK" => self.xnack = Some(switch(text)?),
            "HSA_USE_SVM" => self.use_svm = switch(text)?,
            "HSA_HIGH_PRECISION_MODE" => self.precise_matrices = switch(text)?,
            "HSA_ENABLE_SDMA" => self.use_sdma = switch(text)?,
            "HSA_ENABLE_PEER_SDMA" => self.use_peer_sdma = switch(text)?,
            "HSA_ENABLE_SDMA_GANG" => self.gang_sdma = switch(text)?,
            "HSA_ENABLE_INTERRUPT" => self.use_interrupts = switch(text)?,
            "HSA_ENABLE_DEBUG" => self.identifies_waves = switch(text)?,
            "HSA_PRIVATE_RENDER_NODES" => self.private_render_nodes = switch(text)?,
            "HSA_DEBUG_ALLOCATIONS" => self.debug_allocations = switch(text)?,
            "HSA_DISABLE_FRAGMENT_ALLOCATOR" => self.suballocate = !switch(text)?,
            "HSA_FORCE_FINE_GRAIN_PCIE" => self.fine_grained_pcie = switch(text)?,
            "HSA_SCRATCH_SINGLE_LIMIT" => {
                self.scratch_keep_limit = bytes(text)?;
                self.recallable_scratch_limit.get_or_insert(self.scratch_keep_limit);
            }
            // As in ROCr, 0 asks for the default.
            "HSA_SCRATCH_SINGLE_LIMIT_ASYNC" => {
                let limit = Some(bytes(text)?).filter(|&limit| limit != 0);
                self.recallable_scratch_limit = limit.or(self.recallable_scratch_limit);
            }
            "HSA_ENABLE_SCRATCH_ASYNC_RECLAIM" => self.recalls_scratch = switch(text)?,
            "GPU_MAX_HW_QUEUES" => {
                self.counted_queues =
                    text.parse::<NonZero<usize>>().or(Err("a number from 1"))?.get();
            }
            "HSA_NO_SCRATCH_THREAD_LIMITER" => self.scratch_limits_waves = !switch(text)?,
            "HSA_OVERRIDE_GFX_VERSION" => _ = self.overrides.insert(None, processor(text)?),
            _ => {
                if let Some(node) = name.strip_prefix("HSA_OVERRIDE_GFX_VERSION_") {
                    let node = node.parse().or(Err("a node's number at the end of the name"))?;
                    self.overrides.insert(Some(node), processor(text)?);
                }
            }
        }
        Ok(())
    }
}

fn bytes(text: &str) -> Parsed<u64> {
    text.parse().or(Err("a number of bytes"))
}

fn processor(text: &str) -> Parsed<Processor> {
    let numbers: Result<Vec<u32>, _> = text.split('.').map(|part| part.trim().parse()).collect();
    let found = match numbers.as_deref() {
        Ok(&[major, minor, stepping]) => Processor::from_version(major, minor, stepping),
        _ => text.to_ascii_lowercase().parse().ok().filter(|it: &Processor| !it.is_generic()),
    };
    found.ok_or("a known processor, as 10.3.0 or gfx1030")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(variables: &[(&str, &str)]) -> Config {
        Config::from_variables(variables.iter().map(|&(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn an_override_is_a_version_or_a_name() {
        for text in ["9.0.10", " gfx90a ", "GFX90A", "9. 0. 10"] {
            let overrides = config(&[("HSA_OVERRIDE_GFX_VERSION_2", text)]).overrides;
            assert_eq!(overrides[&Some(2)].name(), "gfx90a", "{text}");
        }
    }

    #[test]
    fn a_blank_variable_is_unset() {
        let config = config(&[("HSA_OVERRIDE_GFX_VERSION", " "), ("HSA_ENABLE_SDMA", "")]);
        assert!(config.overrides.is_empty() && config.use_sdma && config.complaints.is_empty());
    }

    #[test]
    fn a_bad_value_changes_nothing_and_is_named() {
        for (name, value) in [
            ("HSA_OVERRIDE_GFX_VERSION", "10.3"),
            ("HSA_OVERRIDE_GFX_VERSION", "gfx11-generic"),
            ("HSA_OVERRIDE_GFX_VERSION_GPU0", "10.3.0"),
            ("HSA_ENABLE_SDMA", "\x1b[2J"),
            ("HSA_SCRATCH_SINGLE_LIMIT", "-1"),
            ("HSA_CU_MASK", "0:"),
        ] {
            let mut found = config(&[(name, value)]);
            let complaint = found.complaints.pop().unwrap();
            assert!(complaint.starts_with(name) && !complaint.contains('\x1b'), "{complaint}");
            assert_eq!(format!("{found:?}"), format!("{:?}", Config::default()));
        }
    }

    #[test]
    fn a_variable_without_effect_is_named_unless_it_asks_for_nothing() {
        let complaints = |name, value| config(&[(name, value)]).complaints;
        assert_eq!(
            complaints("HSA_DISABLE_CACHE", "1"),
            ["HSA_DISABLE_CACHE=\"1\" is ignored: each pool is cached as its kind says"]
        );
        assert_eq!(complaints("HSA_SVM_GUARD_PAGES", "16").len(), 1);
        assert_eq!(complaints("HSA_ENABLE_SRAMECC", "0").len(), 1);
        for (name, value) in [("HSA_DISABLE_CACHE", " off"), ("HSA_ENABLE_SRAMECC", "")] {
            assert_eq!(complaints(name, value), [""; 0]);
        }
    }

    #[test]
    fn keeping_all_scratch_wins_over_a_limit_in_either_order() {
        let mut variables = [("HSA_NO_SCRATCH_RECLAIM", "1"), ("HSA_SCRATCH_SINGLE_LIMIT", "5")];
        assert_eq!(config(&variables).scratch_keep_limit, u64::MAX);
        variables.reverse();
        assert_eq!(config(&variables).scratch_keep_limit, u64::MAX);
    }
}
