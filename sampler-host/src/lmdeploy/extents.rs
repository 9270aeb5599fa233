//! How much of each buffer a call uses. Both back ends check their buffers against this.

use super::LIST_PITCH;
use crate::error::check_range;
use crate::{Error, Result, limits};

/// A buffer's name, and how many of its elements a call uses.
pub(crate) type Extent = (&'static str, usize);

/// The elements of `rows` rows. `kept` is an `i32`, which bounds the stride.
fn columns(rows: usize, stride: usize, least_stride: usize) -> Result<usize> {
    check_range("stride", stride, least_stride, i32::MAX as usize)?;
    Ok(rows.saturating_mul(stride))
}

/// The filter's buffers, in the order of its fields.
pub(crate) fn of_filter(pairs: usize, stride: usize, vocab: usize) -> Result<[Extent; 4]> {
    let columns = columns(pairs, stride, vocab)?;
    Ok([
        ("probabilities", columns),
        ("indices", columns),
        ("kept", pairs),
        ("statuses", pairs),
    ])
}

/// The draw's buffers, in the order of its fields. `has_list` tells of each of the list's three.
pub(crate) fn of_draw(rows: usize, stride: usize, has_list: [bool; 3]) -> Result<[Extent; 12]> {
    const LIST: [&str; 3] = ["sampled_logprobs", "sampled_indexes", "sampled_nums"];
    check_range("batch_size", rows, 0, limits::MAX_BATCH)?;
    let columns = columns(rows, stride, 1)?;
    let first = |is_set| has_list.iter().position(|&has| has == is_set);
    if let (Some(set), Some(unset)) = (first(true), first(false)) {
        let problem = format_args!("must be set, since `{}` is", LIST[set]);
        return Err(Error::invalid(LIST[unset], problem));
    }
    Ok([
        ("logits", columns),
        ("indices", columns),
        ("kept", rows),
        ("curandstate", rows),
        ("output_ids", rows),
        ("sequence_length", rows),
        (LIST[0], rows * LIST_PITCH),
        (LIST[1], rows * LIST_PITCH),
        (LIST[2], rows),
        ("output_logprobs", rows),
        ("output_positions", rows),
        ("statuses", rows),
    ])
}
