//! Finding, starting and stopping tools. `tests/clients` holds the table against AMD's header.

use std::ffi::{CStr, CString};
use std::process::Command;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::client::*;

pub const CORE: usize = 0;
pub const AMD_EXT: usize = 1;
const SYSTEM_GET_INFO: usize = 2;

/// A build of `stand_in.c` that belongs to the calling test.
pub struct StandIn(pub String);

impl StandIn {
    pub fn new(name: &str, definitions: &[&str]) -> Self {
        let test = std::thread::current().name().unwrap().replace("::", " ");
        let path = format!("{}/{test} {name}.so", env!("CARGO_TARGET_TMPDIR"));
        if !is_isolated() {
            let mut cc = Command::new("cc");
            cc.args([
                "-shared",
                "-fPIC",
                "-w",
                "-DDECLINES=0",
                &format!("-DNAME={name:?}"),
                "-o",
                &path,
            ]);
            cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/stand_in.c"));
            assert!(cc.args(definitions).status().unwrap().success());
        }
        Self(path)
    }

    pub fn listed(&self) -> String {
        format!("\"{}\"", self.0)
    }

    /// Loads it, with its symbols kept from other libraries, and gives one of its pointers.
    pub fn variable(&self, name: &CStr) -> &'static AtomicU64 {
        let path = CString::new(&*self.0).unwrap();
        // SAFETY: the library stays loaded, and each of its variables is a pointer.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            AtomicU64::from_ptr(libc::dlsym(library, name.as_ptr()).cast())
        }
    }

    pub fn slot(&self, part: usize, place: usize) -> &'static AtomicU64 {
        // SAFETY: the root and each part have a version of two words, and then pointers.
        let word =
            |start: u64, place| unsafe { AtomicU64::from_ptr((start as *mut u64).add(2 + place)) };
        word(word(self.variable(c"table").load(SeqCst), part).load(SeqCst), place)
    }
}

extern "C" fn answer_77(_: u32, _: u64) -> u32 {
    77
}

fn ask_the_time() -> u32 {
    let mut time = 0_u64;
    status!(hsa_system_get_info(2, &raw mut time))
}

#[test]
fn tools_start_in_order_and_stop_in_reverse() {
    let (named, declining) =
        (StandIn::new("named", &["-DPRIORITY=9"]), StandIn::new("declining", &["-DDECLINES=1"]));
    let (late, early) =
        (StandIn::new("late", &["-DPRIORITY=50"]), StandIn::new("early", &["-DPRIORITY=1"]));
    let (empty, bystander) = (StandIn::new("empty", &["-DEMPTY"]), StandIn::new("bystander", &[]));
    let list =
        [&named, &declining, &empty, &named].map(StandIn::listed).join(" ") + "  \x1babsent.so";
    let printed = isolated(&[("HSA_TOOLS_LIB", &list)], || {
        [&late, &early, &named, &bystander].iter().for_each(|it| _ = it.variable(c"table"));
        ok!(hsa_init());
        ok!(hsa_init());
        ok!(hsa_shut_down());
        eprintln!("last");
        ok!(hsa_shut_down());
    });
    let (complaints, lines): (Vec<_>, Vec<_>) =
        printed.lines().partition(|it| it.starts_with("hsa: "));
    let loads = ["named after 1", "declining after 1", "early after 3", "late after 3"];
    let (loads, unloads) = (
        loads.map(|it| format!("load {it}")),
        ["late", "early", "named"].map(|it| format!("unload {it}")),
    );
    assert_eq!(lines, [&loads[..], &["last".into()], &unloads].concat());
    let [absent, empty] = complaints[..] else { panic!("{complaints:?}") };
    assert!(absent.starts_with(r#"hsa: HSA_TOOLS_LIB: cannot load "\x1babsent.so": "#), "{absent}");
    assert!(empty.ends_with(r#"empty.so" has no function OnLoad"#) && !printed.contains('\x1b'));
}

#[test]
fn a_restart_and_a_forked_child_start_the_tool_with_a_clean_table() {
    let tool = StandIn::new("tool", &[]);
    let printed = isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        let hook = || {
            ok!(hsa_init());
            assert_eq!(ask_the_time(), 0);
            tool.slot(CORE, SYSTEM_GET_INFO).store(answer_77 as *const () as u64, SeqCst);
            assert_eq!(ask_the_time(), 77);
        };
        hook();
        ok!(hsa_shut_down());
        assert_eq!(ask_the_time(), NOT_INITIALIZED);
        hook();
        // SAFETY: the child only calls the library, and exits.
        unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                hook();
                libc::_exit(status!(hsa_shut_down()) as i32);
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        assert_eq!(ask_the_time(), 77);
        // A slot that is left empty does not crash the caller.
        tool.slot(CORE, SYSTEM_GET_INFO).store(0, SeqCst);
        assert_eq!(ask_the_time(), 0);
    });
    let events: Vec<_> = printed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(events, ["load", "unload", "load", "load", "unload"]);
}

#[test]
fn a_tool_may_hold_the_runtime_while_it_is_loaded() {
    extern "C" fn hold() {
        ok!(hsa_init());
    }
    extern "C" fn let_go() {
        ok!(hsa_shut_down());
        assert_eq!(ask_the_time(), 0);
    }
    let tool = StandIn::new("tool", &[]);
    let printed = isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        tool.variable(c"while_loading").store(hold as *const () as u64, SeqCst);
        tool.variable(c"while_unloading").store(let_go as *const () as u64, SeqCst);
        ok!(hsa_init());
        ok!(hsa_shut_down());
        assert_eq!(ask_the_time(), NOT_INITIALIZED);
    });
    assert_eq!(printed, "load tool after 0\nunload tool\n");
}

#[test]
fn a_tool_stops_only_after_the_calls_in_its_wrappers() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    extern "C" fn stay_until_closed(_: u32, _: u64) -> u32 {
        // Its own calls come back here, until the shutdown lets no more in.
        if CALLS.fetch_add(1, SeqCst) == 0 {
            while ask_the_time() == 77 {
                std::thread::yield_now();
            }
            eprintln!("leaves");
        }
        77
    }
    let tool = StandIn::new("tool", &[]);
    let printed = isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        ok!(hsa_init());
        tool.slot(CORE, SYSTEM_GET_INFO).store(stay_until_closed as *const () as u64, SeqCst);
        let caller = std::thread::spawn(ask_the_time);
        while CALLS.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        ok!(hsa_shut_down());
        assert_eq!(caller.join().unwrap(), 77);
    });
    assert_eq!(printed, "load tool after 0\nleaves\nunload tool\n");
}

#[test]
fn a_misspelt_switch_is_ignored_and_named() {
    let register = StandIn::new("taking", &["-DSTATUS=0"]);
    let printed = isolated(&[("HSA_TOOLS_DISABLE_REGISTER", "flase")], || {
        register.variable(c"table");
        ok!(hsa_init());
    });
    let complaint = r#"hsa: HSA_TOOLS_DISABLE_REGISTER="flase" is ignored: expected 0 or 1"#;
    assert_eq!(printed, format!("{complaint}\nregister hsa 11800 11800 1\n"));
}

#[test]
fn rocprofiler_register_is_offered_the_table_before_any_other_tool() {
    const OFFER: &str = "register hsa 11800 11800 1\n";
    const OLDER: &str = "load older after 0\nunload older\n";
    let older = StandIn::new("older", &[]).listed();
    let taking = StandIn::new("taking", &["-DSTATUS=0"]);
    let idle = StandIn::new("idle", &["-DSTATUS=1"]);
    for (register, variable, expected) in [
        (&taking, "NOTHING", OFFER.to_owned()),
        (&taking, "HSA_TOOLS_ROCPROFILER_V1_TOOLS", format!("{OFFER}{OLDER}")),
        (&taking, "HSA_TOOLS_DISABLE_REGISTER", OLDER.to_owned()),
        (&idle, "NOTHING", format!("{OFFER}{OLDER}")),
    ] {
        let variables = [("HSA_TOOLS_LIB", &*older), ("REGISTER", &register.0), (variable, "1")];
        let printed = isolated(&variables, || {
            let register = StandIn(std::env::var("REGISTER").unwrap());
            let table = register.variable(c"table");
            ok!(hsa_init());
            if table.load(SeqCst) != 0 {
                register.slot(CORE, SYSTEM_GET_INFO).store(answer_77 as *const () as u64, SeqCst);
                assert_eq!(ask_the_time(), 77);
            }
            ok!(hsa_shut_down());
            assert_eq!(ask_the_time(), NOT_INITIALIZED);
        });
        assert_eq!(printed, expected, "{variable}");
    }
}

#[test]
fn a_starting_tool_may_wait_for_a_thread_that_starts_the_runtime() {
    extern "C" fn start_elsewhere() {
        std::thread::spawn(|| ok!(hsa_init())).join().unwrap();
    }
    let tool = StandIn::new("tool", &[]);
    let printed = isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        tool.variable(c"while_loading").store(start_elsewhere as *const () as u64, SeqCst);
        ok!(hsa_init());
        ok!(hsa_shut_down());
        eprintln!("last");
        ok!(hsa_shut_down());
    });
    let lines: Vec<_> = printed.lines().collect();
    let ["load tool after 0", complaint, "last", "unload tool"] = lines[..] else {
        panic!("{printed}")
    };
    assert!(complaint.starts_with("hsa: a tool that starts or stops has not returned"));
}
