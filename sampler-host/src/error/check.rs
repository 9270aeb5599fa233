//! The checks of arguments that the whole crate shares, so that a refusal reads alike everywhere.

use super::{Error, Result};

/// Refuses a count outside `least..=most`.
pub(crate) fn check_range(
    field: &'static str,
    value: usize,
    least: usize,
    most: usize,
) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(
        field,
        format_args!("must be from {least} to {most}, not {value}"),
    ))
}

pub(crate) fn check_capacity(field: &'static str, needed: usize, capacity: usize) -> Result<()> {
    if needed <= capacity {
        Ok(())
    } else {
        Err(Error::OverCapacity {
            field,
            needed,
            capacity,
        })
    }
}

pub(crate) fn check_length(field: &'static str, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::WrongLength {
            field,
            expected,
            found,
        })
    }
}

pub(crate) fn check_tokens<'a>(
    field: &'static str,
    tokens: impl IntoIterator<Item = &'a u32>,
    vocab: usize,
) -> Result<()> {
    match tokens.into_iter().find(|&&token| token as usize >= vocab) {
        Some(&token) => Err(Error::TokenOutOfRange {
            field,
            token,
            vocab,
        }),
        None => Ok(()),
    }
}

/// Refuses a buffer that is too short. A longer one keeps its rest.
pub(crate) fn check_room(field: &'static str, found: usize, needed: usize) -> Result<()> {
    check_length(field, found.min(needed), needed)
}

/// An empty vector with room for `len` elements.
pub(crate) fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let refusal = |_| Error::OutOfMemory(len.saturating_mul(size_of::<T>()));
    vector.try_reserve_exact(len).map_err(refusal)?;
    Ok(vector)
}

/// A vector of `len` copies.
pub(crate) fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vector = reserve(len)?;
    vector.resize(len, value);
    Ok(vector)
}
