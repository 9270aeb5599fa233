//! Callbacks that edit logits.

use std::fmt;
use std::sync::Arc;

use sampler_host::{DeviceRows, ProcessorError, StagedRows};

use crate::RequestId;

type Callback = dyn Fn(&mut ProcessedRows<'_, '_>) -> Result<(), ProcessorError> + Send + Sync;

/// A callback that edits rows of logits, after the biases and before the penalties.
///
/// It works on `f32` copies, and the rows of other requests cost no more than before. Writing -inf
/// bans a token. NaN, +inf or an error fails the request. Clones share the callback, and are equal.
///
/// ```
/// use sampler_decode::{GenerationParams, LogitsProcessor};
///
/// let never_twice_running = LogitsProcessor::new(|history, logits| {
///     if let Some(&last) = history.output.last() {
///         logits[last as usize] = f32::NEG_INFINITY;
///     }
///     Ok(())
/// });
/// let params = GenerationParams::default().logits_processor([never_twice_running]);
/// ```
#[derive(Clone)]
pub struct LogitsProcessor(Arc<Callback>);

impl LogitsProcessor {
    /// Edits one row at a time, in host memory. On a GPU the rows are copied there and back.
    pub fn new(
        edit: impl Fn(&History<'_>, &mut [f32]) -> Result<(), ProcessorError> + Send + Sync + 'static,
    ) -> Self {
        Self::batched(move |rows| {
            let histories = rows.histories();
            let mut rows = histories.iter().zip(rows.slices()?);
            rows.try_for_each(|(history, logits)| edit(history, logits))
        })
    }

    /// Edits all its rows of a draw at once, in host memory or on the device.
    pub fn batched(
        edit: impl Fn(&mut ProcessedRows<'_, '_>) -> Result<(), ProcessorError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(edit))
    }

    /// Runs on the staged rows from `first` on, one for each history.
    pub(crate) fn run(
        &self,
        staged: &mut StagedRows,
        first: usize,
        histories: &[History],
    ) -> Result<(), ProcessorError> {
        (self.0)(&mut ProcessedRows {
            staged,
            first,
            histories,
        })
    }
}

impl PartialEq for LogitsProcessor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for LogitsProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LogitsProcessor")
    }
}

/// The sequence that a row of logits continues.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct History<'a> {
    /// Its request.
    pub request_id: RequestId,
    /// Its index among the request's `best_of` sequences, or among the live beams.
    pub index: usize,
    /// The prompt.
    pub prompt: &'a [u32],
    /// The tokens generated so far.
    pub output: &'a [u32],
}

/// The rows that a [batched](LogitsProcessor::batched) processor edits.
pub struct ProcessedRows<'a, 'b> {
    staged: &'a mut StagedRows<'b>,
    first: usize,
    histories: &'a [History<'a>],
}

impl<'a> ProcessedRows<'a, '_> {
    /// What each row continues. There is at least one.
    pub fn histories(&self) -> &'a [History<'a>] {
        self.histories
    }

    /// The rows in host memory. On a GPU this waits for the device.
    ///
    /// # Errors
    ///
    /// If the copy from the device fails.
    pub fn slices(&mut self) -> sampler_host::Result<impl ExactSizeIterator<Item = &mut [f32]>> {
        let rows = self.staged.slices()?;
        Ok(rows.skip(self.first).take(self.histories.len()))
    }

    /// The rows in device memory, with the stream to work on, or `None` on the CPU.
    ///
    /// # Errors
    ///
    /// If the copy of earlier edits to the device fails.
    pub fn device(&mut self) -> sampler_host::Result<Option<DeviceRows>> {
        Ok(self.staged.device()?.map(|mut rows| {
            rows.address += (self.first * rows.stride * size_of::<f32>()) as u64;
            rows
        }))
    }
}

impl fmt::Debug for ProcessedRows<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.histories).finish()
    }
}
