//! A checked tensor of probabilities that remembers its element type.

use half::{bf16, f16};

use super::{Error, Softmax};

/// torch's limit on the length of a row.
const MAX_VOCAB: usize = 1 << 24;

/// An element type of a probability tensor: `f64`, `f32`, `f16` or `bf16`.
pub trait Probability: Copy + Into<f64> + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        const TORCH_DTYPE: Dtype;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Dtype {
        F64,
        F32,
        F16,
        Bf16,
    }
}
pub(crate) use sealed::Dtype;

macro_rules! probability {
    ($($element:ty => $dtype:ident),*) => {$(
        impl Probability for $element {}
        impl sealed::Sealed for $element {
            const TORCH_DTYPE: Dtype = Dtype::$dtype;
        }
    )*};
}
probability!(f64 => F64, f32 => F32, f16 => F16, bf16 => Bf16);

impl Dtype {
    /// Rounds as torch does, which reaches the 16-bit types by way of f32.
    ///
    /// An f64 sum or quotient of two f32 values, rounded to f32, equals the f32 operation. So the
    /// methods hold every type as f64 and round after each step.
    pub(crate) fn round(self, value: f64) -> f64 {
        match self {
            Self::F64 => value,
            Self::F32 => (value as f32).into(),
            Self::F16 => f16::from_f32(value as f32).into(),
            Self::Bf16 => bf16::from_f32(value as f32).into(),
        }
    }

    /// The type in which `torch.multinomial` sums values of this one.
    pub(crate) fn accumulator(self) -> Self {
        match self {
            Self::F64 => Self::F64,
            Self::F32 | Self::F16 | Self::Bf16 => Self::F32,
        }
    }
}

/// One row of probabilities, or a batch of rows, that `torch.multinomial` would accept.
///
/// The element type is kept, since it changes the tokens. A row need not sum to 1:
/// `torch.multinomial` scales it, and the f32 CDF methods take it as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Probs {
    values: Vec<f64>,
    vocab: usize,
    dtype: Dtype,
}

impl Probs {
    /// Takes one row.
    ///
    /// # Errors
    ///
    /// The row is empty, has a negative, NaN or infinite value, or sums to zero or infinity.
    pub fn new<T: Probability>(row: &[T]) -> Result<Self, Error> {
        Self::batch(row, row.len())
    }

    /// Takes rows of `vocab` values each, laid end to end.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new) for each row, or the values do not make whole rows.
    pub fn batch<T: Probability>(values: &[T], vocab: usize) -> Result<Self, Error> {
        check_shape(values.len(), vocab)?;
        let probs = Self {
            values: values.iter().map(|&value| value.into()).collect(),
            vocab,
            dtype: T::TORCH_DTYPE,
        };
        for (index, row) in probs.iter_rows().enumerate() {
            check_probabilities(row, T::TORCH_DTYPE).map_err(in_row(index, probs.rows()))?;
        }
        Ok(probs)
    }

    /// Takes `torch.softmax(logits, -1)` in f32, bit for bit, of rows of `vocab` logits each.
    ///
    /// # Errors
    ///
    /// A row has a NaN or +inf, or only -inf, or the logits do not make whole rows.
    pub fn from_logits(logits: &[f32], vocab: usize, softmax: Softmax) -> Result<Self, Error> {
        check_shape(logits.len(), vocab)?;
        let mut values = Vec::with_capacity(logits.len());
        for (index, row) in logits.chunks_exact(vocab).enumerate() {
            check_logits(row).map_err(in_row(index, logits.len() / vocab))?;
            values.extend(softmax.apply(row).map(f64::from));
        }
        Ok(Self {
            values,
            vocab,
            dtype: Dtype::F32,
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.vocab
    }

    /// The number of tokens in a row.
    pub fn vocab(&self) -> usize {
        self.vocab
    }

    /// All the probabilities, row by row, widened exactly.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The natural logarithms, rounded to f32: logits that the default draw can take.
    pub fn to_logits(&self) -> Vec<f32> {
        self.values.iter().map(|&p| libm::log(p) as f32).collect()
    }

    pub(crate) fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub(crate) fn iter_rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.vocab)
    }
}

/// Names the row in an error, if there are several.
fn in_row(row: usize, rows: usize) -> impl Fn(Error) -> Error {
    move |error| match rows {
        1 => error,
        _ => Error::InRow {
            row,
            error: Box::new(error),
        },
    }
}

fn check_shape(values: usize, vocab: usize) -> Result<(), Error> {
    if values == 0 || vocab > MAX_VOCAB || !values.is_multiple_of(vocab) {
        return Err(Error::Shape { values, vocab });
    }
    Ok(())
}

fn check_probabilities(values: &[f64], dtype: Dtype) -> Result<(), Error> {
    let mut sum = 0.0;
    for (token, &value) in (0..).zip(values) {
        if !(value.is_finite() && value >= 0.0) {
            return Err(Error::Probability { token, value });
        }
        sum = dtype.accumulator().round(sum + value);
    }
    if sum == 0.0 {
        return Err(Error::AllZero);
    }
    if sum.is_infinite() {
        return Err(Error::SumOverflow);
    }
    Ok(())
}

pub(super) fn check_logits(logits: &[f32]) -> Result<(), Error> {
    check_shape(logits.len(), logits.len())?;
    for (token, &value) in (0..).zip(logits) {
        if value.is_nan() || value == f32::INFINITY {
            return Err(Error::Logit { token, value });
        }
    }
    if logits.iter().all(|&logit| logit == f32::NEG_INFINITY) {
        return Err(Error::AllZero);
    }
    Ok(())
}
