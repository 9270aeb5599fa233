//! Logits that the caller passes from the host.

use sampler_kernels::launch::Rows;

use super::driver::call;
use super::logits::rows_at;
use super::memory::Allocation;
use super::plain::bytes_of;
use super::queue::Open;
use crate::batch::{Memory, Shape, Values};
use crate::{Logits, Result};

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
        let address = self.reserve(queue, pieces * piece_bytes)?;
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

    /// The address of at least `bytes`.
    fn reserve(&mut self, queue: &Open, bytes: usize) -> Result<u64> {
        if let Some(memory) = &self.0 {
            if memory.bytes >= bytes {
                return Ok(memory.address);
            }
            queue.stream().synchronize()?;
        }
        let larger = Allocation::new::<u8>(queue.device(), bytes)?;
        let address = larger.address;
        if let Some(smaller) = self.0.replace(larger) {
            // A plain drop would wait for the whole device, and so spoil another thread's capture.
            // SAFETY: only the queue's work uses the memory, and the wait above has ended that.
            unsafe { smaller.free_now() };
        }
        Ok(address)
    }
}
