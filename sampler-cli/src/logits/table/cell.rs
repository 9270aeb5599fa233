//! What the text of a cell says about its purpose.

use crate::logits::number;

/// What pandas, R, databases and spreadsheets write in place of a number that they lack.
const MISSING: [&str; 8] = ["na", "n/a", "<na>", "#n/a", "null", "none", "-", "--"];

pub fn is_number(cell: &str) -> bool {
    number::parse(cell).is_some()
}

/// Whether `cell` is written as ids and row numbers are: in digits alone.
pub fn is_whole(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `cell` is written as only a measured value is: with a decimal mark.
pub fn is_decimal(cell: &str) -> bool {
    cell.contains(['.', ',']) && is_number(cell)
}

/// Whether `cell` is a name. `1.5x`, `N/A` and `#NUM!` are numbers that went wrong instead.
pub fn is_label(cell: &str) -> bool {
    let is_missing = MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
        || (cell.starts_with('#') && cell.ends_with(['!', '?']));
    let is_mostly_digits = cell.contains(|c: char| c.is_ascii_digit())
        && (!cell.starts_with(char::is_alphabetic) || is_decimal(cell.get(1..).unwrap_or("")))
        && cell.chars().filter(|c| c.is_alphabetic()).count() < 2;
    !(cell.is_empty()
        || is_number(cell)
        || number::is_ellipsis(cell)
        || is_missing
        || is_mostly_digits)
}

/// Whether `cells` are `first`, `first + 1` and so on.
pub fn count_from<'a>(first: usize, cells: impl Iterator<Item = &'a str>) -> bool {
    cells
        .zip(first..)
        .all(|(cell, expected)| is_whole(cell) && cell.parse() == Ok(expected))
}

/// Whether most of `cells` that have digits are decimals, so that whole numbers stand out.
pub fn are_mostly_decimals<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let (mut decimals, mut wholes) = (0_usize, 0_usize);
    for cell in cells {
        decimals += usize::from(is_decimal(cell));
        wholes += usize::from(is_whole(cell.trim_start_matches('-')));
    }
    decimals > wholes
}
