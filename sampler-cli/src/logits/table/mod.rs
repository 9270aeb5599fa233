//! Tables of text, as `numpy.savetxt`, pandas and spreadsheets write them.
//!
//! A header or an index that is taken for logits shifts every row or token, and nothing shows it.
//! So a line or column is passed over only on evidence, and a doubtful one is an error that names
//! the flag which settles it.

mod cell;
mod columns;
mod grid;
mod header;

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::grid::{Grid, Line};
use super::{Logits, Shape, Values, number};

/// The flags that say how a table is laid out, where the file leaves it open.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
pub struct TableArgs {
    /// What parts the cells of a table: a character, `tab` or `space` [default: found from the file]
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    pub separator: Option<u8>,
    /// How many lines of a table come before its logits [default: found from the file]
    #[arg(long, value_name = "N")]
    pub skip_lines: Option<usize>,
    /// How many columns of a table come before its logits [default: found from the file]
    #[arg(long, value_name = "N")]
    pub skip_columns: Option<usize>,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"+-.\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be `tab`, `space` or one character that is no part of a number"),
    }
}

/// Reads a table, or its column `name`. Also returns a remark on what was passed over, if anything.
pub fn read(text: &str, args: TableArgs, name: Option<&str>) -> Result<(Logits, Option<String>)> {
    let grid = Grid::new(text, args)?;
    let lines = grid.lines();
    let (header, rows) = match args.skip_lines {
        Some(_) => (None, lines.as_slice()),
        None => header::split(&lines)?,
    };
    ensure!(!rows.is_empty(), "it has no line of numbers");
    if args.separator.is_none() {
        check_commas(grid.separator(), header.as_deref(), rows)?;
    }
    let width = header.as_ref().map_or(rows[0].len(), Vec::len);
    check_widths(rows, width)?;
    let columns = columns::of_logits(header.as_deref(), rows, args.skip_columns, name)?;

    let mut numbers = Numbers::default();
    for row in rows {
        for column in columns.clone() {
            numbers.push(row.cell(column)).with_context(|| {
                let place = format!("line {}, column {}", row.number, column + 1);
                // Only the first line or column can be a title or labels that were not recognised.
                match (row.number == rows[0].number, column == columns.start) {
                    (false, false) => place,
                    _ => format!("{place} (--skip-lines and --skip-columns pass over labels)"),
                }
            })?;
        }
    }
    // One column is how a single row is usually saved.
    let shape = match columns.len() {
        1 => Shape::new(&[rows.len()])?,
        vocab => Shape::new(&[rows.len(), vocab])?,
    };
    let has_passed_over = lines.len() > rows.len() || columns.len() < width;
    let remark = has_passed_over.then(|| {
        format!(
            "the logits have shape [{}, {}] and begin at line {}, column {}",
            shape.rows(),
            shape.vocab,
            rows[0].number,
            columns.start + 1
        )
    });
    let values = Values::F32(numbers.values);
    Ok((Logits { values, shape }, remark))
}

/// Refuses lines like `1,5`, which are one number or two.
fn check_commas(separator: u8, header: Option<&[&str]>, rows: &[Line]) -> Result<()> {
    let joined = |row: &Line| match (separator, row.len()) {
        (b',', 2) => Some(format!("{},{}", row.cell(0), row.cell(1))),
        // The comma was in quotes.
        (b',', 1) if row.cell(0).contains(',') => None,
        (_, 1) => Some(row.cell(0).to_owned()),
        _ => None,
    };
    let is_one_number = |row| joined(row).is_some_and(|text| number::parse(&text).is_some());
    if header.is_none_or(|names| names.len() == 1)
        && rows.iter().all(is_one_number)
        && let Some((line, text)) = rows
            .iter()
            .filter_map(|row| Some((row.number, joined(row)?)))
            .find(|(_, text)| text.contains(','))
    {
        bail!(
            "line {line}: {} may be two logits or one with a decimal comma; \
             for two, add --separator ',' and for one, --separator ';'",
            number::quoted(&text)
        );
    }
    Ok(())
}

fn check_widths(rows: &[Line], width: usize) -> Result<()> {
    for row in rows {
        // A token may be dots too, so they count only where the rows are already in doubt.
        let dots = || rows.iter().find_map(|row| ellipsis(*row));
        if row.len() != width
            && let Some(error) = dots()
        {
            return Err(error);
        }
        ensure!(
            row.len() == width,
            "the rows differ in length: line {} has {} cells, not {width}; it begins with {}",
            row.number,
            row.len(),
            number::quoted(row.cell(0))
        );
    }
    Ok(())
}

fn ellipsis(row: Line) -> Option<anyhow::Error> {
    let dots = row.cells().find(|cell| number::is_ellipsis(cell))?;
    Some(anyhow!("line {}: {}", row.number, number::complaint(dots)))
}

/// Numbers that agree on their decimal mark. Were both in use, one would be marking thousands.
#[derive(Default)]
struct Numbers {
    values: Vec<f32>,
    decimal_mark: Option<char>,
}

impl Numbers {
    fn push(&mut self, cell: &str) -> Result<()> {
        let logit = number::parse(cell).with_context(|| number::complaint(cell))?;
        let digits = cell.trim_start_matches('-');
        ensure!(
            !(digits.len() > 1 && digits.starts_with('0') && cell::is_whole(digits)),
            "{} looks like the digits after a decimal comma; write decimal points, \
             or part the cells with ';'",
            number::quoted(cell)
        );
        if let Some(mark) = cell.chars().find(|c| matches!(c, '.' | ',')) {
            let earlier = *self.decimal_mark.get_or_insert(mark);
            ensure!(
                mark == earlier,
                "{} follows numbers with the decimal mark {earlier:?}; \
                 write one decimal mark, and none for thousands",
                number::quoted(cell)
            );
        }
        self.values.push(logit as f32);
        Ok(())
    }
}
