//! Tells a table's rows from the title and the header above them.

use anyhow::{Result, bail};

use super::cell::{are_mostly_decimals, count_from, is_decimal, is_label, is_number, is_whole};
use super::grid::Line;

/// A name for each column.
type Header<'a> = Vec<&'a str>;

/// Returns the header, if there is one, and the rows.
pub fn split<'a, 'b>(lines: &'b [Line<'a>]) -> Result<(Option<Header<'a>>, &'b [Line<'a>])> {
    let Some(last) = lines.iter().rfind(|line| line.cells().any(is_number)) else {
        return Ok((None, &[]));
    };
    let width = last.len();
    let start = lines.iter().position(|&line| is_row(line, width));
    let (above, rows) = lines.split_at(start.unwrap_or(0));

    if let [first, rest @ ..] = rows
        && numbers_the_columns(*first, rest)?
    {
        // A printed data frame has nothing above its index.
        let index = (first.len() + 1 == width).then_some("");
        return Ok((Some(index.into_iter().chain(first.cells()).collect()), rest));
    }
    // A spreadsheet pads a title with empty cells, but a header names the last column.
    let is_header = |line: &&Line| line.len() == width && !line.cell(width - 1).is_empty();
    let header = above.last().filter(is_header);
    Ok((header.map(|line| line.cells().collect()), rows))
}

/// Whether `line` holds logits, or was meant to. A damaged first row must not pass for a title.
fn is_row(line: Line, width: usize) -> bool {
    let mut filled = line.cells().filter(|cell| !cell.is_empty());
    let numbers = line.cells().filter(|cell| is_number(cell)).count();
    let filled_count = filled.clone().count();
    let could_be_row = is_number(line.cell(line.len() - 1))
        || 2 * numbers == filled_count
        || line.cells().any(is_decimal);
    2 * numbers > filled_count
        || (line.len() == width && could_be_row)
        || filled
            .next()
            .is_none_or(|cell| !is_label(cell) && !is_number(cell))
}

/// Whether `first` is a header of token ids, like the `0,1,2` that pandas writes by default.
fn numbers_the_columns(first: Line, rest: &[Line]) -> Result<bool> {
    let start = first.cells().take_while(|cell| !is_number(cell)).count();
    let named_after = (start..first.len())
        .rev()
        .take_while(|&column| is_label(first.cell(column)))
        .count();
    let ids = (start..first.len() - named_after).map(|column| first.cell(column));
    let count = ids.clone().count();
    if rest.is_empty() || count == 0 || !ids.clone().all(is_whole) {
        return Ok(false);
    }
    // Counted from the right, since the header may have no cell for the index.
    let below = rest.iter().flat_map(|row| {
        let start = row.len().saturating_sub(count + named_after);
        row.cells().skip(start).take(count)
    });
    let stands_out = are_mostly_decimals(below);
    let has_corner = first.cell(0).is_empty() || (count > 1 && first.len() + 1 == rest[0].len());
    let [from_zero, from_one] = [0, 1].map(|id| count_from(id, ids.clone()));
    match count {
        _ if from_zero && (has_corner || (stands_out && count > 1)) => Ok(true),
        // A column of logits may well begin with a whole number, but pandas names it 0.
        1 if !from_zero => Ok(false),
        _ if stands_out || (count > 1 && from_zero) || (has_corner && from_one) => bail!(
            "line {} may be a header of numbers or logits; \
             for a header, add --skip-lines {0}, and for logits, --skip-lines {}",
            first.number,
            first.number - 1
        ),
        _ => Ok(false),
    }
}
