//! Values that can be sent to a device as bytes.

use crate::Pair;

/// A type whose bytes can all be read.
///
/// # Safety
///
/// It must have no padding, nor any other byte that may be uninitialised.
pub(super) unsafe trait Plain: Copy {}

// SAFETY: `NoUninit` promises the same, and its derive refuses a type with padding.
unsafe impl<T: bytemuck::NoUninit> Plain for T {}
// `Pair` is not `NoUninit` itself, which would make bytemuck part of the public interface.
// SAFETY: it is a transparent wrapper of a `RawPair`, which is.
unsafe impl Plain for Pair {}

pub(super) fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: that is the slice's own range, and every byte of a `Plain` value is initialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}
