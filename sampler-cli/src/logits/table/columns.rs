//! Tells a table's logits from the index and the labels beside them.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::cell::{are_mostly_decimals, count_from, is_decimal, is_label, is_whole};
use super::grid::Line;
use crate::logits::number;

/// Names, in lower case and letters only, of a column that says which row a line is.
const ROW_NAMES: [&str; 10] = [
    "", "unnamed", "index", "idx", "id", "row", "step", "pos", "position", "prompt",
];
/// Names of a column that says which token a line is.
const TOKEN_NAMES: [&str; 3] = ["token", "tokenid", "tokens"];
/// Names of the one column of logits in a table with a line for each token.
const LOGIT_NAMES: [&str; 2] = ["logit", "logits"];

/// A wider header may be a vocabulary, in which "logit" is just another token.
const MAX_FIELDS: usize = 64;

/// The columns that hold logits. All `rows` are as wide as `header`.
pub fn of_logits(
    header: Option<&[&str]>,
    rows: &[Line],
    skip: Option<usize>,
    name: Option<&str>,
) -> Result<Range<usize>> {
    let table = Table { header, rows };
    let width = rows[0].len();
    let end = table.before_trailing_labels();
    let columns = match (table.named(name)?, skip) {
        (Some(column), _) if skip.is_none() || name.is_some() => column..column + 1,
        (_, Some(skip)) => skip..end,
        (_, None) => table.leading_labels(end)?..end,
    };
    ensure!(
        !columns.is_empty(),
        "none of its {width} columns is left for logits"
    );
    if skip.is_none() {
        table.check_index(columns.start)?;
        match columns.len() {
            1 => table.check_ids(columns.start)?,
            _ => table.check_names(columns.clone())?,
        }
    }
    Ok(columns)
}

struct Table<'a> {
    header: Option<&'a [&'a str]>,
    rows: &'a [Line<'a>],
}

impl<'a> Table<'a> {
    fn column(&self, column: usize) -> impl Iterator<Item = &'a str> + Clone {
        self.rows.iter().map(move |row| row.cell(column))
    }

    fn is_named(&self, column: usize, names: &[&str]) -> bool {
        self.header.is_some_and(|header| {
            let letters = header[column].replace(|c: char| !c.is_alphabetic(), "");
            // Punctuation or digits alone are a token or its id, and not the lack of a name.
            (header[column].is_empty() || !letters.is_empty())
                && names.contains(&letters.to_lowercase().as_str())
        })
    }

    /// The column called `name`, or by default "logit".
    fn named(&self, name: Option<&str>) -> Result<Option<usize>> {
        let header = self.header.unwrap_or_default();
        let found = Vec::from_iter((0..header.len()).filter(|&column| match name {
            Some(name) => header[column] == name,
            None => {
                let name = header[column].to_lowercase();
                header.len() <= MAX_FIELDS && LOGIT_NAMES.contains(&name.as_str())
            }
        }));
        match (found.as_slice(), name) {
            (&[column], _) => Ok(Some(column)),
            (_, Some(name)) => bail!("--tensor needs a header with one column called {name:?}"),
            _ => Ok(None),
        }
    }

    /// Where the named columns of text at the table's right begin.
    fn before_trailing_labels(&self) -> usize {
        let is_text = |column: usize| {
            self.header
                .is_some_and(|header| id_in(header[column]).is_none())
                && self.column(column).all(is_label)
        };
        let width = self.rows[0].len();
        (0..width)
            .rfind(|&column| !is_text(column))
            .map_or(width, |last| last + 1)
    }

    /// How many columns come before the logits, which end at `end`.
    fn leading_labels(&self, end: usize) -> Result<usize> {
        let has_decimals = |column| self.column(column).any(is_decimal);
        if let Some(first) = self
            .header
            .and_then(|header| first_numbered(&header[..end]))
        {
            return match (0..first).find(|&c| has_decimals(c) && !self.is_named(c, &ROW_NAMES)) {
                Some(column) => Err(doubt(column, first)),
                None => Ok(first),
            };
        }
        let is_labels = |column| {
            let is_named = [&ROW_NAMES[..], &TOKEN_NAMES].map(|names| self.is_named(column, names));
            (is_named.contains(&true) && !has_decimals(column)) || self.column(column).all(is_label)
        };
        let labels = (0..end - 1).take_while(|&c| is_labels(c)).count();
        if labels + 1 == end {
            return Ok(labels);
        }
        ensure!(
            !(0..labels).any(|column| self.is_named(column, &TOKEN_NAMES)),
            "it seems to have a line for each token; pick the column of logits with --tensor NAME, \
             or if each line is a row of logits, add --skip-columns {labels}"
        );
        let next = self.column(labels);
        let counts = [0, 1].map(|first| count_from(first, next.clone()));
        let others = self
            .rows
            .iter()
            .flat_map(|row| row.cells().skip(labels + 1));
        if (self.rows.len() > 1 && counts.contains(&true))
            || (next.clone().all(is_whole) && are_mostly_decimals(others))
        {
            return Err(doubt(labels, labels + 1));
        }
        Ok(labels)
    }

    /// Refuses a line such as "Total" among numbered ones.
    fn check_index(&self, labels: usize) -> Result<()> {
        for column in (0..labels).filter(|&column| !self.is_named(column, &["token", "prompt"])) {
            let numbered = self.column(column).filter(|cell| is_whole(cell)).count();
            let stray = self.rows.iter().find(|row| !is_whole(row.cell(column)));
            if let Some(row) = stray.filter(|_| 2 * numbered >= self.rows.len()) {
                bail!(
                    "line {} has {} where the others are numbered; remove it, \
                     or if it holds logits, add --skip-columns {labels}",
                    row.number,
                    number::quoted(row.cell(column))
                );
            }
        }
        Ok(())
    }

    /// Refuses numbered columns that are out of order, as sorting their names leaves them.
    fn check_names(&self, logits: Range<usize>) -> Result<()> {
        let names = self
            .header
            .map_or(&[][..], |header| &header[logits.clone()]);
        ensure!(
            names.is_empty()
                || !names.iter().all(|name| id_in(name).is_some())
                || first_numbered(names) == Some(0),
            "the header does not count 0, 1, 2 and so on, so the columns may not be all the tokens \
             in order; if they are, add --skip-columns {}",
            logits.start
        );
        Ok(())
    }

    /// A token's id is its place in the column `logits`. Refuses a table whose index says otherwise,
    /// as that of a sorted or shortened one does.
    fn check_ids(&self, logits: usize) -> Result<()> {
        for column in (0..self.rows[0].len()).filter(|&column| column != logits) {
            let cells = self.column(column);
            // R and spreadsheets number their rows from 1.
            let is_row_number = self.is_named(column, &["", "row"]) && count_from(1, cells.clone());
            ensure!(
                !cells.clone().all(is_whole) || is_row_number || count_from(0, cells),
                "column {} does not count 0, 1, 2 and so on, so the lines may not be all the tokens \
                 in order; if they are, add --skip-columns {logits}{}",
                column + 1,
                match self.header.filter(|header| logits + 1 < header.len()) {
                    Some(header) => format!(" --tensor {}", number::quoted(header[logits])),
                    None => String::new(),
                }
            );
        }
        Ok(())
    }
}

/// Where names like `0, 1, 2` or `V1, V2, V3` begin, if they go on to the end of the header.
fn first_numbered(header: &[&str]) -> Option<usize> {
    let (prefix, last_id) = id_in(header.last()?)?;
    [0, 1].into_iter().find_map(|first_id| {
        let first = header
            .len()
            .checked_sub(last_id.checked_add(1 - first_id)?)?;
        let ids = header[first..].iter().map(|name| name.strip_prefix(prefix));
        (last_id > first_id && count_from(first_id, ids.map(Option::unwrap_or_default)))
            .then_some(first)
    })
}

/// Splits a name like `logit_7` into its prefix and its number.
fn id_in(name: &str) -> Option<(&str, usize)> {
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((prefix, name[prefix.len()..].parse().ok()?))
}

fn doubt(column: usize, skip: usize) -> anyhow::Error {
    anyhow::anyhow!(
        "column {} may be an index or logits; \
         for an index, add --skip-columns {skip}, and for logits, --skip-columns {column}",
        column + 1
    )
}
