//! Prints the layout of rocminfo 6.1.2, down to its padding, for the scripts that parse it. The
//! values are those that the C library reports, from the same code.

use std::fmt::Display;

use hsa_core::machine::topology::{Node, Tree, host};
use hsa_core::machine::{
    AMD_EXTENSION_VERSION, CPU_POOLS, Caches, Coherence, FBARRIERS, HSA_VERSION, MOST_QUEUES,
    WORKGROUP_SIZE, grid_limits,
};
use hsa_core::memory::{BLOCK, GRANULE};
use hsa_core::queue::PACKET_COUNTS;
use hsa_core::time;
use hsa_loader::TargetId;
use kfd_sys::sysfs::Capabilities;

use crate::survey::{State, Survey, SurveyedGpu};
use crate::terminal::escape;

struct Listing<'a> {
    survey: &'a Survey,
    text: String,
    agents: usize,
}

pub fn render(survey: &Survey, tree: &(impl Tree + ?Sized)) -> hsa_core::Result<String> {
    let mut listing = Listing { survey, text: String::new(), agents: 0 };
    listing.system();
    for node in survey.topology.nodes.iter().filter(|node| node.is_cpu()) {
        listing.cpu(node);
    }
    for (gpu, node) in survey.shown().filter_map(|gpu| Some((gpu, gpu.node.as_ref()?))) {
        listing.gpu(gpu, node, &Caches::of_gpu(node, tree)?);
    }
    listing.heading(0, "*** Done ***");
    Ok(listing.text)
}

fn both(number: impl Into<u64>) -> String {
    format!("{0}({0:#x})", number.into())
}

fn truth(value: bool) -> &'static str {
    if value { "TRUE" } else { "FALSE" }
}

impl Listing<'_> {
    fn line(&mut self, depth: usize, label: &str, value: impl Display) {
        self.text += &format!("{}{label:<25}{value}\n", "  ".repeat(depth));
    }

    fn heading(&mut self, depth: usize, label: &str) {
        self.line(depth, label, "");
    }

    fn field(&mut self, depth: usize, label: &str, value: impl Display) {
        self.line(depth, label, format_args!("{:<35}", escape(&value.to_string())));
    }

    fn banner(&mut self, rule: &str, title: &str) {
        [rule, title, rule].into_iter().for_each(|text| self.heading(0, text));
    }

    fn system(&mut self) {
        let version = |[major, minor]: [u16; 2]| format!("{major}.{minor}");
        let has_dmabuf =
            self.survey.open_connection().is_some_and(|it| it.interface().exports_dmabufs());
        self.text += "ROCk module is loaded\n";
        self.banner(&"=".repeat(21), "HSA System Attributes");
        self.line(0, "Runtime Version:", version(HSA_VERSION));
        self.line(0, "Runtime Ext Version:", version(AMD_EXTENSION_VERSION));
        self.line(0, "System Timestamp Freq.:", format!("{:.6}MHz", time::FREQUENCY as f64 / 1e6));
        self.line(
            0,
            "Sig. Max Wait Duration:",
            format!("{0} ({0:#X}) (timestamp count)", u64::MAX),
        );
        self.field(0, "Machine Model:", "LARGE");
        self.field(
            0,
            "System Endianness:",
            if cfg!(target_endian = "big") { "BIG" } else { "LITTLE" },
        );
        self.line(0, "Mwaitx:", "DISABLED");
        self.line(0, "DMAbuf Support:", if has_dmabuf { "YES" } else { "NO" });
        self.text.push('\n');
        self.banner(&"=".repeat(10), "HSA Agents");
    }

    /// The fields that CPUs and GPUs share. `names` are the name, UUID and marketing name.
    fn agent(&mut self, node: &Node, is_gpu: bool, names: [&str; 3], caches: &Caches) {
        let properties = &node.properties;
        let either = |cpu: &'static str, gpu| if is_gpu { gpu } else { cpu };
        let on_gpu = |value: u32| if is_gpu { value } else { 0 };
        let number = self.survey.open_connection().map_or(node.id, |it| it.node_number(node));
        self.agents += 1;
        self.banner(&"*".repeat(7), &format!("Agent {}", self.agents));
        for (label, name) in ["Name:", "Uuid:", "Marketing Name:"].into_iter().zip(names) {
            self.field(1, label, name);
        }
        self.field(1, "Vendor Name:", either("CPU", "AMD"));
        self.field(1, "Feature:", either("None specified", "KERNEL_DISPATCH"));
        self.field(1, "Profile:", either("FULL_PROFILE", "BASE_PROFILE"));
        self.field(1, "Float Round Mode:", "NEAR");
        self.field(1, "Max Queue Number:", both(on_gpu(MOST_QUEUES)));
        self.field(1, "Queue Min Size:", both(on_gpu(*PACKET_COUNTS.start())));
        self.field(1, "Queue Max Size:", both(on_gpu(*PACKET_COUNTS.end())));
        self.field(1, "Queue Type:", "MULTI");
        self.field(1, "Node:", number);
        self.field(1, "Device Type:", either("CPU", "GPU"));
        self.heading(1, "Cache Info:");
        for (level, bytes) in (1..).zip(caches.sizes()).filter(|&(_, bytes)| bytes != 0) {
            self.field(2, &format!("L{level}:"), both(bytes >> 10) + " KB");
        }
        let (clock, units) = match is_gpu {
            true => (properties.max_engine_clk_fcompute, node.compute_units()),
            false => (properties.max_engine_clk_ccompute, properties.cpu_cores_count),
        };
        self.field(1, "Chip ID:", both(properties.device_id));
        self.field(1, "ASIC Revision:", both(node.asic_revision()));
        self.field(1, "Cacheline Size:", both(caches.line_bytes()));
        self.field(1, "Max Clock Freq. (MHz):", clock);
        self.field(1, "BDFID:", properties.location_id);
        self.field(1, "Internal Node ID:", number);
        self.field(1, "Compute Unit:", units);
        self.field(1, "SIMDs per CU:", properties.simd_per_cu);
        self.field(1, "Shader Engines:", on_gpu(node.counts().map_or(0, |it| it.shader_engines)));
        self.field(1, "Shader Arrs. per Eng.:", properties.simd_arrays_per_engine);
        self.field(1, "WatchPts on Addr. Ranges:", node.watch_points());
    }

    fn cpu(&mut self, node: &Node) {
        // The host's files describe this machine's CPU, and not a captured one.
        let (name, caches) = match self.survey.connection {
            Some(_) => (host::cpu_name(), Caches::of_cpu(node)),
            None => (None, Caches { all: Vec::new() }),
        };
        let name = name.as_deref().unwrap_or("CPU");
        self.agent(node, false, [name, "CPU-XX", name], &caches);
        self.line(1, "Features:", "None");
        self.heading(1, "Pool Info:");
        let bytes = node.bank(true).map_or(0, |bank| bank.size_in_bytes);
        for (place, coherence) in CPU_POOLS.into_iter().enumerate() {
            self.pool(place, Some(coherence), bytes, true);
        }
        self.heading(1, "ISA Info:");
    }

    fn gpu(&mut self, gpu: &SurveyedGpu, node: &Node, caches: &Caches) {
        let properties = &node.properties;
        let name = gpu.reported_target().unwrap_or_else(|| "unknown".into());
        let uuid = node.uuid().unwrap_or_else(|| "GPU-XX".into());
        self.agent(node, true, [&name, &uuid, gpu.name().as_ref().unwrap_or(&name)], caches);
        let is_coherent = node.has_capability(Capabilities::FLAGS_COHERENTHOSTACCESS);
        self.field(1, "Coherent Host Access:", truth(is_coherent));
        self.line(1, "Features:", "KERNEL_DISPATCH ");
        self.field(1, "Fast F16 Operation:", "TRUE");
        self.field(1, "Wavefront Size:", both(properties.wave_front_size));
        self.extent(1, "Workgroup", [WORKGROUP_SIZE; 3]);
        self.field(1, "Max Waves Per CU:", both(node.waves_per_cu()));
        let work_items = u64::from(node.waves_per_cu()) * u64::from(properties.wave_front_size);
        self.field(1, "Max Work-item Per CU:", both(work_items));
        self.extent(1, "Grid", gpu.processor().map_or([u32::MAX; 3], grid_limits));
        self.field(1, "Max fbarriers/Workgrp:", FBARRIERS);
        self.field(1, "Packet Processor uCode::", node.firmware_versions()[0]);
        self.field(1, "SDMA engine uCode::", node.firmware_versions()[1]);
        self.field(1, "IOMMU Support::", "None");
        self.heading(1, "Pool Info:");
        let pools = node.vram_pools(self.survey.config.fine_grained_pcie);
        for (place, &coherence) in pools.iter().enumerate() {
            self.pool(place, Some(coherence), gpu.memory().unwrap_or(0), false);
        }
        self.pool(pools.len(), None, u64::from(properties.lds_size_in_kb) << 10, false);
        self.heading(1, "ISA Info:");
        let sramecc = node.has_capability(Capabilities::SRAM_EDCSUPPORTED);
        match (&gpu.state, gpu.processor()) {
            (&State::Usable(_, target), _) => self.isa(target),
            // Only the open driver could say that xnack is on.
            (_, Some(chip)) => {
                self.isa(TargetId::new(chip).with_sramecc(sramecc).with_xnack(false))
            }
            (_, None) => {}
        }
    }

    fn extent(&mut self, depth: usize, what: &str, most: [u32; 3]) {
        self.field(depth, &format!("{what} Max Size:"), both(most[0]));
        self.heading(depth, &format!("{what} Max Size per Dimension:"));
        for (axis, most) in ["x", "y", "z"].into_iter().zip(most) {
            self.field(depth + 1, axis, both(most));
        }
    }

    /// The group segment has no coherence.
    fn pool(&mut self, place: usize, coherence: Option<Coherence>, bytes: u64, is_host: bool) {
        let segment = match coherence {
            None => "GROUP",
            Some(Coherence::Coarse) => "GLOBAL; FLAGS: COARSE GRAINED",
            Some(Coherence::Fine) => "GLOBAL; FLAGS: FINE GRAINED",
            Some(Coherence::ExtendedFine) => "GLOBAL; FLAGS: EXTENDED FINE GRAINED",
            Some(Coherence::Uncached) => "GLOBAL; FLAGS: KERNARG, FINE GRAINED",
        };
        let granule = coherence.map_or(0, |_| GRANULE);
        let shares_blocks = coherence.is_some() && !is_host && self.survey.config.suballocate;
        let kilobytes = |bytes: usize| format!("{}KB", bytes >> 10);
        self.heading(2, &format!("Pool {}", place + 1));
        self.field(3, "Segment:", segment);
        self.field(3, "Size:", both(bytes >> 10) + " KB");
        self.field(3, "Allocatable:", truth(coherence.is_some()));
        self.field(3, "Alloc Granule:", kilobytes(granule));
        let recommended = if shares_blocks { BLOCK } else { granule };
        self.field(3, "Alloc Recommended Granule:", kilobytes(recommended));
        self.field(3, "Alloc Alignment:", kilobytes(granule));
        self.field(3, "Accessible by all:", truth(is_host));
    }

    fn isa(&mut self, target: TargetId) {
        self.heading(2, "ISA 1");
        self.field(3, "Name:", target.isa_name());
        self.field(3, "Machine Models:", "HSA_MACHINE_MODEL_LARGE");
        self.field(3, "Profiles:", "HSA_PROFILE_BASE");
        // The second is that of the base profile.
        self.field(3, "Default Rounding Mode:", "NEAR");
        self.field(3, "Default Rounding Mode:", "NEAR");
        self.field(3, "Fast f16:", "TRUE");
        self.extent(3, "Workgroup", [WORKGROUP_SIZE; 3]);
        self.extent(3, "Grid", grid_limits(target.processor()));
        self.field(3, "FBarrier Max Size:", FBARRIERS);
    }
}
