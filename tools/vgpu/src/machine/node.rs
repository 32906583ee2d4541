//! A node of the topology, before it becomes files.

use kfd_sys::sysfs::{Capabilities, LinkFlags, heap_type, link_type};

use super::card::Card;
use super::options::Options;
use super::version::KfdVersion;

/// The debugger's capability bits, which arrived with `RUNTIME_ENABLE`.
const DEBUGGER_CAPABILITIES: u32 = 0x2007_8000;

/// The text of a `properties` file.
#[derive(Clone, Debug, Default)]
pub(super) struct Properties(pub String);

macro_rules! properties {
    ($($name:ident: $value:expr),* $(,)?) => {
        $crate::machine::node::Properties(
            format!(concat!($(stringify!($name), " {}\n"),*), $($value),*)
        )
    };
}
pub(super) use properties;

impl Properties {
    /// Where the key's line is, with its end.
    fn line(&self, key: &str) -> Option<std::ops::Range<usize>> {
        let mut start = 0;
        self.0.split_inclusive('\n').find_map(|line| {
            start += line.len();
            line.strip_prefix(key)?.starts_with(' ').then(|| start - line.len()..start)
        })
    }

    pub fn get(&self, key: &str) -> Option<u64> {
        self.0[self.line(key)?][key.len()..].trim().parse().ok()
    }

    /// Changes the key's value, or adds the key at the end.
    pub fn set(&mut self, key: &str, value: impl Into<u64>) {
        let line = self.line(key).unwrap_or(self.0.len()..self.0.len());
        self.0.replace_range(line, &format!("{key} {}\n", value.into()));
    }

    pub fn remove(&mut self, key: &str) {
        self.0.replace_range(self.line(key).unwrap_or_default(), "");
    }

    pub fn is(&self, key: &str, value: impl Into<u64>) -> bool {
        self.get(key) == Some(value.into())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    /// The index of its GPU. A CPU has none.
    pub gpu: Option<usize>,
    pub name: String,
    pub properties: Properties,
    pub banks: Vec<Properties>,
    pub caches: Vec<Properties>,
    pub io_links: Vec<Properties>,
    pub p2p_links: Vec<Properties>,
}

impl Node {
    /// The folders, by name.
    pub fn folders(&mut self) -> [(&'static str, &mut Vec<Properties>); 4] {
        [
            ("mem_banks", &mut self.banks),
            ("caches", &mut self.caches),
            ("io_links", &mut self.io_links),
            ("p2p_links", &mut self.p2p_links),
        ]
    }

    pub fn links(&self) -> impl Iterator<Item = &Properties> {
        self.io_links.iter().chain(&self.p2p_links)
    }

    fn show_card(&mut self, card: &Card, options: &Options) {
        let (chip, properties) = (&card.chip, &mut self.properties);
        let mut capabilities = chip.capability;
        if options.no_svm {
            capabilities &= !Capabilities::SVMAPI_SUPPORTED.bits();
        }
        if options.kfd == KfdVersion::V1_11 {
            capabilities &= !DEBUGGER_CAPABILITIES;
            for key in ["cwsr_size", "ctl_stack_size", "debug_prop"] {
                properties.remove(key);
            }
            self.caches.iter_mut().for_each(|cache| cache.set("cache_line_size", 0u32));
            if chip.xccs == 1 {
                properties.remove("num_xcc");
            }
        }
        if options.kfd < KfdVersion::V1_23 {
            properties.remove("capability2");
        }
        if options.no_target_version {
            properties.remove("gfx_target_version");
        }
        properties.set("capability", capabilities);
        properties.set("drm_render_minor", card.render_minor);
        if let Some(bank) = self.banks.iter_mut().find(|bank| is_vram(bank)) {
            let heap =
                if chip.has_small_bar { heap_type::FB_PRIVATE } else { heap_type::FB_PUBLIC };
            bank.set("heap_type", heap);
            bank.set("size_in_bytes", chip.vram_bytes);
        }
    }
}

pub(super) fn is_vram(bank: &Properties) -> bool {
    bank.is("heap_type", heap_type::FB_PUBLIC) || bank.is("heap_type", heap_type::FB_PRIVATE)
}

/// Makes the nodes show what the options have made of the cards and the kernel.
pub(super) fn apply(nodes: &mut [Node], cards: &[Card], options: &Options) {
    let card_of: Vec<_> = nodes.iter().map(|node| node.gpu.map(|gpu| &cards[gpu])).collect();
    for (node, card) in nodes.iter_mut().zip(&card_of) {
        if let Some(card) = card {
            node.show_card(card, options);
        }
        let keep = |link: &mut Properties| {
            if options.kfd == KfdVersion::V1_11 {
                link.remove("recommended_sdma_engine_id_mask");
            }
            if !link.is("type", link_type::PCIEXPRESS) {
                return true;
            }
            let target = link.get("node_to").and_then(|to| card_of[to as usize]);
            // A link from a CPU says only whether the GPU completes atomics, which all do.
            if card.is_some_and(|source| !source.has_atomics) {
                let missing = LinkFlags::NO_ATOMICS_32_BIT | LinkFlags::NO_ATOMICS_64_BIT;
                link.set("flags", link.get("flags").unwrap_or(0) | u64::from(missing.bits()));
            }
            target.is_none_or(|target| !target.chip.has_small_bar)
        };
        node.io_links.retain_mut(keep);
        node.p2p_links.retain_mut(keep);
    }
}
