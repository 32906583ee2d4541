//! Prints the report piece by piece, since a library's would not fit in memory.

use std::time::Duration;

use anyhow::{Result, ensure};
use hsa_loader::Symbol;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::report::{KernelReport, ObjectReport, Summary, Undefined};
use super::text;
use crate::terminal::{self, json_line};

/// Work that ends sooner shows no progress bar.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(300);
const BUFFER_BYTES: usize = 64 << 10;

/// Compression and mangling both let a few bytes stand for very many. So a report may have this
/// many bytes, and this many more for each byte of the file.
const BASE_BYTES: usize = 32 << 20;
const BYTES_PER_FILE_BYTE: usize = 1024;

/// Unless the user asks for the kernels, a report with more lines about them is cut to its summary.
const MOST_UNASKED_LINES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    All,
    Summary,
    /// The kernels are held back until it is known that they are few.
    IfShort,
    /// They turned out to be many.
    TooLong,
}

pub struct Printer {
    json: bool,
    detail: Detail,
    lines: usize,
    progress: ProgressBar,
    unwritten: String,
    objects: usize,
    bytes: usize,
    limit: usize,
}

impl Printer {
    pub fn new(json: bool, detail: Detail, file_size: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?;
        let progress = ProgressBar::new(file_size as u64).with_style(style);
        let progress = progress.with_finish(ProgressFinish::AndClear);
        let limit = file_size.saturating_mul(BYTES_PER_FILE_BYTE).saturating_add(BASE_BYTES);
        Ok(Self {
            json,
            detail,
            lines: 0,
            progress,
            unwritten: String::new(),
            objects: 0,
            bytes: 0,
            limit,
        })
    }

    /// Shows how much of the file has been read.
    pub fn reach(&self, offset: usize) {
        if self.progress.elapsed() > PROGRESS_BAR_DELAY {
            self.progress.set_position(offset as u64);
        }
    }

    pub fn shows_kernels(&self) -> bool {
        matches!(self.detail, Detail::All | Detail::IfShort)
    }

    /// Counts text that was made, whether or not it is printed.
    pub fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        let limit = self.limit;
        ensure!(
            self.bytes <= limit,
            "its report passes {limit} bytes, the limit for a file of this size"
        );
        Ok(())
    }

    pub fn start_object<'a>(
        &mut self,
        object: &ObjectReport,
        imports: impl Iterator<Item = Symbol<'a>>,
    ) -> Result<()> {
        let mut undefined = imports.map(|it| Undefined { symbol: it.name, weak: it.weak });
        self.objects += 1;
        if !self.json {
            self.add(&text::object(object))?;
            return undefined.try_for_each(|it| self.add(&text::undefined(&it)));
        }
        self.add(if self.objects == 1 { "{\"objects\":[\n" } else { ",\n" })?;
        self.add(json_line(object)?.trim_end_matches('}'))?;
        self.add(",\"undefined\":[")?;
        for (index, symbol) in undefined.enumerate() {
            self.add_element(&symbol, index)?;
        }
        self.add("],\"kernels\":[")
    }

    /// `index` is its place among the object's kernels that are shown.
    pub fn kernel(&mut self, kernel: &KernelReport, index: usize) -> Result<()> {
        if self.json { self.add_element(kernel, index) } else { self.add(&text::kernel(kernel)) }
    }

    pub fn end_object(&mut self) -> Result<()> {
        self.add(if self.json { "]}" } else { "\n" })?;
        self.flush()
    }

    pub fn finish(self, summary: &Summary) -> Result<()> {
        drop(self.progress);
        terminal::print(&if self.json {
            let start = if self.objects == 0 { "{\"objects\":[" } else { "" };
            // The summary's fields continue the object that `start_object` opened.
            format!("{start}\n],\n{}\n", &json_line(summary)?[1..])
        } else {
            let note = if self.detail == Detail::TooLong { text::TOO_LONG } else { "" };
            format!("{}{note}{}", self.unwritten, text::summary(summary, terminal::width()))
        })
    }

    fn add_element(&mut self, element: &impl serde::Serialize, index: usize) -> Result<()> {
        self.add(if index == 0 { "" } else { "," })?;
        self.add(&json_line(element)?)
    }

    pub fn add(&mut self, text: &str) -> Result<()> {
        self.count(text.len())?;
        self.unwritten += text;
        if self.detail != Detail::All {
            self.lines += text.matches('\n').count();
            if self.lines > MOST_UNASKED_LINES {
                (self.detail, self.unwritten) = (Detail::TooLong, String::new());
            }
        }
        if self.unwritten.len() < BUFFER_BYTES {
            return Ok(());
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        if self.detail != Detail::All {
            return Ok(());
        }
        let text = std::mem::take(&mut self.unwritten);
        if self.progress.position() == 0 {
            return terminal::print(&text);
        }
        self.progress.suspend(|| terminal::print(&text))
    }
}
