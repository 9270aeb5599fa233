//! A tensor as rows of logits, with no copy where its type, layout and device allow.

use std::ops::Range;

use candle_core::{DType, Device, Error, Layout, Result, Storage, Tensor, WithDType, bail};
use sampler_host::{Logit, Logits, bf16, f16};

/// Where rows lie in a tensor's storage, in elements.
pub(crate) struct Place {
    range: Range<usize>,
    pub vocab: usize,
    pub stride: usize,
}

impl Place {
    /// `None` unless each row is contiguous, and the rows follow one another at one distance. The
    /// layout must have a dimension, and an element.
    fn of(layout: &Layout) -> Option<Self> {
        let mut axes = layout.dims().iter().zip(layout.stride()).rev();
        let (&vocab, &step) = axes.next()?;
        // The stride of an axis of length 1 is never used, and may be anything.
        let mut axes = axes.filter(|&(&len, _)| len > 1).peekable();
        let stride = axes.peek().map_or(vocab, |&(_, &stride)| stride);
        if (vocab > 1 && step != 1) || stride < vocab {
            return None;
        }
        let rows = axes.try_fold(1, |rows, (&len, &distance)| {
            (distance == rows * stride).then_some(rows * len)
        })?;
        let start = layout.start_offset();
        Some(Self {
            range: start..start + (rows - 1) * stride + vocab,
            vocab,
            stride,
        })
    }

    /// From the first logit to the last, in a storage of `len` elements. candle does not always check
    /// a shape against its storage.
    pub fn within(&self, len: usize) -> Result<Range<usize>> {
        if self.range.end > len {
            bail!(
                "the shape of `logits` needs {} values, but they have {len}",
                self.range.end
            );
        }
        Ok(self.range.clone())
    }
}

/// The length of a row, which is the last dimension.
pub(crate) fn vocab_of(tensor: &Tensor) -> Result<usize> {
    match tensor.dims().last() {
        Some(&vocab) => Ok(vocab),
        None => bail!("`logits` is a scalar, but needs a dimension for the vocabulary"),
    }
}

/// Calls `work` with the tensor's rows, for a sampler that works on `device`. Work that it enqueues
/// on them must go to that device's stream.
pub(crate) fn with_rows<R>(
    tensor: &Tensor,
    device: &Device,
    work: impl FnOnce(Logits) -> Result<R>,
) -> Result<R> {
    let vocab = vocab_of(tensor)?;
    if tensor.elem_count() == 0 {
        return work(Logits::new::<f32>(&[], vocab).map_err(Error::wrap)?);
    }
    if !tensor.device().is_cpu() && !tensor.device().same_device(device) {
        return with_rows(&tensor.to_device(&Device::Cpu)?, device, work);
    }
    let Some(place) = Place::of(tensor.layout()) else {
        return with_rows(&tensor.force_contiguous()?, device, work);
    };
    match tensor.dtype() {
        DType::F32 => in_place::<f32, R>(tensor, &place, work),
        DType::F16 => in_place::<f16, R>(tensor, &place, work),
        DType::BF16 => in_place::<bf16, R>(tensor, &place, work),
        _ => with_rows(&tensor.to_dtype(DType::F32)?, device, work),
    }
}

cfg_select! {
    feature = "cuda" => { use crate::cuda::Element; }
    _ => { use Logit as Element; }
}

fn in_place<T: Element + Logit + WithDType, R>(
    tensor: &Tensor,
    place: &Place,
    work: impl FnOnce(Logits) -> Result<R>,
) -> Result<R> {
    // The lock keeps other threads from writing to the storage meanwhile.
    let (storage, _) = tensor.storage_and_layout();
    match &*storage {
        Storage::Cpu(storage) => {
            let values = storage.as_slice::<T>()?;
            let values = &values[place.within(values.len())?];
            work(Logits::strided(values, place.vocab, place.stride).map_err(Error::wrap)?)
        }
        #[cfg(feature = "cuda")]
        Storage::Cuda(storage) => crate::cuda::in_place::<T, R>(storage, place, work),
        _ => bail!("cannot read logits on {:?}", tensor.device()),
    }
}
