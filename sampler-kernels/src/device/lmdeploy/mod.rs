//! The kernels of LMDeploy's interface.

mod draw;
mod sort;

use crate::launch::{Dtype, Rows};
use crate::lmdeploy::narrow;

/// Writes one value, rounded to the rows' type.
///
/// # Safety
///
/// The rows must have that element, and no other thread may be using it.
#[inline(always)]
unsafe fn store(rows: &Rows, row: u32, column: u32, value: f32) {
    let bits = narrow(value, rows.dtype);
    // SAFETY: the caller's promise.
    unsafe {
        let start = rows.start.at(row as usize * rows.pitch as usize);
        if rows.dtype == Dtype::F32 {
            *start.cast::<u32>().add(column as usize) = bits;
        } else {
            *start.cast::<u16>().add(column as usize) = super::intrinsics::integer::low_half(bits);
        }
    }
}
