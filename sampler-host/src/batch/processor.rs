//! Letting the caller edit some rows in the middle of a step.

use std::fmt;

use sampler_kernels::NONE;

use crate::error::check_capacity;
use crate::{Capacity, Error, Pair, Result};

/// A failure inside a [`Processor`].
pub type ProcessorError = Box<dyn std::error::Error + Send + Sync>;

/// The callback of [`sample_with`](crate::BatchSampler::sample_with). It runs once a step.
pub type Processor<'a> = dyn FnMut(&mut StagedRows<'_>) -> Result<(), ProcessorError> + 'a;

/// Copies of the rows that opted in, as `f32`, with their biases added and no penalties yet.
///
/// Writing -inf bans a token, and a token that arrives as -inf stays banned. Writing NaN or +inf
/// fails that row.
pub struct StagedRows<'a> {
    pub(crate) store: &'a mut dyn RowStore,
    pub(crate) len: usize,
}

impl fmt::Debug for StagedRows<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("StagedRows");
        fields.field("len", &self.len).finish_non_exhaustive()
    }
}

/// Where a back end keeps staged rows.
pub(crate) trait RowStore {
    fn on_host(&mut self) -> Result<std::slice::ChunksExactMut<'_, f32>>;
    fn on_device(&mut self) -> Result<Option<DeviceRows>>;
}

impl StagedRows<'_> {
    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The rows as slices, in the order in which they opted in. On a GPU this waits for the device
    /// and copies them there and back.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn slices(&mut self) -> Result<impl ExactSizeIterator<Item = &mut [f32]>> {
        self.store.on_host()
    }

    /// The rows in device memory, or `None` on the CPU. This does not wait.
    ///
    /// # Errors
    ///
    /// If rows that were edited as slices cannot be copied back to the device.
    pub fn device(&mut self) -> Result<Option<DeviceRows>> {
        self.store.on_device()
    }
}

/// Staged rows on a GPU. The processor may enqueue work on them, on `stream`, until it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceRows {
    /// The device address of the first `f32`.
    pub address: u64,
    /// Elements from one row to the next.
    pub stride: usize,
    /// The sampler's `CUstream`.
    pub stream: *mut std::ffi::c_void,
}

/// Checks the pairs that opted in, and notes each pair's staged row, or `NONE`.
pub(crate) fn assign_rows(
    opted: &[usize],
    pairs: &[Pair],
    capacity: &Capacity,
    rows: &mut Vec<u32>,
) -> Result<()> {
    check_capacity("processed_rows", opted.len(), capacity.processed_rows)?;
    rows.clear();
    rows.resize(pairs.len(), NONE);
    for (&index, row) in opted.iter().zip(0..) {
        let problem = match pairs.get(index).map(|pair| pair.slot()) {
            None => "is past the last pair",
            Some(None) => "is skipped",
            Some(_) if rows[index] != NONE => "is named twice",
            Some(_) => {
                rows[index] = row;
                continue;
            }
        };
        return Err(Error::invalid(
            "opted",
            format_args!("names pair {index}, which {problem}"),
        ));
    }
    Ok(())
}
