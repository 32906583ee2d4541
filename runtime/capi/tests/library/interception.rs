//! Intercepted queues, where handlers and clients do more than AMD's own tools do.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use kfd_sys::aql::{Barrier, packet_type};

use crate::client::*;
use crate::tools::{AMD_EXT, StandIn};

const CREATE: usize = 37;
pub const REGISTER: usize = 38;
pub const REGISTER_NOTIFIER: usize = 41;
const INVALID_QUEUE: u32 = 0x1007;
const MULTI: u64 = 0;
const COOPERATIVE: u64 = 2;

pub type Writer = extern "C" fn(*const Barrier, u64);
type Handler = extern "C" fn(&Barrier, u64, u64, u64, Writer);

pub struct Rig {
    pub tool: StandIn,
    pub cpu: u64,
    pub gpu: u64,
}

/// Gives what the library printed.
pub fn with_rig(body: impl FnOnce(&Rig)) -> String {
    let tool = StandIn::new("tool", &[]);
    let printed = isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        body(&Rig { tool, cpu, gpu });
    });
    printed.lines().filter(|line| line.starts_with("hsa: ")).collect::<Vec<_>>().join("\n")
}

impl Rig {
    pub fn call(&self, slot: usize, arguments: &[u64]) -> u32 {
        call_at(self.tool.slot(AMD_EXT, slot).load(SeqCst) as *mut _, arguments) as u32
    }

    fn queue(&self, kind: u64, callback: *const (), handler: Handler, data: u64) -> u64 {
        let mut queue = 0_u64;
        let arguments = [self.gpu, 64, kind, callback as u64, 0, 0, 0, &raw mut queue as u64];
        assert_eq!(self.call(CREATE, &arguments), 0);
        assert_eq!(self.call(REGISTER, &[queue, handler as usize as u64, data]), 0);
        queue
    }

    pub fn plain(&self, handler: Handler, data: u64) -> u64 {
        self.queue(MULTI, std::ptr::null(), handler, data)
    }
}

fn barrier(after: u64, done: u64) -> Barrier {
    let (header, dep_signal) = (packet_type::BARRIER_AND, [after, 0, 0, 0, 0]);
    Barrier { header, dep_signal, completion_signal: done, ..Barrier::default() }
}

pub fn submit_barrier(queue: u64, after: u64, done: u64) {
    submit(queue, zerocopy::transmute!(barrier(after, done)));
}

pub extern "C" fn repeat(packet: &Barrier, _: u64, _: u64, times: u64, write: Writer) {
    (0..times).for_each(|_| write(packet, 1));
}

#[test]
fn a_rewrite_may_be_empty_or_far_longer_than_the_ring() {
    with_rig(|rig| {
        let (gate, done) = (signal(1), signal(2000));
        submit_barrier(rig.plain(repeat, 0), 0, done);
        let queue = rig.plain(repeat, 1000);
        (0..2).for_each(|_| submit_barrier(queue, gate, done));
        assert_eq!(value!(hsa_queue_load_read_index_scacquire(queue)), 1);
        value!(hsa_signal_store_screlease(gate, 0));
        wait_for_zero(done);
        eventually(|| value!(hsa_queue_load_read_index_scacquire(queue)) == 2);

        // Neither destroying nor shutting down waits for packets that have no room.
        value!(hsa_signal_store_screlease(gate, 1));
        submit_barrier(queue, gate, 0);
        submit_barrier(rig.plain(repeat, 1000), gate, 0);
        ok!(hsa_queue_destroy(queue));
        assert_eq!(status!(hsa_queue_destroy(queue)), INVALID_QUEUE);
        ok!(hsa_shut_down());
    });
}

#[test]
fn the_gpu_may_ring_the_doorbell() {
    with_rig(|rig| {
        let (intercepted, done) = (rig.plain(repeat, 1), signal(1));
        let (_, doorbell) = write_packet(intercepted, zerocopy::transmute!(barrier(0, done)));
        submit_barrier(queue(rig.gpu, std::ptr::null(), 0), 0, doorbell);
        wait_for_zero(done);
    });
}

#[test]
fn a_handler_may_submit_to_its_queue_and_destroy_it() {
    static QUEUE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(packet: &Barrier, _: u64, index: u64, done: u64, write: Writer) {
        match index {
            0 | 1 => submit_barrier(QUEUE.load(SeqCst), 0, 0),
            _ => ok!(hsa_queue_destroy(QUEUE.load(SeqCst))),
        }
        write(packet, 1);
        value!(hsa_signal_subtract_screlease(done, 1));
    }
    with_rig(|rig| {
        let done = signal(3);
        QUEUE.store(rig.plain(handler, done), SeqCst);
        submit_barrier(QUEUE.load(SeqCst), 0, 0);
        wait_for_zero(done);
        compute(rig.cpu, rig.gpu);
    });
}

#[test]
fn the_users_of_a_cooperative_queue_have_their_own_handlers() {
    with_rig(|rig| {
        let [once, twice] =
            [1, 2].map(|times| rig.queue(COOPERATIVE, std::ptr::null(), repeat, times));
        let done = signal(5);
        [once, twice].into_iter().for_each(|queue| submit_barrier(queue, 0, done));
        ok!(hsa_queue_destroy(once));
        submit_barrier(twice, 0, done);
        wait_for_zero(done);
    });
}

#[test]
fn an_error_names_the_queue_that_the_client_has() {
    static SOURCE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn on_error(_: u32, source: u64, _: u64) {
        SOURCE.store(source, SeqCst);
    }
    with_rig(|rig| {
        let queue = rig.queue(MULTI, on_error as *const (), repeat, 1);
        let memory = allocate(rig.gpu, 256);
        saxpy(rig.cpu, queue, load(rig.gpu).1, [memory; 2], 0);
        eventually(|| SOURCE.load(SeqCst) == queue);
        ok!(hsa_queue_destroy(queue));
    });
}

/// How many callbacks have begun, and how many have ended.
static CALLBACKS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// A callback that is still running when the test goes on to shut down.
fn linger() {
    CALLBACKS[0].fetch_add(1, SeqCst);
    thread::sleep(Duration::from_millis(200));
    CALLBACKS[1].fetch_add(1, SeqCst);
}

extern "C" fn assert_one_callback_has_ended() {
    assert_eq!(CALLBACKS.each_ref().map(|count| count.load(SeqCst)), [1, 1]);
}

/// Gives the tool this `OnUnload`, and shuts down while `start` is in its callback.
fn shut_down_during(rig: &Rig, on_unload: extern "C" fn(), start: impl FnOnce() + Send) {
    rig.tool.variable(c"while_unloading").store(on_unload as usize as u64, SeqCst);
    thread::scope(|scope| {
        scope.spawn(start);
        eventually(|| CALLBACKS[0].load(SeqCst) == 1);
        ok!(hsa_shut_down());
    });
}

#[test]
fn no_handler_runs_while_its_tool_stops() {
    static QUEUE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(packet: &Barrier, _: u64, _: u64, _: u64, write: Writer) {
        write(packet, 1);
        linger();
    }
    extern "C" fn on_unload() {
        assert_one_callback_has_ended();
        let done = signal(1);
        submit_barrier(QUEUE.load(SeqCst), 0, done);
        wait_for_zero(done);
        assert_one_callback_has_ended();
    }
    let printed = with_rig(|rig| {
        QUEUE.store(rig.plain(handler, 0), SeqCst);
        shut_down_during(rig, on_unload, || submit_barrier(QUEUE.load(SeqCst), 0, 0));
    });
    assert_eq!(printed, "");
}

#[test]
fn no_notifier_runs_while_its_tool_stops() {
    extern "C" fn notifier(_: u64, _: u64, _: u64) {
        linger();
    }
    let printed = with_rig(|rig| {
        assert_eq!(rig.call(REGISTER_NOTIFIER, &[notifier as *const () as u64, 0]), 0);
        let memory = allocate(rig.gpu, 256);
        let fill = || ok!(hsa_amd_memory_fill(memory, 0, 64));
        shut_down_during(rig, assert_one_callback_has_ended, fill);
    });
    assert_eq!(printed, "");
}

#[test]
fn a_callback_that_shuts_down_does_not_wait_for_itself() {
    extern "C" fn handler(_: &Barrier, _: u64, _: u64, _: u64, _: Writer) {
        ok!(hsa_shut_down());
    }
    extern "C" fn notifier(_: u64, _: u64, _: u64) {
        ok!(hsa_shut_down());
    }
    let printed = with_rig(|rig| {
        submit_barrier(rig.plain(handler, 0), 0, 0);
        let gpu = start()[1];
        assert_eq!(rig.call(REGISTER_NOTIFIER, &[notifier as *const () as u64, 0]), 0);
        ok!(hsa_amd_memory_fill(allocate(gpu, 256), 0, 64));
        assert_eq!(status!(hsa_shut_down()), NOT_INITIALIZED);
    });
    assert_eq!(printed, "");
}

#[test]
fn misuse_gets_a_status_or_a_line() {
    static KEPT: OnceLock<Writer> = OnceLock::new();
    extern "C" fn careless(_: &Barrier, _: u64, _: u64, _: u64, write: Writer) {
        KEPT.get_or_init(|| write)(std::ptr::null(), 1);
    }
    let printed = with_rig(|rig| {
        let (intercepted, handler) = (rig.plain(careless, 0), repeat as *const () as u64);
        let mut created = 0_u64;
        let created = &raw mut created as u64;
        for (slot, arguments, status) in [
            (CREATE, [rig.gpu, 64, MULTI, 0, 0, 0, 0, 0], INVALID_ARGUMENT),
            (CREATE, [rig.gpu, 65, MULTI, 0, 0, 0, 0, created], INVALID_ARGUMENT),
            (CREATE, [7, 64, MULTI, 0, 0, 0, 0, created], 0x1004),
            (REGISTER, [intercepted, 0, 0, 0, 0, 0, 0, 0], INVALID_ARGUMENT),
            (REGISTER, [0, handler, 0, 0, 0, 0, 0, 0], INVALID_QUEUE),
            (
                REGISTER,
                [queue(rig.gpu, std::ptr::null(), 0), handler, 0, 0, 0, 0, 0, 0],
                INVALID_QUEUE,
            ),
        ] {
            assert_eq!(rig.call(slot, &arguments), status, "{arguments:?}");
        }
        submit_barrier(intercepted, 0, 0);
        KEPT.get().unwrap()(&barrier(0, 0), 1);
        ok!(hsa_shut_down());
        assert_eq!(rig.call(REGISTER, &[intercepted, handler]), NOT_INITIALIZED);
    });
    let reasons = ["the pointer is bad", "it works only while its handler runs"];
    assert_eq!(printed, reasons.map(|it| format!("hsa: a tool's packet writer: {it}")).join("\n"));
}

#[test]
fn a_notifier_may_use_the_executable_that_is_being_loaded() {
    static FROZEN: AtomicU64 = AtomicU64::new(u64::MAX);
    extern "C" fn notifier(_: u64, _: u64, executable: u64) {
        FROZEN.store(get!(hsa_executable_get_info(executable, 2)), SeqCst);
    }
    with_rig(|rig| {
        let reader = get!(hsa_code_object_reader_create_from_memory(SAXPY.as_ptr(), SAXPY.len()));
        let executable = get!(hsa_executable_create_alt(1, 0, 0));
        assert_eq!(rig.call(REGISTER_NOTIFIER, &[notifier as *const () as u64, executable]), 0);
        ok!(hsa_executable_load_agent_code_object(executable, rig.gpu, reader, 0, 0));
        assert_eq!(FROZEN.load(SeqCst), 0);
    });
}

#[test]
fn a_notifier_may_share_the_cooperative_queue_that_is_being_made() {
    static QUEUE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn notifier(_: u64, gpu: u64, _: u64) {
        QUEUE.store(get!(hsa_queue_create(gpu, 64, COOPERATIVE, 0, 0, 0, 0)), SeqCst);
    }
    with_rig(|rig| {
        assert_eq!(rig.call(REGISTER_NOTIFIER, &[notifier as *const () as u64, 0]), 0);
        let queue = get!(hsa_queue_create(rig.gpu, 64, COOPERATIVE, 0, 0, 0, 0));
        assert_eq!(QUEUE.load(SeqCst), queue);
    });
}

#[test]
fn a_handler_may_wait_for_a_thread_that_rings_its_queue_and_destroys_it() {
    extern "C" fn handler(_: &Barrier, _: u64, _: u64, gate: u64, _: Writer) {
        CALLBACKS[0].fetch_add(1, SeqCst);
        wait_for_zero(gate);
    }
    let printed = with_rig(|rig| {
        let gate = signal(1);
        let queue = rig.plain(handler, gate);
        thread::scope(|scope| {
            scope.spawn(|| submit_barrier(queue, 0, 0));
            eventually(|| CALLBACKS[0].load(SeqCst) == 1);
            submit_barrier(queue, 0, 0);
            ok!(hsa_queue_destroy(queue));
            value!(hsa_signal_store_screlease(gate, 0));
        });
        assert_eq!(CALLBACKS[0].load(SeqCst), 1);
    });
    assert!(printed.starts_with("hsa: a tool's packet handler has not returned"), "{printed}");
}

#[test]
fn a_handler_on_our_thread_may_wait_for_another_intercepted_queue() {
    extern "C" fn handler(packet: &Barrier, _: u64, _: u64, other: u64, write: Writer) {
        let done = signal(1);
        submit_barrier(other, 0, done);
        wait_for_zero(done);
        write(packet, 1);
    }
    with_rig(|rig| {
        let (intercepted, done) = (rig.plain(handler, rig.plain(repeat, 1)), signal(1));
        let (_, doorbell) = write_packet(intercepted, zerocopy::transmute!(barrier(0, done)));
        submit_barrier(queue(rig.gpu, std::ptr::null(), 0), 0, doorbell);
        wait_for_zero(done);
    });
}
