//! Borrowed rows of logits.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};
use sampler_kernels::launch::Dtype;
use sampler_kernels::lmdeploy::narrow;

use crate::error::{check_length, check_range};
use crate::{Error, Result, limits};

/// The type of a logit: `f32`, [`f16`](struct@f16) or [`bf16`].
///
/// A 16-bit row gives exactly what its widening to `f32` gives.
pub trait Logit: Copy + Send + Sync + 'static + sealed::Sealed {}

pub(crate) mod sealed {
    /// Logits of any type. The 16-bit ones are kept as bits.
    #[derive(Clone, Copy, Debug)]
    pub enum Values<'a> {
        F32(&'a [f32]),
        F16(&'a [u16]),
        Bf16(&'a [u16]),
    }

    pub trait Sealed: Sized {
        const KERNEL_DTYPE: super::Dtype;
        fn erase(values: &[Self]) -> Values<'_>;
        fn widened(self) -> f32;
        /// The nearest value, as the kernels round.
        fn narrowed(value: f32) -> Self;
    }
}
pub(crate) use sealed::Values;

impl Logit for f32 {}
impl sealed::Sealed for f32 {
    const KERNEL_DTYPE: Dtype = Dtype::F32;

    fn erase(values: &[Self]) -> Values<'_> {
        Values::F32(values)
    }

    fn widened(self) -> f32 {
        self
    }

    fn narrowed(value: f32) -> Self {
        value
    }
}

impl Logit for f16 {}
impl sealed::Sealed for f16 {
    const KERNEL_DTYPE: Dtype = Dtype::F16;

    fn erase(values: &[Self]) -> Values<'_> {
        Values::F16(values.reinterpret_cast())
    }

    fn widened(self) -> f32 {
        self.to_f32()
    }

    fn narrowed(value: f32) -> Self {
        Self::from_bits(narrow(value, Self::KERNEL_DTYPE) as u16)
    }
}

impl Logit for bf16 {}
impl sealed::Sealed for bf16 {
    const KERNEL_DTYPE: Dtype = Dtype::Bf16;

    fn erase(values: &[Self]) -> Values<'_> {
        Values::Bf16(values.reinterpret_cast())
    }

    fn widened(self) -> f32 {
        self.to_f32()
    }

    fn narrowed(value: f32) -> Self {
        Self::from_bits(narrow(value, Self::KERNEL_DTYPE) as u16)
    }
}

impl Values<'_> {
    pub(crate) fn to_f32(self) -> Vec<f32> {
        fn widen<T: Logit>(values: &[T]) -> Vec<f32> {
            values.iter().map(|value| value.widened()).collect()
        }
        match self {
            Self::F32(values) => values.to_vec(),
            Self::F16(bits) => widen::<f16>(bits.reinterpret_cast()),
            Self::Bf16(bits) => widen::<bf16>(bits.reinterpret_cast()),
        }
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F16(bits) | Self::Bf16(bits) => bits.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn slice(self, start: usize, len: usize) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[start..][..len]),
            Self::F16(bits) => Self::F16(&bits[start..][..len]),
            Self::Bf16(bits) => Self::Bf16(&bits[start..][..len]),
        }
    }
}

/// How rows lie in an array of logits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub rows: usize,
    pub vocab: usize,
    pub stride: usize,
}

impl Shape {
    /// The last row may end with or without its padding.
    pub fn new(len: usize, vocab: usize, stride: usize) -> Result<Self> {
        check_range("vocab", vocab, 1, limits::MAX_VOCAB)?;
        if stride < vocab {
            let problem = format_args!("is {stride}, which is less than `vocab` ({vocab})");
            return Err(Error::invalid("stride", problem));
        }
        if (1..vocab).contains(&(len % stride)) {
            let problem = format_args!(
                "has {len} values, which end within a row of {vocab} at a stride of {stride}"
            );
            return Err(Error::invalid("logits", problem));
        }
        let rows = len.div_ceil(stride);
        check_range("rows", rows, 0, u32::MAX as usize)?;
        // A lone row has no next one, and its stride must not overflow an address.
        let stride = if rows > 1 { stride } else { vocab };
        Ok(Self {
            rows,
            vocab,
            stride,
        })
    }
}

/// Rows of logits, which the sampler only reads.
///
/// They lie in host memory, or come from a `cuda::DeviceLogits` for a sampler on that device.
///
/// ```
/// use sampler_host::Logits;
///
/// // Two rows of three logits, padded to four. The padding is never read.
/// let values = [0.0, 1.0, 2.0, f32::NAN, 5.0, 4.0, 3.0, f32::NAN];
/// assert_eq!(Logits::strided(&values, 3, 4)?.rows(), 2);
/// # Ok::<(), sampler_host::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Logits<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) shape: Shape,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Memory<'a> {
    Host(Values<'a>),
    #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
    Device(crate::cuda::DeviceLogits<'a>),
}

impl<'a> Logits<'a> {
    /// Rows of `vocab` logits, one directly after another.
    ///
    /// # Errors
    ///
    /// If `vocab` is 0 or past [`limits::MAX_VOCAB`], or the values end within a row.
    pub fn new<T: Logit>(values: &'a [T], vocab: usize) -> Result<Self> {
        Self::strided(values, vocab, vocab)
    }

    /// Rows of `vocab` logits that start `stride` elements apart.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), or if `stride` is less than `vocab`.
    pub fn strided<T: Logit>(values: &'a [T], vocab: usize, stride: usize) -> Result<Self> {
        Ok(Self {
            shape: Shape::new(values.len(), vocab, stride)?,
            memory: Memory::Host(T::erase(values)),
        })
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// How many logits a row has.
    pub fn vocab(&self) -> usize {
        self.shape.vocab
    }

    /// `count` of the rows, from `first` on.
    ///
    /// # Errors
    ///
    /// If they reach past the last row.
    pub fn slice(self, first: usize, count: usize) -> Result<Self> {
        let Shape {
            rows,
            vocab,
            stride,
        } = self.shape;
        let end = first.saturating_add(count);
        if end > rows {
            return Err(Error::NoSuchRow { row: end - 1, rows });
        }
        let (start, len) = if count == 0 {
            (0, 0)
        } else {
            (first * stride, (count - 1) * stride + vocab)
        };
        let shape = Shape {
            rows: count,
            ..self.shape
        };
        let memory = match self.memory {
            Memory::Host(values) => Memory::Host(values.slice(start, len)),
            #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
            Memory::Device(logits) => Memory::Device(logits.slice(start, len, shape)),
        };
        Ok(Self { memory, shape })
    }

    /// A copy of one row, widened to `f32`. For logits on a device this waits for the device.
    ///
    /// # Errors
    ///
    /// If there is no such row, or the device fails.
    pub fn row_to_vec(&self, row: usize) -> Result<Vec<f32>> {
        match self.slice(row, 1)?.memory {
            Memory::Host(values) => Ok(values.to_f32()),
            #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
            Memory::Device(logits) => logits.to_f32(),
        }
    }

    pub(crate) fn check_vocab(&self, vocab: usize) -> Result<()> {
        check_length("logits", self.vocab(), vocab)
    }

    /// The rows, for the CPU to read.
    pub(crate) fn on_host(&self, vocab: usize) -> Result<HostRows<'a>> {
        self.check_vocab(vocab)?;
        match self.memory {
            Memory::Host(values) => Ok(HostRows {
                values,
                shape: self.shape,
            }),
            #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
            Memory::Device(_) => Err(Error::invalid(
                "logits",
                "lie on a GPU, where the CPU cannot read them",
            )),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct HostRows<'a> {
    values: Values<'a>,
    shape: Shape,
}

impl<'a> HostRows<'a> {
    pub fn row(&self, row: u32) -> Values<'a> {
        self.values
            .slice(row as usize * self.shape.stride, self.shape.vocab)
    }
}
