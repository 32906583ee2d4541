//! What loaded code keeps, and what its queries cost.

use std::ffi::c_void;

use crate::client::*;

const OBJECT: &[u8] = include_bytes!("../../../../loader/tests/objects/sample-v5.hsaco");
const ON_ITS_CHIP: &[(&str, &str)] = &[("HSA_VGPU", "gfx1100")];

const INVALID_EXECUTABLE_SYMBOL: u32 = 0x1019;
const KERNARG_SIZE: u64 = 11;
const KERNEL_OBJECT: u64 = 22;

/// The loader extension's `query_host_address` and `query_executable`.
fn loader_queries() -> [*mut c_void; 2] {
    let mut table = [std::ptr::null_mut(); 3];
    ok!(hsa_system_get_major_extension_table(0x201, 1, size_of_val(&table), &raw mut table));
    [table[0], table[2]]
}

fn ask(query: *mut c_void, arguments: &[u64]) -> Result<u64, u32> {
    let mut answer = 0;
    match call_at(query, &[arguments, &[&raw mut answer as u64]].concat()) as u32 {
        0 => Ok(answer),
        status => Err(status),
    }
}

fn anonymous_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn the_file_is_neither_copied_nor_read_after_loading() {
    for options in ["", "small-bar"] {
        isolated(&[ON_ITS_CHIP[0], ("HSA_VGPU_OPTIONS", options)], || {
            let gpu = start()[1];
            load(gpu);
            let mut file = OBJECT.to_vec();
            file.resize(64 << 20, 1);
            let before = anonymous_kib();
            let reader = get!(hsa_code_object_reader_create_from_memory(file.as_ptr(), file.len()));
            let executable = get!(hsa_executable_create_alt(1, 0, 0));
            ok!(hsa_executable_load_agent_code_object(executable, gpu, reader, 0, 0));
            assert!(anonymous_kib() < before + (8 << 10));
            drop(file);

            let (name, object) = (c"scale.kd".as_ptr(), hsa_loader::CodeObject::parse(OBJECT));
            let expected = object.unwrap().kernel("scale").unwrap().descriptor.kernarg_size;
            let symbol = get!(hsa_executable_get_symbol_by_name(executable, name, &raw const gpu));
            assert_eq!(get!(hsa_executable_symbol_get_info(symbol, KERNARG_SIZE)), expected.into());
            let kernel = get!(hsa_executable_symbol_get_info(symbol, KERNEL_OBJECT));
            let on_host = ask(loader_queries()[0], &[kernel]).unwrap();
            // SAFETY: it is a descriptor, which lasts as long as the executable.
            assert_eq!(unsafe { *(on_host as *const [u32; 3]) }[2], expected);
        });
    }
}

#[test]
fn an_address_leads_to_its_executable_until_that_is_destroyed() {
    isolated(ON_ITS_CHIP, || {
        let (gpu, [_, query]) = (start()[1], loader_queries());
        let loaded = [(); 5].map(|()| load(gpu));
        let kernels = loaded.map(|it| get!(hsa_executable_symbol_get_info(it.1, KERNEL_OBJECT)));
        ok!(hsa_executable_destroy(loaded[2].0));
        let mut expected = loaded.map(|(executable, _)| Ok(executable));
        expected[2] = Err(INVALID_ARGUMENT);
        assert_eq!(kernels.map(|kernel| ask(query, &[kernel])), expected);
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn finding_an_address_does_not_visit_each_executable() {
    isolated(&[ON_ITS_CHIP[0], ("HSA_VGPU_OPTIONS", "fast")], || {
        let (gpu, [_, query]) = (start()[1], loader_queries());
        let (oldest, symbol) = load(gpu);
        let kernel = get!(hsa_executable_symbol_get_info(symbol, KERNEL_OBJECT));
        let [few, many] = [20, 180].map(|more| {
            (0..more).for_each(|_| _ = load(gpu));
            crate::instructions::instructions(|| assert_eq!(ask(query, &[kernel]), Ok(oldest)))
        });
        assert!(many < 2 * few, "{few} instructions, then {many}");
    });
}

/// Runs `action` on the executable's first symbol, inside an iteration.
fn while_visiting(executable: u64, mut action: &mut dyn FnMut(u64)) {
    extern "C" fn visit(_executable: u64, symbol: u64, action: &mut &mut dyn FnMut(u64)) -> u32 {
        action(symbol);
        1
    }
    let status =
        status!(hsa_executable_iterate_symbols(executable, visit as *const (), &raw mut action));
    assert_eq!(status, 1);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_query_about_a_visited_symbol_skips_the_look_up() {
    isolated(ON_ITS_CHIP, || {
        let (executable, kernel) = load(start()[1]);
        let (query, mut size) = (symbol("hsa_executable_symbol_get_info"), 0_u32);
        let arguments = [kernel, KERNARG_SIZE, &raw mut size as u64];
        let cost =
            |function| crate::instructions::instructions(|| _ = call_at(function, &arguments));
        extern "C" fn nothing() {}
        let (overhead, mut inside) = (cost(nothing as *mut c_void), 0);
        while_visiting(executable, &mut |_| inside = cost(query) - overhead);
        let outside = cost(query) - overhead;
        assert!(3 * inside < 2 * outside, "{inside} instructions, against {outside}");
    });
}

#[test]
fn a_visited_symbol_ends_with_its_executable_and_with_the_library() {
    isolated(ON_ITS_CHIP, || {
        let gpu = start()[1];
        let [first, second] = [(); 2].map(|()| load(gpu));
        let address = |of| ask(symbol("hsa_executable_symbol_get_info"), &[of, KERNEL_OBJECT]);
        let expected = [first.1, second.1].map(address);
        while_visiting(first.0, &mut |_| {
            while_visiting(second.0, &mut |_| {
                assert_eq!([first.1, second.1].map(address), expected)
            });
            ok!(hsa_executable_destroy(first.0));
            assert_eq!(address(first.1), Err(INVALID_EXECUTABLE_SYMBOL));
        });
        while_visiting(second.0, &mut |symbol| {
            ok!(hsa_shut_down());
            assert_eq!(address(symbol), Err(NOT_INITIALIZED));
        });
    });
}
