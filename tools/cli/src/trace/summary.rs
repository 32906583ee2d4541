//! The totals that end a trace.

use std::collections::HashMap;
use std::time::Duration;

use console::truncate_str;
use hsa_core::report::Size;

use crate::table::{self, Column};
use crate::terminal::{count, escape};

/// Further names are counted together.
pub const MOST_NAMES: usize = 4096;
const MOST_LINES: usize = 10;
/// What the numbers of a line take at most, and the least that is left for its name.
const NUMBERS_WIDTH: usize = 45;
const NAME_WIDTHS: [usize; 2] = [30, 120];

#[derive(Default)]
pub struct Summary {
    pub processes: usize,
    pub kernels: Totals,
    pub copies: Totals,
    pub calls: Totals,
    first_unfinished: Vec<String>,
    unfinished: usize,
}

#[derive(Default)]
pub struct Totals(HashMap<String, Total>);

#[derive(Default)]
struct Total {
    count: u64,
    nanoseconds: u64,
    bytes: u64,
}

impl Totals {
    pub fn add(&mut self, name: &str, nanoseconds: u64, bytes: u64) {
        let is_full = self.0.len() >= MOST_NAMES;
        let total = match self.0.get_mut(name) {
            Some(total) => total,
            None => self.0.entry(if is_full { "(others)" } else { name }.into()).or_default(),
        };
        total.count += 1;
        total.nanoseconds = total.nanoseconds.saturating_add(nanoseconds);
        total.bytes = total.bytes.saturating_add(bytes);
    }

    /// The names that took the most time.
    fn render(&self, heading: &str, shorten: impl Fn(&str) -> String) -> Option<String> {
        let mut top: Vec<_> = self.0.iter().collect();
        top.sort_by_key(|&(name, total)| (std::cmp::Reverse(total.nanoseconds), name));
        top.truncate(MOST_LINES);
        let time = |nanoseconds| format!("{:.1?}", Duration::from_nanos(nanoseconds));
        let numbers = |heading, cell: &dyn Fn(&Total) -> String| {
            Column::right(heading, top.iter().map(|(_, total)| cell(total)))
        };
        let mut columns = vec![
            numbers("Count", &|it| it.count.to_string()),
            numbers("Total", &|it| time(it.nanoseconds)),
            numbers("Mean", &|it| time(it.nanoseconds / it.count)),
        ];
        if top.iter().any(|(_, total)| total.bytes != 0) {
            columns.push(numbers("Size", &|it| Size(it.bytes).to_string()));
        }
        columns.push(Column::left(heading, top.iter().map(|(name, _)| shorten(name))));
        let rest = match self.0.len() - top.len() {
            0 => String::new(),
            rest => format!("and {rest} more\n"),
        };
        (!top.is_empty()).then(|| table::render(&columns, usize::MAX) + &rest)
    }
}

impl Summary {
    pub fn add_unfinished(&mut self, description: String) {
        self.unfinished += 1;
        if self.first_unfinished.len() < MOST_LINES {
            self.first_unfinished.push(description);
        }
    }

    pub fn render(&self, width: usize) -> String {
        let width = width.saturating_sub(NUMBERS_WIDTH).clamp(NAME_WIDTHS[0], NAME_WIDTHS[1]);
        let shorten = |name: &str| truncate_str(&escape(name), width, "...").into_owned();
        let tables = [(&self.kernels, "Kernel"), (&self.copies, "Copies"), (&self.calls, "Call")];
        let mut parts: Vec<_> =
            tables.iter().filter_map(|(it, heading)| it.render(heading, shorten)).collect();
        if self.unfinished > 0 {
            let lines = self.first_unfinished.iter().map(|it| format!("    {}\n", escape(it)));
            let number = count(self.unfinished, "submission");
            parts.push(format!(
                "{number} did not finish. The oldest first:\n{}",
                lines.collect::<String>()
            ));
        }
        if self.processes == 0 {
            parts.push("hsa: no process has called this runtime's hsa_init\n".into());
        }
        // The tables' headings are styled for standard output.
        let text = parts.iter().map(|part| format!("\n{part}")).collect::<String>() + "\n";
        if console::colors_enabled_stderr() {
            text
        } else {
            console::strip_ansi_codes(&text).into()
        }
    }
}
