//! Turns records into events, and decides on which row each goes.
//!
//! What it keeps is the work in flight, and tables of a limited size.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::rc::Rc;

use hsa_core::report::Size;
use hsa_core::report::journal::{Record, Side};
use serde_json::{Value, json};

use super::events::{Events, Track};
use super::summary::{MOST_NAMES, Summary};
use crate::names::demangle;

/// Rows for queues and copies pose as threads. Linux has no thread with an id this high.
const FIRST_ROW: u32 = 1 << 22;
const MOST_GROUPS: usize = 1024;
const MOST_ROWS_IN_A_GROUP: usize = 64;
/// Loads that follow each other this closely, in nanoseconds, are a program polling.
const LONGEST_POLLING_GAP: u64 = 100_000;

pub struct TraceWriter<W> {
    events: Events<W>,
    summary: Summary,
    names: HashMap<String, Rc<str>>,
    next_row: u32,
}

#[derive(Default)]
pub struct Process {
    id: u32,
    in_flight: BTreeMap<u64, Work>,
    /// The rows of each queue and each direction of copies. Work that overlaps needs more than one.
    groups: HashMap<String, Vec<Row>>,
    /// By thread, the run of loads that may go on.
    polls: BTreeMap<u32, Poll>,
}

struct Row {
    thread: u32,
    busy_until: u64,
}

struct Work {
    group: String,
    name: Rc<str>,
    submitted: u64,
    /// A copy has them, and a kernel does not.
    bytes: Option<u64>,
    details: Value,
}

struct Poll {
    function: String,
    times: [u64; 2],
    calls: u64,
}

fn side(side: Side) -> String {
    side.map_or("host".into(), |gpu| format!("GPU {gpu}"))
}

fn is_load(function: &str) -> bool {
    function.starts_with("hsa_signal_load_") || function.starts_with("hsa_queue_load_")
}

impl<W: Write> TraceWriter<W> {
    pub fn new(events: Events<W>) -> Self {
        Self { events, summary: Summary::default(), names: HashMap::new(), next_row: FIRST_ROW }
    }

    pub fn add(&mut self, process: &mut Process, record: Record<'_>) {
        match record {
            Record::Process { id, name } => {
                process.id = id;
                self.summary.processes += 1;
                self.events.label(process.track(id), "process_name", name);
            }
            Record::Thread { id, name } => {
                self.events.label(process.track(id), "thread_name", name)
            }
            Record::Call { thread, start, end, is_nested, function } => {
                self.summary.calls.add(function, end.saturating_sub(start), 0);
                self.call(process, thread, function, [start, end], !is_nested && is_load(function));
            }
            Record::Kernel { work, time, gpu, queue, grid, group, symbol } => {
                let details = json!({ "grid": grid, "group": group });
                let (group, name) = (format!("GPU {gpu}, queue {queue}"), self.demangle(symbol));
                process
                    .in_flight
                    .insert(work, Work { group, name, submitted: time, bytes: None, details });
            }
            Record::Copy { work, time, bytes, from, to } => {
                let group = format!("{} to {}", side(from), side(to));
                let (name, details) =
                    (format!("copy {}", Size(bytes)).into(), json!({ "bytes": bytes }));
                let copy = Work { group, name, submitted: time, bytes: Some(bytes), details };
                process.in_flight.insert(work, copy);
            }
            Record::Finished { work, start, end } => {
                if let Some(work) = process.in_flight.remove(&work) {
                    self.finished(process, &work, [start, end]);
                }
            }
            Record::Abandoned { work } => {
                if let Some(work) = process.in_flight.remove(&work) {
                    self.unfinished(process, &work);
                }
            }
        }
    }

    /// Brings the file up to date with a process, which may have ended.
    pub fn pause(&mut self, process: &mut Process, has_ended: bool) {
        while let Some((thread, poll)) = process.polls.pop_first() {
            self.polled(process.track(thread), &poll);
        }
        if has_ended {
            std::mem::take(&mut process.in_flight)
                .values()
                .for_each(|it| self.unfinished(process, it));
        }
        self.events.flush();
    }

    pub fn finish(self) -> (Summary, io::Result<W>) {
        (self.summary, self.events.finish())
    }

    fn demangle(&mut self, symbol: &str) -> Rc<str> {
        if let Some(name) = self.names.get(symbol) {
            return name.clone();
        }
        if self.names.len() >= MOST_NAMES {
            self.names.clear();
        }
        self.names.entry(symbol.to_owned()).or_insert(demangle(symbol).into()).clone()
    }

    fn call(
        &mut self,
        process: &mut Process,
        thread: u32,
        function: &str,
        times: [u64; 2],
        may_poll: bool,
    ) {
        let track = process.track(thread);
        if let Some(poll) = process.polls.get_mut(&thread) {
            let is_soon = times[0].saturating_sub(poll.times[1]) <= LONGEST_POLLING_GAP;
            if may_poll && is_soon && poll.function == function {
                (poll.times[1], poll.calls) = (times[1], poll.calls + 1);
                return;
            }
            self.polled(track, poll);
            process.polls.remove(&thread);
        }
        if may_poll {
            process.polls.insert(thread, Poll { function: function.to_owned(), times, calls: 1 });
        } else {
            self.events.slice(track, "call", function, times, &Value::Null);
        }
    }

    fn polled(&mut self, track: Track, poll: &Poll) {
        let details = if poll.calls == 1 { Value::Null } else { json!({ "calls": poll.calls }) };
        self.events.slice(track, "call", &poll.function, poll.times, &details);
    }

    fn finished(&mut self, process: &mut Process, work: &Work, times @ [start, end]: [u64; 2]) {
        let (track, length) =
            (self.row(process, &work.group, Some(times)), end.saturating_sub(start));
        let category = if work.bytes.is_some() { "copy" } else { "kernel" };
        self.events.slice(track, category, &work.name, times, &work.details);
        match work.bytes {
            Some(bytes) => self.summary.copies.add(&work.group, length, bytes),
            None => self.summary.kernels.add(&work.name, length, 0),
        }
    }

    fn unfinished(&mut self, process: &mut Process, work: &Work) {
        let track = self.row(process, &work.group, None);
        self.events.instant(track, "unfinished", &work.name, work.submitted, &work.details);
        self.summary.add_unfinished(format!("{} ({})", work.name, work.group));
    }

    /// The first row of a group that is free at these times.
    fn row(&mut self, process: &mut Process, group: &str, times: Option<[u64; 2]>) -> Track {
        if process.groups.len() >= MOST_GROUPS && !process.groups.contains_key(group) {
            process.groups.clear();
        }
        let rows = process.groups.entry(group.to_owned()).or_default();
        let free =
            rows.iter().position(|row| times.is_none_or(|[start, _]| row.busy_until <= start));
        let place = free.unwrap_or(rows.len().min(MOST_ROWS_IN_A_GROUP - 1));
        if place == rows.len() {
            rows.push(Row { thread: self.next_row, busy_until: 0 });
            let track = Track { process: process.id, thread: self.next_row };
            let name =
                if place == 0 { group.to_owned() } else { format!("{group} ({})", place + 1) };
            self.events.label(track, "thread_name", &name);
            self.next_row = self.next_row.wrapping_add(1);
        }
        let row = &mut rows[place];
        row.busy_until = row.busy_until.max(times.map_or(0, |[_, end]| end));
        Track { process: process.id, thread: row.thread }
    }
}

impl Process {
    fn track(&self, thread: u32) -> Track {
        Track { process: self.id, thread }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(records: &[Record<'_>]) -> (Vec<Value>, String) {
        let (mut timeline, mut process) =
            (TraceWriter::new(Events::new(Ok(Vec::new()), 0)), Process::default());
        records.iter().for_each(|&record| timeline.add(&mut process, record));
        timeline.pause(&mut process, true);
        let (summary, file) = timeline.finish();
        (serde_json::from_slice(&file.unwrap()).unwrap(), summary.render(100))
    }

    fn kernel(work: u64, symbol: &str) -> Record<'_> {
        Record::Kernel { work, time: 0, gpu: 0, queue: 7, grid: [1; 3], group: [1; 3], symbol }
    }

    #[test]
    fn kernels_that_overlap_get_rows_of_their_own() {
        let records = [(0, 10), (5, 20), (10, 30)].into_iter().zip(0..);
        let records = records.flat_map(|((start, end), work)| {
            [kernel(work, "k"), Record::Finished { work, start, end }]
        });
        let (events, _) = convert(&records.collect::<Vec<_>>());
        let row = |event: &Value| {
            let label = events.iter().find(|it| it["ph"] == "M" && it["tid"] == event["tid"]);
            label.unwrap()["args"]["name"].as_str().unwrap()
        };
        let rows: Vec<_> = events.iter().filter(|it| it["cat"] == "kernel").map(row).collect();
        assert_eq!(rows, ["GPU 0, queue 7", "GPU 0, queue 7 (2)", "GPU 0, queue 7"]);
    }

    #[test]
    fn only_close_loads_outside_any_callback_are_merged() {
        let load = "hsa_signal_load_relaxed";
        let call = |start, is_nested, function| Record::Call {
            thread: 1,
            start,
            end: start + 1,
            is_nested,
            function,
        };
        let starts = [0, 10, 20, 1_000_000].map(|start| call(start, false, load));
        let rest = [
            call(1_000_010, true, load),
            call(1_000_020, false, "hsa_init"),
            call(1_000_030, false, "hsa_init"),
        ];
        let (events, summary) = convert(&[&starts[..], &rest].concat());
        let counts: Vec<_> =
            events.iter().map(|it| it["args"]["calls"].as_u64().unwrap_or(1)).collect();
        assert_eq!(counts, [3, 1, 1, 1, 1]);
        assert_eq!(events[0]["dur"], 0.021);
        assert!(
            summary.lines().any(|it| it.trim_start().starts_with("5 ") && it.ends_with(load)),
            "{summary}"
        );
    }

    #[test]
    fn a_name_stays_text_in_the_file_and_on_the_terminal() {
        let name = "a\"\\\n\x1b[2J\u{202e}";
        let (events, summary) = convert(&[
            kernel(0, name),
            Record::Finished { work: 0, start: 0, end: 1 },
            kernel(1, name),
        ]);
        let named = events.iter().filter(|it| it["name"] == name).map(|it| &it["cat"]);
        assert_eq!(named.collect::<Vec<_>>(), ["kernel", "unfinished"]);
        assert_eq!(summary.matches(r#"a"\\n\u{1b}[2J\u{202e}"#).count(), 2, "{summary}");
    }

    #[test]
    fn what_is_kept_does_not_grow_with_the_run() {
        let (mut timeline, mut process) =
            (TraceWriter::new(Events::new(Ok(io::sink()), 0)), Process::default());
        for work in 0..2 * MOST_NAMES as u64 {
            let symbol = &format!("k{work}");
            let (grid, group) = ([1; 3], [1; 3]);
            timeline.add(
                &mut process,
                Record::Kernel { work, time: 0, gpu: 0, queue: work, grid, group, symbol },
            );
            timeline.add(&mut process, Record::Finished { work, start: 0, end: 1 });
        }
        assert!(process.in_flight.is_empty() && process.groups.len() <= MOST_GROUPS);
        assert!(timeline.names.len() <= MOST_NAMES);
        let summary = timeline.finish().0.render(100);
        assert!(
            summary
                .lines()
                .any(|it| it.trim_start().starts_with("4096 ") && it.ends_with("(others)")),
            "{summary}"
        );
    }
}
