//! What loaded code keeps, and what its queries cost.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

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

pub fn anonymous_kib() -> u64 {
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
fn a_tool_can_read_a_kernels_descriptor_after_a_fault() {
    static HAS_FAULTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn take() -> u32 {
        HAS_FAULTED.store(true, Ordering::SeqCst);
        0
    }
    for options in ["", "small-bar"] {
        isolated(&[ON_ITS_CHIP[0], ("HSA_VGPU_OPTIONS", options)], || {
            let [cpu, gpu] = start()[..] else { panic!() };
            ok!(hsa_amd_register_system_event_handler(take as *const (), 0));
            let kernel = load(gpu).1;
            saxpy(cpu, queue(gpu, std::ptr::null(), 0), kernel, [0x5000; 2], 1);
            eventually(|| HAS_FAULTED.load(Ordering::SeqCst));
            let [address, size] = [KERNEL_OBJECT, KERNARG_SIZE]
                .map(|it| get!(hsa_executable_symbol_get_info(kernel, it)));
            let on_host = ask(loader_queries()[0], &[address]).unwrap();
            // SAFETY: it is a descriptor, which lasts as long as the executable.
            assert_eq!(u64::from(unsafe { *(on_host as *const [u32; 3]) }[2]), size);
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

#[test]
#[cfg(target_arch = "x86_64")]
fn asking_whether_a_kernel_is_a_constant_needs_no_look_up() {
    const VARIABLE_IS_CONST: u64 = 10;
    extern "C" fn nothing() {}
    isolated(ON_ITS_CHIP, || {
        let (kernel, query) = (load(start()[1]).1, symbol("hsa_executable_symbol_get_info"));
        let cost = |function, attribute| {
            crate::instructions::instructions(|| _ = ask(function, &[kernel, attribute]))
        };
        assert_eq!(ask(query, &[kernel, VARIABLE_IS_CONST]), Err(INVALID_ARGUMENT));
        let overhead = cost(nothing as *mut c_void, 0);
        let [refused, found] =
            [VARIABLE_IS_CONST, KERNARG_SIZE].map(|it| cost(query, it) - overhead);
        assert!(2 * refused < found, "{refused} instructions, against {found}");
        ok!(hsa_shut_down());
        assert_eq!(ask(query, &[kernel, VARIABLE_IS_CONST]), Err(NOT_INITIALIZED));
    });
}

#[test]
fn a_callback_may_destroy_the_executable_whose_symbols_it_is_shown() {
    extern "C" fn visit(executable: u64, shown: u64, answers: &mut Vec<Result<u64, u32>>) -> u32 {
        let address = || ask(symbol("hsa_executable_symbol_get_info"), &[shown, KERNEL_OBJECT]);
        answers.push(address());
        ok!(hsa_executable_destroy(executable));
        answers.push(address());
        0
    }
    isolated(ON_ITS_CHIP, || {
        let ((executable, kernel), mut answers) =
            (load(start()[1]), Vec::<Result<u64, u32>>::new());
        let address = get!(hsa_executable_symbol_get_info(kernel, KERNEL_OBJECT));
        ok!(hsa_executable_iterate_symbols(executable, visit as *const (), &raw mut answers));
        assert_eq!(answers, [Ok(address), Err(INVALID_EXECUTABLE_SYMBOL)]);
    });
}
