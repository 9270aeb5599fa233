use super::Method;

/// Why a row cannot be replayed or audited.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The values do not make whole rows of a size that torch accepts.
    #[error("{values} values do not make one or more rows of {vocab} tokens (1 to 2^24 a row)")]
    #[non_exhaustive]
    Shape {
        /// How many values were given.
        values: usize,
        /// The length of a row.
        vocab: usize,
    },
    /// A probability is negative, NaN or infinite.
    #[error("the probability of token {token} is {value}; it must be finite and not negative")]
    #[non_exhaustive]
    Probability {
        /// The first such token.
        token: u32,
        /// Its value.
        value: f64,
    },
    /// A logit is NaN or +inf.
    #[error("the logit of token {token} is {value}")]
    #[non_exhaustive]
    Logit {
        /// The first such token.
        token: u32,
        /// Its value.
        value: f32,
    },
    /// Every probability is zero, or every logit is -inf.
    #[error("every token has probability zero")]
    AllZero,
    /// The probabilities are finite but their sum is not.
    #[error("the sum of the probabilities overflows")]
    SumOverflow,
    /// The temperature is so small that torch would have no finite logit left.
    #[error(
        "the largest logit, {logit:e}, overflows f32 when divided by the temperature {temperature:e}"
    )]
    #[non_exhaustive]
    Overflow {
        /// The largest logit.
        logit: f32,
        /// The temperature.
        temperature: f32,
    },
    /// The default sampler refused the row or the sequence.
    #[error(transparent)]
    Sampler(#[from] crate::Error),
    /// One row of several is bad.
    #[error("row {row}: {error}")]
    #[non_exhaustive]
    InRow {
        /// The first bad row.
        row: usize,
        /// What is wrong with it.
        #[source]
        error: Box<Error>,
    },
    /// An audit was given a batch.
    #[error("an audit takes one row, not {0}")]
    SeveralRows(usize),
    /// The method cannot take that many samples in one call.
    #[error("num_samples is {asked}, but {method} takes at least 1 and at most {most} here")]
    #[non_exhaustive]
    NumSamples {
        /// The method.
        method: Method,
        /// The number asked for.
        asked: usize,
        /// The most that it can take.
        most: usize,
    },
    /// No card has these limits.
    #[error("a card has at least 1 SM of 256 threads, not {sms} of {threads_per_sm}")]
    #[non_exhaustive]
    Card {
        /// The number of streaming multiprocessors.
        sms: u32,
        /// The most resident threads on each.
        threads_per_sm: u32,
    },
    /// The CUDA generator's offset is not a multiple of 4.
    #[error("the CUDA generator's offset must be a multiple of 4, not {0}")]
    Offset(u64),
    /// No method has this name.
    #[error("unknown method {0:?}; the methods are {names}", names = Method::names())]
    UnknownMethod(String),
}
