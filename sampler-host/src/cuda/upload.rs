//! Rows that the caller wants on the host: logits that lie there, and rows for a processor.

use sampler_kernels::launch::Rows;

use super::arrays::{Arrays, staged_stride};
use super::driver::call;
use super::logits::rows_at;
use super::memory::Allocation;
use super::queue::{Open, bytes_of};
use crate::batch::{Memory, RowStore, Shape, Values};
use crate::{DeviceRows, Logits, Result};

/// Device memory for logits that the caller passes from the host. It grows as needed.
#[derive(Debug, Default)]
pub(super) struct LogitsUpload(Option<Allocation>);

impl LogitsUpload {
    /// The logits on the device, copied there first if they are not.
    pub fn rows(&mut self, queue: &Open, logits: Logits, vocab: usize) -> Result<Rows> {
        logits.check_vocab(vocab)?;
        let values = match logits.memory {
            Memory::Device(logits) => return logits.check(queue.device(), vocab),
            Memory::Host(values) => values,
        };
        // Rows that lie far apart are packed, and others go in one copy, padding and all.
        let Shape { rows, stride, .. } = logits.shape;
        let is_packed = stride > 2 * vocab + 64;
        let (pieces, piece_len) = if is_packed {
            (rows, vocab)
        } else {
            (1, values.len())
        };
        let piece_bytes = piece_len * values.dtype().size();
        let memory = match self
            .0
            .take_if(|memory| memory.bytes >= pieces * piece_bytes)
        {
            Some(memory) => memory,
            None => Allocation::new::<u8>(queue.device(), pieces * piece_bytes)?,
        };
        let address = self.0.insert(memory).address;
        for piece in (0..pieces).filter(|_| piece_bytes > 0) {
            let bytes = match values.slice(piece * stride, piece_len) {
                Values::F32(values) => bytes_of(values),
                Values::F16(bits) | Values::Bf16(bits) => bytes_of(bits),
            };
            // SAFETY: there is room for the piece, and the wait below ends the copy's use of it.
            let copied = unsafe {
                call!(cuMemcpyHtoDAsync_v2(
                    address + (piece * piece_bytes) as u64,
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    queue.stream().raw()
                ))
            };
            copied.and(queue.stream().synchronize())?;
        }
        Ok(rows_at(
            address,
            values.dtype(),
            Shape {
                stride: if is_packed { vocab } else { stride },
                ..logits.shape
            },
        ))
    }
}

/// The staged rows, which move to the host only if the processor asks for slices.
pub(super) struct Staged<'a, 'q> {
    pub queue: &'a mut Open<'q>,
    pub arrays: &'a Arrays,
    pub rows: usize,
    pub on_host: Option<Vec<f32>>,
}

impl Staged<'_, '_> {
    pub fn move_to_device(&mut self) -> Result<()> {
        let Arrays {
            capacity, staged, ..
        } = self.arrays;
        for (index, row) in self
            .on_host
            .take()
            .unwrap_or_default()
            .chunks_exact(capacity.vocab)
            .enumerate()
        {
            // SAFETY: the row came from there.
            unsafe {
                self.queue
                    .upload(staged.start().offset(index * staged_stride(capacity)), row)?
            };
        }
        Ok(())
    }
}

impl RowStore for Staged<'_, '_> {
    fn on_host(&mut self) -> Result<std::slice::ChunksExactMut<'_, f32>> {
        let Arrays {
            capacity, staged, ..
        } = self.arrays;
        if self.on_host.is_none() {
            let mut values = vec![0.0; self.rows * capacity.vocab];
            for (index, row) in values.chunks_exact_mut(capacity.vocab).enumerate() {
                // SAFETY: that many rows have been staged.
                unsafe {
                    self.queue
                        .download(row, staged.start().offset(index * staged_stride(capacity)))?
                };
            }
            self.on_host = Some(values);
        }
        Ok(self
            .on_host
            .get_or_insert_default()
            .chunks_exact_mut(capacity.vocab))
    }

    fn on_device(&mut self) -> Result<Option<DeviceRows>> {
        self.move_to_device()?;
        let (address, stride) = (
            self.arrays.staged.start().0,
            staged_stride(&self.arrays.capacity),
        );
        Ok(Some(DeviceRows {
            address,
            stride,
            stream: self.queue.stream().as_raw(),
        }))
    }
}
