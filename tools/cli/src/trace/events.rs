//! Writes the JSON trace event format, as an array with one event to a line.
//!
//! Viewers accept the array without its end, so the file can be opened after any flush.

use std::fmt;
use std::io::{self, Write};

use serde_json::Value;

use crate::terminal::json_line;

/// A row of the timeline.
#[derive(Clone, Copy)]
pub struct Track {
    pub process: u32,
    pub thread: u32,
}

pub struct Events<W> {
    /// After an error nothing more is written, and the program runs on.
    output: io::Result<W>,
    origin: u64,
    separator: &'static str,
}

/// Nanoseconds, displayed as exact microseconds.
struct Time(u64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

impl<W: Write> Events<W> {
    /// Times count from `origin`.
    pub fn new(output: io::Result<W>, origin: u64) -> Self {
        let mut events = Self { output, origin, separator: "\n" };
        events.attempt(|output| output.write_all(b"["));
        events
    }

    fn attempt(&mut self, write: impl FnOnce(&mut W) -> io::Result<()>) {
        if let Ok(Err(error)) = self.output.as_mut().map(write) {
            self.output = Err(error);
        }
    }

    fn event(&mut self, track: Track, name: &str, fields: fmt::Arguments<'_>, details: &Value) {
        let (Track { process, thread }, separator) = (track, self.separator);
        self.separator = ",\n";
        self.attempt(|output| {
            let name = json_line(&name).map_err(io::Error::other)?;
            let details = match details {
                Value::Null => String::new(),
                _ => format!(r#","args":{}"#, json_line(details).map_err(io::Error::other)?),
            };
            // In one piece, so that a buffer never ends inside an event.
            let line = format!(
                r#"{separator}{{{fields},"pid":{process},"tid":{thread},"name":{name}{details}}}"#
            );
            output.write_all(line.as_bytes())
        });
    }

    /// `what` is `process_name` or `thread_name`.
    pub fn label(&mut self, track: Track, what: &str, name: &str) {
        self.event(track, what, format_args!(r#""ph":"M""#), &serde_json::json!({ "name": name }));
    }

    pub fn slice(
        &mut self,
        track: Track,
        category: &str,
        name: &str,
        [start, end]: [u64; 2],
        details: &Value,
    ) {
        let [start, end] = [start, end].map(|time| time.saturating_sub(self.origin));
        let (start, length) = (Time(start), Time(end.saturating_sub(start)));
        let fields = format_args!(r#""ph":"X","cat":"{category}","ts":{start},"dur":{length}"#);
        self.event(track, name, fields, details);
    }

    pub fn instant(
        &mut self,
        track: Track,
        category: &str,
        name: &str,
        time: u64,
        details: &Value,
    ) {
        let time = Time(time.saturating_sub(self.origin));
        self.event(
            track,
            name,
            format_args!(r#""ph":"i","s":"t","cat":"{category}","ts":{time}"#),
            details,
        );
    }

    pub fn flush(&mut self) {
        self.attempt(W::flush);
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.attempt(|output| output.write_all(b"\n]\n"));
        self.flush();
        self.output
    }
}
