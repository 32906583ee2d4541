//! Events, their page, and waiting.

use kfd_sys::Mapping;
use kfd_sys::kfd::*;

use crate::buffers::{GTT, USERPTR, VRAM, freeing};
use crate::process::{PAGE, Process, UNKNOWN, UNMAPPED, note};
use crate::queues::{EVENT_PAGE_BYTES, event};

super::cases! {
    page cached_page page_in_vram drivers_own_page kinds limit waiting ages bad_waits
}

const EVENT_WINDOW: u64 = 2 << 62;

fn with_page(handle: u64) -> CreateEvent {
    CreateEvent { event_page_offset: handle, ..event(event_type::SIGNAL) }
}

fn page() {
    let p = Process::acquired();
    let page = p.buffer(GTT, EVENT_PAGE_BYTES);
    let short = p.must(p.allocation(GTT, EVENT_PAGE_BYTES - PAGE)).handle;
    p.call("unknown GPU", with_page(1));
    p.call("unknown buffer", with_page(page.handle | u64::from(UNKNOWN)));
    p.call("userptr", with_page(p.buffer(USERPTR, EVENT_PAGE_BYTES).handle));
    p.call("too short", with_page(short));
    p.call("free the short one", freeing(short));
    p.call("first", with_page(page.handle));
    note("idle slots", format!("{:x?}", p.read::<[u64; 3]>(page.va_addr)));
    p.call("the same again", with_page(page.handle));
    p.call("another", with_page(p.buffer(GTT, EVENT_PAGE_BYTES).handle));
    p.call("free while mapped", freeing(page.handle));
    p.call("unmap", p.gpu_unmapping(page.handle));
    p.call("free", freeing(page.handle));
    p.call("later event", event(event_type::SIGNAL));
}

fn cached_page() {
    let p = Process::acquired();
    p.call("create", with_page(p.buffer(AllocFlags::GTT, EVENT_PAGE_BYTES).handle));
}

fn page_in_vram() {
    let p = Process::acquired();
    p.call("create", with_page(p.buffer(VRAM | AllocFlags::UNCACHED, EVENT_PAGE_BYTES).handle));
}

/// Creates signal events until the driver refuses, with few lines.
fn fill(p: &Process, label: &str, at_least: u32) {
    (0..at_least).for_each(|_| _ = p.must(event(event_type::SIGNAL)));
    for more in 0..8 {
        p.call(&format!("{label} {more}"), event(event_type::SIGNAL));
    }
}

fn drivers_own_page() {
    let p = Process::acquired();
    let whole = p.mapping(p.kfd, EVENT_WINDOW, EVENT_PAGE_BYTES);
    p.mmap("mmap before any event", whole);
    if p.call("first event", event(event_type::SIGNAL)).is_some() {
        fill(&p, "unmapped", 250);
        p.mmap("mmap too long", Mapping { length: 2 * whole.length, ..whole });
        p.mmap("mmap a page", Mapping { length: PAGE as usize, ..whole });
        fill(&p, "a page mapped", 250);
    }
    p.mmap("mmap", whole);
    p.call("event after that", event(event_type::SIGNAL));
    p.call("a page of the process's", with_page(p.buffer(GTT, EVENT_PAGE_BYTES).handle));
}

fn kinds() {
    let p = Process::acquired();
    p.event_page();
    let created = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, UNKNOWN].map(|kind| {
        let given = CreateEvent { node_id: UNKNOWN, event_slot_index: 77, ..event(kind) };
        (
            format!("type {kind}"),
            p.call(&format!("type {kind}: create"), given).map(|it| it.event_id),
        )
    });
    let others = [("id 0".into(), Some(0)), ("unknown id".into(), Some(UNKNOWN))];
    for (name, event_id) in created.into_iter().chain(others) {
        let Some(event_id) = event_id else { continue };
        p.call(&format!("{name}: set"), SetEvent { event_id, pad: 0 });
        p.wait(&format!("{name}: wait"), p.waiting(&[(event_id, 0)], 0));
        p.call(&format!("{name}: reset"), ResetEvent { event_id, pad: 0 });
        p.call(&format!("{name}: destroy"), DestroyEvent { event_id, pad: 0 });
        p.call(&format!("{name}: destroy again"), DestroyEvent { event_id, pad: 0 });
    }
}

fn limit() {
    let p = Process::acquired();
    p.event_page();
    fill(&p, "last", 4090);
    p.call("memory event", event(event_type::MEMORY));
    p.must(DestroyEvent { event_id: 99, pad: 0 });
    p.call("after one has gone", event(event_type::SIGNAL));
}

fn waiting() {
    let p = Process::acquired();
    let (_, automatic) = p.event_page();
    let manual = p.must(CreateEvent { auto_reset: 0, ..event(event_type::SIGNAL) }).event_id;
    let set = |event_id| p.must(SetEvent { event_id, pad: 0 });
    let any = |label, ids: &[u32], timeout| {
        p.call(label, p.waiting(&ids.iter().map(|&id| (id, 0)).collect::<Vec<_>>(), timeout));
    };
    let both = || WaitEvents { wait_for_all: 1, ..p.waiting(&[(automatic, 0), (manual, 0)], 0) };
    any("unset", &[automatic, manual], 0);
    any("unset, for a while", &[automatic], 5);
    set(automatic);
    any("set", &[manual, automatic], WAIT_FOREVER);
    any("consumed", &[automatic], 0);
    set(manual);
    any("manual", &[manual], 0);
    any("manual again", &[manual], 0);
    p.call("one of both", both());
    set(automatic);
    p.call("both", both());
    p.must(ResetEvent { event_id: manual, pad: 0 });
    set(automatic);
    p.call("the other of both", both());
    any("consumed by a wait that timed out", &[automatic], 0);
    set(automatic);
    any("named twice", &[automatic, automatic], 0);
    set(automatic);
    any("before an unknown event", &[automatic, UNKNOWN], 0);
    any("consumed by a wait that failed", &[automatic], 0);
}

fn ages() {
    let p = Process::acquired();
    let (_, event_id) = p.event_page();
    let wait = |label, age| p.wait(label, p.waiting(&[(event_id, age)], 0));
    wait("new", 1);
    wait("too old an age", 5);
    p.must(SetEvent { event_id, pad: 0 });
    wait("set", 1);
    wait("missed", 1);
    wait("seen", 2);
    wait("no age", 0);
    p.must(SetEvent { event_id, pad: 0 });
    p.must(ResetEvent { event_id, pad: 0 });
    wait("reset", 2);
}

fn bad_waits() {
    let p = Process::acquired();
    let (_, event_id) = p.event_page();
    p.call("no events", p.waiting(&[], 0));
    p.call("all of no events", WaitEvents { wait_for_all: 1, ..p.waiting(&[], 0) });
    p.call("unmapped list", WaitEvents { events_ptr: UNMAPPED, ..p.waiting(&[(event_id, 0)], 0) });
    for count in [4096, 4097] {
        p.call(&format!("{count} events"), p.waiting(&vec![(event_id, 0); count], 0));
    }
}
