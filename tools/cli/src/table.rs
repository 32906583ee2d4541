//! Lays out text in columns.

use console::{Alignment, measure_text_width, pad_str, style};

const GAP: &str = "  ";

pub struct Column {
    heading: String,
    cells: Vec<String>,
    alignment: Alignment,
    width: usize,
}

impl Column {
    pub fn left(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        let cells: Vec<String> = cells.into_iter().collect();
        let widest = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
        let width = widest.max(measure_text_width(heading));
        Self { heading: heading.into(), cells, alignment: Alignment::Left, width }
    }

    pub fn right(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        Self { alignment: Alignment::Right, ..Self::left(heading, cells) }
    }
}

/// Columns that do not fit in `width` continue in a further table, which repeats the first.
pub fn render(columns: &[Column], width: usize) -> String {
    let Some((first, rest)) = columns.split_first() else { return String::new() };
    let mut tables = vec![vec![first]];
    let mut used = first.width;
    for column in rest {
        if used > first.width && used + GAP.len() + column.width > width {
            tables.push(vec![first]);
            used = first.width;
        }
        used += GAP.len() + column.width;
        tables.last_mut().into_iter().for_each(|table| table.push(column));
    }
    tables.iter().map(|table| render_whole(table)).collect::<Vec<_>>().join("\n")
}

fn render_whole(columns: &[&Column]) -> String {
    let line = |cell: &dyn Fn(&Column) -> &str| {
        let padded = columns.iter().map(|it| pad_str(cell(it), it.width, it.alignment, None));
        padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    let mut text = format!("{}\n", style(line(&|column| &column.heading)).bold());
    for row in 0..columns[0].cells.len() {
        text += &line(&|column| &column.cells[row]);
        text.push('\n');
    }
    text
}
