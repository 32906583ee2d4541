//! Parses `properties` files: lines of a key and a decimal number. Keys vary by kernel, so an
//! unknown one is ignored and an absent one is zero (Y2).

/// The key of a field whose name may be written `r#type`.
const fn without_escape(name: &str) -> &str {
    match name.as_bytes() {
        [b'r', b'#', ..] => name.split_at(2).1,
        _ => name,
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($type:ty: $($key:ident)*;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(pub $key: $type,)*)*
        }

        impl $name {
            pub fn parse(text: &str) -> Self {
                let mut record = Self::default();
                for (key, value) in text.lines().filter_map(|line| line.split_once(' ')) {
                    let value: u64 = value.trim().parse().unwrap_or(0);
                    $($(if key == const { without_escape(stringify!($key)) } {
                        record.$key = <$type>::try_from(value).unwrap_or(0);
                        continue;
                    })*)*
                }
                record
            }
        }
    )*};
}

records! {
    /// A node's own properties.
    Properties {
        u32: cpu_cores_count simd_count mem_banks_count caches_count io_links_count p2p_links_count
            cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws
            wave_front_size array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu
            max_slots_scratch_cu gfx_target_version vendor_id device_id location_id domain
            drm_render_minor num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine
            num_cp_queues cwsr_size ctl_stack_size max_engine_clk_fcompute max_engine_clk_ccompute
            fw_version sdma_fw_version capability num_xcc;
        u64: hive_id unique_id;
    }
    /// A bank of memory.
    Bank {
        u32: heap_type flags width mem_clk_max;
        u64: size_in_bytes;
    }
    /// A link to another node.
    Link {
        u32: r#type node_from node_to weight min_latency max_latency min_bandwidth max_bandwidth
            recommended_sdma_engine_id_mask flags;
    }
    /// One instance of a cache. `size` counts KiB.
    Cache {
        u32: processor_id_low level size cache_line_size r#type;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_and_malformed_lines_leave_the_rest_intact() {
        let link = Link::parse("type 11\nnew_key 5\nweight\nnode_to -3\n\nflags 13\r\n");
        assert_eq!(link, Link { r#type: 11, flags: 13, ..Link::default() });
    }
}
