//! Splits a table's text into lines and cells.

use std::ops::Range;

use anyhow::Result;
use csv::{ReaderBuilder, StringRecord};

use super::{TableArgs, cell};

/// The first wins a tie.
const SEPARATORS: [u8; 5] = *b",;\t| ";

/// The separator is found from this many lines at the end, where no title is, and this much of each.
const SAMPLE_LINES: usize = 16;
const SAMPLE_LINE_BYTES: usize = 1 << 16;

/// The lines of a table that are neither empty nor comments.
pub struct Grid {
    separator: u8,
    /// All cells, end to end, which takes far less memory than a list for each line.
    cells: StringRecord,
    /// Each line's number in the file, and its cells.
    lines: Vec<(usize, Range<usize>)>,
}

/// A line's cells, without the empty ones that every line has at its end.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// Counted from 1, as editors do.
    pub number: usize,
    cells: &'a StringRecord,
    start: usize,
    len: usize,
}

impl<'a> Line<'a> {
    pub fn len(self) -> usize {
        self.len
    }

    pub fn cell(self, column: usize) -> &'a str {
        &self.cells[self.start + column]
    }

    pub fn cells(self) -> impl Iterator<Item = &'a str> + Clone {
        (0..self.len).map(move |column| self.cell(column))
    }
}

impl Grid {
    pub fn new(text: &str, args: TableArgs) -> Result<Self> {
        // Lines are emptied rather than removed, so that the others keep their numbers.
        let mut kept = String::with_capacity(text.len());
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (index, line) in lines.enumerate() {
            // `numpy.savetxt` writes its header and footer so. `#N/A` is a cell.
            if index >= args.skip_lines.unwrap_or(0) && !line.starts_with("# ") && line != "#" {
                kept.push_str(line);
            }
            kept.push('\n');
        }
        Self::split(&kept, args.separator.unwrap_or_else(|| separator(&kept)))
    }

    pub fn separator(&self) -> u8 {
        self.separator
    }

    pub fn lines(&self) -> Vec<Line<'_>> {
        let filled = |cells: &Range<usize>| cells.clone().rposition(|i| !self.cells[i].is_empty());
        let last = self
            .lines
            .iter()
            .filter_map(|(_, cells)| filled(cells))
            .max();
        let lines = self.lines.iter().map(|(number, cells)| Line {
            number: *number,
            cells: &self.cells,
            start: cells.start,
            len: cells.len().min(last.unwrap_or(0) + 1),
        });
        lines.collect()
    }

    fn split(text: &str, separator: u8) -> Result<Self> {
        let mut reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut cells, mut lines) = (StringRecord::new(), Vec::new());
        let mut record = StringRecord::new();
        while reader.read_record(&mut record)? {
            // pandas writes a NaN that is alone on its line as `""`. To drop it would shift the ids.
            let is_lone_gap = record.len() == 1 && record[0].is_empty();
            if !is_lone_gap && record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            let start = cells.len();
            // A run of spaces only aligns the columns.
            let is_padding = |cell: &str| separator == b' ' && cell.is_empty() && !is_lone_gap;
            cells.extend(
                record
                    .iter()
                    .map(str::trim)
                    .filter(|cell| !is_padding(cell)),
            );
            // The reader has just passed the line's end.
            lines.push((reader.position().line() as usize - 1, start..cells.len()));
        }
        Ok(Self {
            separator,
            cells,
            lines,
        })
    }
}

/// The separator under which the most text is numbers. For `1,5;2,5` that is the semicolon.
fn separator(text: &str) -> u8 {
    let filled = text.lines().rev().filter(|line| !line.trim().is_empty());
    let starts = filled.map(|line| &line[..line.floor_char_boundary(SAMPLE_LINE_BYTES)]);
    let sample = Vec::from_iter(starts.take(SAMPLE_LINES));
    let numeric_bytes = |line: &str, separator| -> usize {
        let cells = Grid::split(&format!("{line}\n"), separator).map(|grid| grid.cells);
        let numbers = cells.iter().flatten().filter(|cell| cell::is_number(cell));
        numbers.map(|cell| cell.len() + 1).sum()
    };
    let score = |&separator: &u8| -> usize {
        let lines = sample.iter();
        lines.map(|line| numeric_bytes(line, separator)).sum()
    };
    let best = SEPARATORS.into_iter().rev().max_by_key(score);
    best.unwrap_or(SEPARATORS[0])
}
