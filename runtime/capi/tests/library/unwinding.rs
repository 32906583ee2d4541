//! Exceptions from tools, and cancellation. To the library, this program's panics are foreign exceptions.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;

use kfd_sys::aql::Barrier;
use object::{Object, ObjectSymbol};

use crate::client::*;
use crate::interception::{REGISTER, REGISTER_NOTIFIER, repeat, submit_barrier, with_rig};
use crate::tools::{CORE, StandIn};

extern "C-unwind" fn throw() {
    resume_unwind(Box::new(77_u32))
}

const THROW: *const () = throw as *const ();

#[track_caller]
fn assert_throws<T>(call: impl FnOnce() -> T) {
    let thrown = catch_unwind(AssertUnwindSafe(call)).err().expect("an exception");
    assert_eq!(thrown.downcast_ref(), Some(&77_u32));
}

/// A new start is refused while any call still holds the old library.
fn assert_nothing_is_held() {
    ok!(hsa_shut_down());
    assert_eq!(status!(hsa_shut_down()), NOT_INITIALIZED);
    let agents = start();
    compute(agents[0], agents[1]);
}

#[test]
fn a_packet_handlers_exception_passes_newer_handlers_and_leaves_the_queue_working() {
    type Writer = extern "C-unwind" fn(&Barrier, u64);
    extern "C-unwind" fn older(packet: &Barrier, _: u64, index: u64, _: u64, write: Writer) {
        if index == 0 { throw() } else { write(packet, 1) }
    }
    extern "C-unwind" fn newer(packet: &Barrier, _: u64, _: u64, passed: u64, write: Writer) {
        write(packet, 1);
        value!(hsa_signal_add_relaxed(passed, 1));
    }
    with_rig(|rig| {
        let (queue, done, passed) = (rig.plain(repeat, 1), signal(1), signal(0));
        for handler in [older as *const (), newer as *const ()] {
            assert_eq!(rig.call(REGISTER, &[queue, handler as u64, passed]), 0);
        }
        assert_throws(|| submit_barrier(queue, 0, 0));
        submit_barrier(queue, 0, done);
        wait_for_zero(done);
        assert_eq!(value!(hsa_signal_load_scacquire(passed)), 1);
        assert_nothing_is_held();
    });
}

#[test]
fn exceptions_from_a_notifier_and_a_wrapper_reach_the_caller() {
    let printed = with_rig(|rig| {
        assert_eq!(rig.call(REGISTER_NOTIFIER, &[THROW as u64, 0]), 0);
        let memory = allocate(rig.gpu, 256);
        assert_throws(|| value!(hsa_amd_memory_fill(memory, 5, 64)));
        rig.tool.slot(CORE, 2).store(THROW as u64, SeqCst);
        assert_throws(|| value!(hsa_system_get_info(0, 0)));
        assert_nothing_is_held();
    });
    assert_eq!(printed, "");
}

#[test]
fn a_start_that_throws_is_undone_and_a_shutdown_that_throws_is_completed() {
    let tool = StandIn::new("tool", &[]);
    isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        tool.variable(c"while_loading").store(THROW as u64, SeqCst);
        assert_throws(|| value!(hsa_init()));
        assert_eq!(status!(hsa_shut_down()), NOT_INITIALIZED);
        tool.variable(c"while_loading").store(0, SeqCst);
        tool.variable(c"while_unloading").store(THROW as u64, SeqCst);
        ok!(hsa_init());
        assert_throws(|| value!(hsa_shut_down()));
        assert_eq!(status!(hsa_shut_down()), NOT_INITIALIZED);
        tool.variable(c"while_unloading").store(0, SeqCst);
        ok!(hsa_init());
        assert_nothing_is_held();
    });
}

#[test]
fn every_cancellation_point_that_the_library_imports_has_a_wrapper() {
    const OF_GLIBC: &str = "accept accept4 clock_nanosleep close connect copy_file_range creat \
        epoll_pwait epoll_wait fallocate fallocate64 fcntl fcntl64 fdatasync fsync getrandom lockf \
        msync nanosleep open open64 openat openat64 pause poll ppoll pread pread64 preadv pselect \
        pthread_cond_timedwait pthread_cond_wait pthread_join pwrite pwrite64 pwritev read readv \
        recv recvfrom recvmsg select sem_timedwait sem_wait send sendmsg sendto sigtimedwait \
        sigwait sleep splice usleep wait4 waitid waitpid write writev";
    let data = std::fs::read(library_path()).unwrap();
    let file = object::read::elf::ElfFile64::<object::NativeEndian>::parse(&*data).unwrap();
    let imports: BTreeSet<_> = file.dynamic_symbols().filter_map(|it| it.name().ok()).collect();
    let own: BTreeSet<_> = file.symbols().filter_map(|it| it.name().ok()).collect();
    let (wrapped, bare): (Vec<_>, Vec<_>) = (OF_GLIBC.split(' '))
        .filter(|name| imports.contains(name))
        .partition(|name| own.contains(&*format!("__wrap_{name}")));
    assert!(wrapped.contains(&"close") && bare.is_empty(), "{bare:?}");
}
