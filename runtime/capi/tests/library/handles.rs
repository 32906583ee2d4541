//! Null, stale, foreign and made-up arguments, and calls at the wrong time.

use crate::client::*;

/// The functions that return a status and need a running library.
fn functions_with_a_status() -> impl Iterator<Item = &'static str> {
    listed_symbols().filter(|name| {
        let on_value = name.starts_with("hsa_signal_")
            && !["hsa_signal_create", "hsa_signal_destroy"].contains(name)
            && !name.contains("_group_");
        let others = ["_amdgpu_r_debug", "hsa_init", "hsa_status_string"];
        !(on_value
            || name.contains("_index_")
            || name.contains("amd_signal_wait")
            || others.contains(name))
    })
}

pub fn assert_all_uninitialized() {
    for name in functions_with_a_status() {
        assert_eq!(call(name, &[]) as u32, NOT_INITIALIZED, "{name}");
    }
}

#[test]
fn every_call_before_init_and_after_shutdown_says_so() {
    isolated(&[], || {
        assert_all_uninitialized();
        ok!(hsa_init());
        ok!(hsa_shut_down());
        assert_all_uninitialized();
    });
}

#[test]
fn null_arguments_are_refused() {
    isolated(&[], || {
        start();
        let succeeded: Vec<_> = functions_with_a_status()
            .filter(|&name| name != "hsa_shut_down" && call(name, &[]) as u32 == 0)
            .collect();
        let harmless = [
            "hsa_amd_enable_high_precision_timestamps",
            "hsa_amd_interop_unmap_buffer",
            "hsa_amd_memory_pool_free",
            "hsa_amd_memory_unlock",
            "hsa_amd_profiling_async_copy_enable",
            "hsa_memory_deregister",
            "hsa_memory_free",
            "hsa_memory_register",
        ];
        assert_eq!(succeeded, harmless);
        // The calls without a status have only to survive.
        for name in
            listed_symbols().filter(|name| name.starts_with("hsa_") && *name != "hsa_shut_down")
        {
            call(name, &[]);
        }
    });
}

#[test]
fn a_handle_serves_only_its_own_kind_and_only_while_it_lives() {
    isolated(&[], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (executable, symbol) = load(gpu);
        let (signals, consumers) = ([signal(0)], [cpu]);
        let mut caches = Vec::<u64>::new();
        ok!(hsa_agent_iterate_caches(gpu, collect as *const (), &raw mut caches));
        let reader = get!(hsa_code_object_reader_create_from_memory(SAXPY.as_ptr(), SAXPY.len()));
        let group = get!(hsa_signal_group_create(1, signals.as_ptr(), 1, consumers.as_ptr()));
        // A live handle, a function that takes it first, and the status for any other.
        let cases = [
            (gpu, "hsa_agent_get_info", 0x1004),
            (first_pool(gpu), "hsa_amd_memory_pool_get_info", 40),
            (caches[0], "hsa_cache_get_info", 0x1022),
            (get!(hsa_agent_get_info(gpu, 19)), "hsa_isa_get_info_alt", 0x100F),
            (symbol, "hsa_executable_symbol_get_info", 0x1019),
            (executable, "hsa_executable_destroy", 0x1011),
            (reader, "hsa_code_object_reader_destroy", 0x1021),
            (group, "hsa_signal_group_destroy", 0x1024),
            (signal(0), "hsa_signal_destroy", INVALID_SIGNAL),
            (queue(gpu, std::ptr::null(), 0), "hsa_queue_destroy", 0x1007),
            (allocate(gpu, 1), "hsa_memory_free", INVALID_ALLOCATION),
        ];
        let mut room = [0_u64; 16];
        let room = room.as_mut_ptr() as u64;
        let ask = |function, handle| call(function, &[handle, 0, room]) as u32;
        for (own, function, refusal) in cases {
            let foreign = cases.iter().map(|case| case.0).filter(|&other| other != own);
            for other in foreign.chain([1, 0xdead_beef, room, u64::MAX, own ^ 0x80_0040]) {
                assert_eq!(ask(function, other), refusal, "{function}({other:#x})");
            }
        }
        for (own, function, refusal) in cases {
            assert_eq!(ask(function, own), 0, "{function}");
            if !function.contains("get_info") {
                assert_eq!(ask(function, own), refusal, "{function} twice");
            }
        }
        assert_eq!(ask("hsa_executable_symbol_get_info", symbol), 0x1019);
    });
}

#[test]
fn nothing_from_before_a_shutdown_is_valid_after_it() {
    isolated(&[], || {
        let gpu = start()[1];
        let (signal, memory, (executable, _)) = (signal(0), allocate(gpu, 1), load(gpu));
        ok!(hsa_shut_down());
        ok!(hsa_init());
        assert_eq!(status!(hsa_signal_destroy(signal)), INVALID_SIGNAL);
        assert_eq!(status!(hsa_memory_free(memory)), INVALID_ALLOCATION);
        load(gpu);
        assert_eq!(status!(hsa_executable_destroy(executable)), 0x1011);
    });
}

#[test]
fn a_cut_code_object_gets_a_status_and_a_reason() {
    let printed = isolated(&[], || {
        let gpu = start()[1];
        let executable = get!(hsa_executable_create_alt(1, 0, 0));
        for length in (1..SAXPY.len()).step_by(97) {
            let cut = SAXPY[..length].to_vec();
            let reader = get!(hsa_code_object_reader_create_from_memory(cut.as_ptr(), length));
            let status =
                status!(hsa_executable_load_agent_code_object(executable, gpu, reader, 0, 0));
            assert_eq!(status, 0x1010, "{length}");
        }
    });
    assert!(printed.contains("hsa: hsa_executable_load_agent_code_object: the file is truncated"));
}
