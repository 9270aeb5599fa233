//! Rows of logits on a device.

use half::{bf16, f16};
use sampler_kernels::launch::{Address, Dtype, Rows};

use super::buffer::{RawSpan, download};
use super::{Device, DeviceSpan, DeviceValue};
use crate::batch::{Memory, Shape, Values};
use crate::error::check_length;
use crate::{Logit, Logits, Result};

/// Rows of logits in device memory, which the sampler only reads.
///
/// Any stride and start will do. Rows that start on multiples of 16 bytes are read fastest.
#[derive(Clone, Copy, Debug)]
pub struct DeviceLogits<'a> {
    pub(super) span: RawSpan<'a>,
    dtype: Dtype,
    pub(crate) shape: Shape,
}

impl Values<'_> {
    pub(super) fn dtype(self) -> Dtype {
        match self {
            Self::F32(_) => Dtype::F32,
            Self::F16(_) => Dtype::F16,
            Self::Bf16(_) => Dtype::Bf16,
        }
    }
}

impl<'a> DeviceLogits<'a> {
    /// Rows of `vocab` logits, one directly after another.
    ///
    /// # Errors
    ///
    /// `vocab` is out of range, or the values are not a whole number of rows.
    pub fn new<T: Logit + DeviceValue>(
        values: impl Into<DeviceSpan<'a, T>>,
        vocab: usize,
    ) -> Result<Self> {
        Self::strided(values, vocab, vocab)
    }

    /// Rows of `vocab` logits that start `stride` elements apart.
    ///
    /// # Errors
    ///
    /// `vocab` is out of range or above `stride`, or the values end within a row.
    pub fn strided<T: Logit + DeviceValue>(
        values: impl Into<DeviceSpan<'a, T>>,
        vocab: usize,
        stride: usize,
    ) -> Result<Self> {
        let span = values.into().raw;
        Ok(Self {
            span,
            dtype: T::KERNEL_DTYPE,
            shape: Shape::new(span.len, vocab, stride)?,
        })
    }

    pub(super) fn check(&self, device: &Device, vocab: usize) -> Result<Rows> {
        check_length("logits", self.shape.vocab, vocab)?;
        self.span.check_device("logits", device)?;
        Ok(rows_at(self.span.address, self.dtype, self.shape))
    }

    /// The `len` values from `start` on, which have `shape`.
    pub(crate) fn slice(self, start: usize, len: usize, shape: Shape) -> Self {
        let address = self.span.address + (start * self.dtype.size()) as u64;
        Self {
            span: RawSpan {
                address,
                len,
                ..self.span
            },
            shape,
            ..self
        }
    }

    pub(crate) fn to_f32(self) -> Result<Vec<f32>> {
        fn widened<T: Logit + DeviceValue>(span: RawSpan) -> Result<Vec<f32>> {
            let device = &match span.owner {
                Some(owner) => owner.device.clone(),
                None => Device::holding(span.address)?,
            };
            // SAFETY: the span lies within its owner, or has the caller's promise.
            let values = unsafe { download::<T>(device, span.address, span.len)? };
            Ok(T::erase(&values).to_f32())
        }
        match self.dtype {
            Dtype::F32 => widened::<f32>(self.span),
            Dtype::F16 => widened::<f16>(self.span),
            Dtype::Bf16 => widened::<bf16>(self.span),
        }
    }
}

pub(super) fn rows_at(address: u64, dtype: Dtype, shape: Shape) -> Rows {
    Rows {
        start: Address::new(address),
        pitch: (shape.stride * dtype.size()) as u64,
        count: shape.rows as u32,
        dtype,
    }
}

impl<'a> From<DeviceLogits<'a>> for Logits<'a> {
    fn from(logits: DeviceLogits<'a>) -> Self {
        Self {
            memory: Memory::Device(logits),
            shape: logits.shape,
        }
    }
}
